"""A probe in a CUDA kernel logs vectors, structs and the like with cuda-gdb's own text, and without its halts."""

import pytest

from gpu_dap.expressions.parser import parse
from gpu_dap.targets.cuda.probes import programs
from tests.cuda.test_names_and_pointers import SHOWN
from tests.cuda.test_probes import PLAIN, halts, listed
from tests.cuda.test_rewriting import guarded, layout_at
from tests.support import line_of
from tests.test_shown_values import BODY_PRINTER, rows

pytestmark = pytest.mark.asyncio
# Each with the number of items, and the first value of item 3.
KINDS = {
    "characters": ("STORE", 256, "letter; byte", "3 '\\003'"),
    "names": ("STORE", 16, "sides; state; phase; spin; field; mode; local; is_odd; item > 2; !item", "(NORTH | EAST)"),
    "arrays": ("STORE", 20, "runs; square; square[1]; flags; nowhere", "{1, 1, 1, 0 <repeats 13 times>}"),
    "vectors": ("STORE", 8, "threadIdx; gridDim; quad; pixel; corner; bits; given; sun", "{x = 3, y = 0, z = 0}"),
    "structs": ("STORE", 8, "cell.span; cell; *own; bodies; same", "{low = 3, high = -3}"),
    "parameters": ("CALLED", 8, "scale; copy; cell; is_odd; letter", "{x = 3, y = 2}"),
}


async def test_which_values_a_probe_records(compiled, assembler):
    rebuilt = await guarded(assembler, compiled(SHOWN, 90, "-G"), lambda *_: True)

    async def compiled_at(marker, expressions):
        (guard,) = (each for each in rebuilt.guards.values() if each.position.line == line_of(SHOWN, marker))
        return await layout_at(guard).compiled([], [parse(text) for text in listed(expressions)])

    for marker, _, expressions, _ in KINDS.values():
        done = await compiled_at(marker, expressions)
        assert (done.obstacle, len(done.forms)) == ("", len(listed(expressions)))
        assert programs.program([programs.Probe((), "log", done.values)], 1)
    for text in listed("many; named; anonymous; charged; packed; standard; wave; small"):
        assert (await compiled_at("STORE", text)).obstacle.startswith(text)


@pytest.mark.parametrize(("marker", "count", "expressions", "example"), KINDS.values(), ids=KINDS)
async def test_the_text_is_the_debuggers(cuda, tmp_path, marker, count, expressions, example):
    run = cuda(SHOWN, 1, count), SHOWN, listed(expressions)
    fast = await rows(*run, tmp_path / "fast", marker=marker)
    assert fast == await rows(*run, tmp_path / "plain", f"{PLAIN}1", marker)
    assert (len(fast), fast[3, 0, 0][listed(expressions)[0]], halts(tmp_path / "fast")) == (count, example, 1)


async def test_a_message_that_is_too_long_leaves_the_condition_in_the_kernel(cuda, tmp_path):
    found = await rows(cuda(SHOWN, 4096, 256), SHOWN, ["runs", "bodies", "cell"], tmp_path / "log", "item == 700000")
    assert (list(found), halts(tmp_path / "log")) == ([(700_000, 0, 0)], 2)


async def test_a_struct_with_a_pretty_printer_keeps_it(cuda, tmp_path):
    (tmp_path / "printer.py").write_text(BODY_PRINTER)
    configuration = cuda(SHOWN, 1, 4) | {"initCommands": [f"source {tmp_path / 'printer.py'}"]}
    found = await rows(configuration, SHOWN, ["body"], tmp_path / "log")
    assert found == {(item, 0, 0): {"body": f"body {item}"} for item in range(4)}
