"""The tree of an expression means what the C compiler takes its text to mean."""

import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_dap.expressions import lowering
from gpu_dap.expressions.conversions import typed
from gpu_dap.expressions.parser import operand, parse
from gpu_dap.expressions.scalars import scalar_named
from gpu_dap.expressions.tree import Group, Name, Unparsed, names_in
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Dialect
from tests import c_expressions
from tests.support import line_of, stopped_at

TYPES = {Name(name): scalar_named(kind) for name, (kind, _) in c_expressions.VARIABLES.items()}


def test_structure_types_and_lowering_agree_with_the_c_compiler(tmp_path):
    choose = random.Random(1)
    texts = [c_expressions.expression(choose) for _ in range(600)]
    # In C++, `a < b > (c)` is a call.
    texts = [text for text in texts if not re.search(r"< \w+ > \(", text)]
    checks = []
    for number, text in enumerate(texts):
        tree = parse(text)
        for form in (tree.rewritten(Group), lowering.for_debugger(tree, Dialect.OPENCL, TYPES)):
            checks.append(f'if (({text}) != ({form})) puts("{number}");')
        checks.append(f'if (!_Generic(({text}), {typed(tree, TYPES).type}: 1, default: 0)) puts("{number}");')
    program = f"#include <stdio.h>\nint main() {{ {c_expressions.DECLARATIONS} {' '.join(checks)} }}"
    subprocess.run(["cc", "-w", "-fwrapv", "-xc", "-", "-o", tmp_path / "check"], input=program, text=True, check=True)
    assert [texts[int(number)] for number in subprocess.check_output(tmp_path / "check").split()] == []


@pytest.mark.asyncio
async def test_comparisons_and_conditions_mean_what_they_do_in_an_opencl_kernel(kernel, tmp_path):
    choose = random.Random(2)
    texts = ["n < u", "u > n", "n < g", "big == f", "0 && 1", "0 || 0"]
    texts += [f"{c_expressions.expression(choose, 2)} < {c_expressions.expression(choose, 1)}" for _ in range(50)]
    results = "".join(f"out[{index}] = ({text}) ? 1 : 0;" for index, text in enumerate(texts))
    source = tmp_path / "mixed.cl"
    source.write_text(
        '#pragma clang diagnostic ignored "-Wparentheses"\n'
        "__kernel void mixed(__global const float *in, __global float *out, int width, int height) {\n"
        f"{c_expressions.DECLARATIONS} int item = get_global_id(0);\n{results}\nout[200] = 0;  // END\n}}\n"
    )
    condition = "item > 4 && !(n < u)"
    async with stopped_at(source, "END", condition, **kernel("mixed", "256", "256", source=source)) as stop:
        assert (stop.line, await stop.value("item")) == (line_of(source, "END"), "5")
        shown = [(text, await stop.value(f"({text}) ? 1 : 0")) for text in texts]
        assert shown == [(text, await stop.value(f"out[{index}]")) for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("text", "structure"),
    [
        ("a<b && c>-1", "((a < b) && (c > (-1)))"),
        ("a < b && c > (d)", "((a < b) && (c > ((d))))"),
        ("(a)-b*c", "(((a)) - (b * c))"),
        ("(uint)-1 < n", "(((uint)(-1)) < n)"),
        ("x.get<0>() + A<int, 3>::n", "(((x.get<0>)()) + A<int, 3>::n)"),
        ("*p@n+1", "((*p)@(n + 1))"),
        ("*(@global float*)0x10", "(*((@global float*)0x10))"),
        ("{int}$sp + 'f.c'::x", "(({int}$sp) + 'f.c'::x)"),
        ("new + local#0x10 - é", "((new + local#0x10) - é)"),
        ("w[{1, 2}], 3", "((w[({1, 2})]),3)"),
        ("not a and b", "((!a) && b)"),
    ],
)
def test_what_the_grammar_alone_would_misread(text, structure):
    assert str(parse(text).rewritten(lambda node: Group(node) if node.children else None)) == structure


@given(
    st.lists(st.sampled_from([*"ab1()[]{}<>+-*&|=!?:,.@'\";é\n ", "::", "->", "sizeof", "int", "return"])).map("".join)
)
def test_any_text_keeps_its_tokens(text):
    try:
        tree = parse(text)
    except UserError as error:
        assert re.search("empty|limit", str(error))
    else:
        assert re.sub(r"\s|,(?=\s*})", "", str(tree)) == re.sub(r"\s|,(?=\s*})", "", text)


def test_long_runs_are_within_the_limits_and_deep_ones_say_so():
    run = parse(" || ".join(f"x == {number}" for number in range(1200)))
    assert names_in(run) == {"x"}
    assert lowering.for_debugger(run, Dialect.OPENCL, {}).count("==") == 1200
    deep = parse("1+" * 5000 + "1")
    assert isinstance(deep, Unparsed)
    assert "limit" in deep.problem


@pytest.mark.parametrize(
    ("text", "dialect", "may"),
    [
        ("x > 0 && isnan(y[2])", Dialect.CUDA, True),
        ("sizeof(x) > static_cast<int>(y)", None, True),
        ("y[2] > 0", Dialect.SYCL, False),
        ("warpSize > 1", Dialect.HIP, False),
        *((text, None, False) for text in ("x = 1", "x++", "--x", "f(x)", "x.size()", "p,3", "p[0]@3", "x y")),
    ],
)
def test_what_a_debugger_may_evaluate_by_itself(text, dialect, may):
    assert bool(lowering.delegable(parse(text), dialect, {"warpSize"})) == may


def test_an_operand_is_bracketed_only_if_it_must_be():
    assert [operand(text) for text in ("a.b[1]->c", "(*p)", "*p", "(T*)p", "(a)+(b)")] == [
        *("a.b[1]->c", "(*p)"),
        *("(*p)", "((T*)p)", "((a)+(b))"),
    ]
