"""Properties of the parts that have no I/O."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.mi.commands import quote
from gpu_dap.mi.records import DebuggerError, Output, Record, parse_line
from gpu_dap.model.breakpoints import BreakpointRequest, Function
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import inside
from gpu_dap.model.grid import Grid
from gpu_dap.model.lanes import Dialect, Lane, Launch
from gpu_dap.protocol.framing import Framer, FramingError, encode

texts = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
names = st.from_regex(r"[a-z][a-z-]{0,5}", fullmatch=True)
mi_values = st.recursive(
    texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, min_size=1, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(texts, texts, max_size=3), max_size=4), st.integers(1, 40))
def test_framing_does_not_depend_on_how_the_bytes_are_cut(messages, size):
    stream, framer = b"".join(map(encode, messages)), Framer()
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [json.loads(body) for piece in pieces for body in framer.feed(piece)] == messages


@given(
    st.lists(st.binary(max_size=9) | st.sampled_from([b"Content-Length: ", b"\r\n", b"\r\n\r\n", b"2"])).map(b"".join)
)
def test_any_bytes_give_parts_of_themselves_or_a_framing_error(data):
    try:
        assert all(body in data for body in Framer().feed(data))
    except FramingError as error:
        assert str(error)


def as_mi(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}={as_mi(inner)}" for name, inner in value.items()) + "}"
    return "[" + ",".join(map(as_mi, value)) + "]" if isinstance(value, list) else quote(value)


@given(texts)
def test_quoted_text_is_one_line_and_comes_back(text):
    assert quote(text).isascii()
    assert quote(text).isprintable()
    assert parse_line(f"~{quote(text)}") == Output(text, is_warning=False)


@given(mi_values)
def test_records_come_back(value):
    record = parse_line(f"12^done,value={as_mi(value)}")
    assert (record.token, record.name, record["value"]) == (12, "done", value)


@given(mi_values, st.data())
def test_a_record_that_is_cut_short_is_an_error_and_no_hang(value, data):
    text = f"value={as_mi(value)}"
    record = parse_line("^done," + text[: data.draw(st.integers(1, len(text) - 1))])
    try:
        raise AssertionError(record.fields)
    except DebuggerError as error:
        assert "malformed" in str(error)


@given(st.text('^*=~&"\\{}[],=a1 x'))
def test_any_line_is_a_record_output_or_nothing(line):
    parsed = parse_line(line)
    try:
        assert not isinstance(parsed, Record) or isinstance(parsed.fields, dict)
    except DebuggerError as error:
        assert "malformed" in str(error)


@given(
    st.lists(st.sampled_from(["@global", "@block", "@linear", "@", "(", ")", ",", "..", "*", "1", "7", " ", "&&", "x"]))
)
def test_any_condition_parses_or_shows_the_right_form(parts):
    try:
        assert not str(parse_condition("".join(parts)).expression).startswith("@")
    except UserError as error:
        assert "Write @global(19,13)" in str(error) or "limit" in str(error)


triples = lambda numbers: st.tuples(numbers, numbers, numbers)  # noqa: E731
spans = st.none() | st.tuples(st.integers(0, 7), st.integers(0, 4))


@given(
    triples(st.integers(1, 6)),
    triples(st.integers(1, 4)),
    triples(st.integers(0, 3)),
    st.booleans(),
    st.dictionaries(st.sampled_from(["global", "group", "local"]), triples(spans), max_size=2),
    st.none() | st.tuples(st.integers(0, 60), st.integers(0, 30)),
)
def test_filters_match_their_definition_and_their_bounds_hold_every_match(size, group, offset, is_sycl, boxes, linear):
    def spell(span):
        return "*" if span is None else f"{span[0]}..{sum(span)}"

    def holds(span, value):
        return span is None or span[0] <= value <= sum(span)

    text = " ".join(f"@{name}({','.join(map(spell, box))})" for name, box in boxes.items())
    wanted, grid = parse_condition(f"{text} @linear({spell(linear)})").filter, Grid(size, group, offset, 3, is_sycl)
    order = (
        list(itertools.product(*map(range, size)))
        if is_sycl
        else [p[::-1] for p in itertools.product(*map(range, size[::-1]))]
    )
    matches = []
    for index, point in enumerate(order):
        views = {
            "global": [at + start for at, start in zip(point, offset, strict=True)],
            "group": [at // step for at, step in zip(point, group, strict=True)],
            "local": [at % step for at, step in zip(point, group, strict=True)],
        }
        expected = holds(linear, index) and all(all(map(holds, box, views[name])) for name, box in boxes.items())
        assert wanted.matches(grid, tuple(views["global"])) == expected
        matches += [tuple(views["global"])] * expected
    assert all(inside(item, wanted.bounds(grid)) for item in matches)
    assert linear is not None or wanted.misses(grid) == (not matches)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("@launch(2)", [2]), ("@global(5) @launch(1..3) && x", [1, 2, 3]), ("@launch(*)", [None, 0, 1, 2, 3, 4])],
)
def test_a_filter_admits_the_launches_that_it_names(text, numbers):
    point, grid = Breakpoint(BreakpointRequest(Function("k"), text)), Grid((8, 1, 1), (4, 1, 1))
    lanes = [Lane(Launch("", "k", grid, Dialect.CUDA, number=number), (5, 0, 0)) for number in (None, *range(5))]
    assert [lane.launch.number for lane in lanes if point.admits(lane)] == numbers


@pytest.mark.parametrize("text", ["@launch(1,2)", "@launch(-1)", "@launch", "@launch(1) @launch(2)", "x && @launch(1)"])
def test_a_malformed_launch_filter_shows_the_right_form(text):
    with pytest.raises(UserError, match=r"or @launch\(7\)"):
        parse_condition(text)


def test_tests_of_ids_become_a_filter():
    assert parse_condition("blockIdx.x == 9 && (threadIdx.y == 5) && n > 1") == parse_condition(
        "@block(9,*,*) @thread(*,5,*) && n > 1"
    )
    assert parse_condition("get_global_id(0) == 7") == parse_condition("@global(7,*,*)")
    for kept in ("blockIdx.x == 9 || n", "blockIdx.x == 9 + n", "n ? 1 : 0 && blockIdx.x == 9", "a.blockIdx.x == 9"):
        assert parse_condition(kept).filter is None
