"""A probe logs vectors, structs and the like with the debugger's own text, and without its halts."""

import csv

import pytest

from gpu_dap.targets.cpu.showing import LIBRARY_TYPE
from gpu_dap.values.libraries import VIEWS
from tests.support import PROGRAMS, global_id, line_of, run_to_end, session, stopped_at, traps
from tests.test_cli import gpu_dap
from tests.test_probes import PLAIN, listed

OPENCL, SYCL = PROGRAMS / "shown.cl", PROGRAMS / "shown.cpp"
BODY_PRINTER = """class Body:
    def __init__(self, value): self.to_string = lambda: f"body {value['id']}"
gdb.pretty_printers.append(lambda value: Body(value) if value.type.name == 'Body' else None)
"""


async def rows(configuration, source, expressions, log, condition="", marker="STORE"):
    async with session() as client:
        await client.launch(**configuration, logFile=log)
        message = " ".join(f"{{{text}}}" for text in expressions)
        point = {"line": line_of(source, marker), "condition": condition, "logMessage": message}
        await client.set_breakpoints(source, point)
        assert await run_to_end(client) == 0
        return {tuple(row["lane"]["global"]): row["values"] for row in client.seen.logged()}


async def agreed_rows(configuration, source, expressions, folder):
    fast = await rows(configuration, source, listed(expressions), folder / "fast")
    assert fast == await rows(configuration, source, listed(expressions), folder / "plain", f"{PLAIN}1")
    assert (traps(folder / "fast"), traps(folder / "plain")) == (1, len(fast))
    return fast


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("count", "expressions", "example"),
    [
        (256, "letter; byte; pair", "3 '\\003'"),
        (32, "sides; state; is_odd; nowhere; pixel.y; item > 2; !item; is_odd && item < 9", "(NORTH | EAST)"),
        (32, "runs; wide; thirds; square; square[1]", "{1, 1, 1, 0 <repeats 13 times>}"),
        (8, "quad.zx; quad; pixel; item; cell; *own; bodies; bits; cell.span", "{-0, 3}"),
    ],
    ids=["characters", "names", "arrays", "vectors and structs"],
)
async def test_opencl_values(kernel, tmp_path, count, expressions, example):
    found = await agreed_rows(kernel("shown", str(count), source=OPENCL), OPENCL, expressions, tmp_path)
    assert (len(found), found[3, 0, 0][listed(expressions)[0]]) == (count, example)


@pytest.mark.asyncio
async def test_sycl_values(build_sycl, tmp_path):
    expressions = "at; quad; pixel; triple; size; phase; particle; interval; same; captured; item > 2; !item"
    found = await agreed_rows({"program": build_sycl(SYCL)}, SYCL, expressions, tmp_path)
    assert (len(found), found[1, 2, 0]["at"], found[1, 2, 0]["phase"]) == (64, "sycl::id {1, 2}", "physics::Phase::gas")


@pytest.mark.asyncio
@pytest.mark.parametrize("expression", ["many", "packed", "named", "anonymous", "charged", "counted", "standard"])
async def test_the_rest_is_left_to_the_debugger(kernel, build_sycl, tmp_path, expression):
    is_sycl = expression not in ("many", "named", "anonymous")
    configuration = {"program": build_sycl(SYCL)} if is_sycl else kernel("shown", "8", source=OPENCL)
    found = await rows(configuration, SYCL if is_sycl else OPENCL, [expression], tmp_path / "log")
    assert traps(tmp_path / "log") == len({row[expression] for row in found.values()}) == (64 if is_sycl else 8)


@pytest.mark.asyncio
async def test_a_struct_with_a_pretty_printer_keeps_it(kernel, tmp_path):
    printer = tmp_path / "printer.py"
    printer.write_text(BODY_PRINTER)
    configuration = kernel("shown", "4", source=OPENCL) | {"initCommands": [f"source {printer}"]}
    found = await rows(configuration, OPENCL, ["body"], tmp_path / "log")
    assert found == {(item, 0, 0): {"body": f"body {item}"} for item in range(4)}


def test_no_type_with_a_view_is_taken_for_a_plain_struct():
    """PyTorch's are listed without their namespace."""
    assert [name for name in VIEWS if not LIBRARY_TYPE.match(name) and "Accessor" not in name] == ["numba array"]


@pytest.mark.asyncio
async def test_a_condition_on_an_enumeration(kernel, tmp_path):
    condition, log = "cell.state == FAILED && sides != NORTH && state && item > 60000", tmp_path / "log"
    async with stopped_at(OPENCL, "STORE", condition, **kernel("shown", "60016", source=OPENCL), logFile=log) as stop:
        assert (await global_id(stop), traps(log)) == ((60008, 0, 0), 2)


@pytest.mark.asyncio
async def test_a_condition_on_a_null_pointer(kernel, tmp_path):
    configuration, log = kernel("shown", "4096", source=OPENCL), tmp_path / "log"
    found = await rows(configuration, OPENCL, ["item"], log, "nowhere == NULL && own != nullptr")
    assert (found, traps(log)) == ({(0, 0, 0): {"item": "0"}}, 1)


@pytest.mark.asyncio
async def test_a_condition_on_a_scoped_enumeration(build_sycl, tmp_path):
    configuration, log = {"program": build_sycl(SYCL)}, tmp_path / "log"
    found = await rows(configuration, SYCL, ["item"], log, "particle.phase == physics::Phase::plasma")
    assert (sorted(int(row["item"]) for row in found.values()), traps(log)) == (list(range(3, 64, 4)), 1)


@pytest.mark.asyncio
async def test_such_values_fill_a_table(kernel, tmp_path):
    async with session() as client:
        await client.launch(**kernel("shown", "65536", source=OPENCL))
        point = {"line": line_of(OPENCL, "STORE"), "logMessage": "/trace {item} {byte} {state} {pair}"}
        await client.set_breakpoints(OPENCL, point)
        await client.request("configurationDone")
        await client.event("exited")
        query = {"condition": 'byte > 250 && state == "DONE" && item < 600', "sort": "item", "descending": True}
        assert (await client.request("gpu/traceRows", **query))["total"] == 65536
        await client.request("gpu/exportTrace", path=str(tmp_path / "rows.csv"), **query)
    with open(tmp_path / "rows.csv", newline="") as file:
        assert [row[5:] for row in csv.reader(file)][1:] == [
            [item, "254 '\\376'", "DONE", "{-2, 2}"] for item in ("510", "254")
        ]


def test_such_values_are_saved(opencl_host, tmp_path):
    trace = "--trace", f"{OPENCL}:{line_of(OPENCL, 'STORE')}", "--save", tmp_path / "rows.csv"
    shown = [word for text in ("pixel", "item", "letter", "is_odd") for word in ("--print", text)]
    assert gpu_dap("inspect", *trace, *shown, "--", opencl_host, OPENCL, "shown", "65536").returncode == 0
    with open(tmp_path / "rows.csv", newline="") as file:
        saved = {int(row[2]): row[5:] for row in list(csv.reader(file))[1:]}
    assert (len(saved), saved[65314]) == (65536, ["{34, 65, 0, 221}", "65314", "34 '\"'", "false"])
    assert saved[255] == ["{255, 65, 0, 0}", "255", "'-1 '\\377'", "true"]
