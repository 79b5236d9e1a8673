"""Variables that have no value yet, or that nvcc's debug information misplaces: with the real nvcc, and from cores."""

import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from gpu_dap.client import RequestFailed
from gpu_dap.expressions.parser import parse
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.binaries import ptx
from gpu_dap.targets.cuda.binaries.cubin import Address, Cubin
from gpu_dap.targets.cuda.binaries.frames import with_true_frames
from gpu_dap.targets.cuda.binaries.lifetimes import lifetime, visible
from gpu_dap.targets.cuda.binaries.line_tables import SOURCE_LINES, Lines
from gpu_dap.targets.cuda.binaries.locations import InRegister
from gpu_dap.targets.cuda.copies import Symbol
from gpu_dap.targets.cuda.probes import storage
from gpu_dap.targets.cuda.variables import DROPPED, HIDDEN, MISPLACED, NO_FRAME, TORN, corrections_at, from_registers
from gpu_dap.targets.host.variables import NOT_SET
from tests.cuda.test_probes import LINKED, LINKED_PART, PROBED
from tests.cuda.test_rewriting import guarded, layout_at
from tests.cuda.test_values import opening
from tests.support import PROGRAMS, line_of

pytestmark = pytest.mark.asyncio
SOURCE = PROGRAMS / "lifetimes.cu"


class Line:
    """The first instruction of a marked line."""

    def __init__(self, data, marker):
        self.cubin = Cubin(data)
        (self.unit,) = ptx.Module(self.cubin).units
        self.address = min(
            Address(function, offset)
            for function, rows in self.unit.source_lines.rows.items()
            for offset, row in rows.items()
            if row.line == line_of(SOURCE, marker)
        )
        self.reasons, self.detours = corrections_at(
            self.cubin, self.address, -1, False, SOURCE.read_text(), line_of(SOURCE, marker)
        )

    def variable(self, name):
        declared = storage.declared(self.unit, self.address)
        return next(each for each in declared if self.unit.information.get(each, "name") == name)

    def register(self, name):
        """The one that a probe reads."""
        place = storage.storage_of(self.unit, self.variable(name), self.address)
        return place and place.input

    def factor(self, name):
        """Each value is made by a multiplication of its own."""
        product = re.compile(rf"mul\.lo\.s32\s+{self.register(name)}, %r\d+, (\d+);")
        function = next(each for each in self.unit.functions if each.name == self.address.symbol)
        (found,) = filter(None, (product.match(self.unit.lines[at]) for at in function.body))
        return int(found[1])


@pytest.fixture(params=["as built", "with guards"])
def at(request, compiled, assembler):
    modules = [compiled(SOURCE, 90, "-G")]

    async def line(marker):
        if request.param == "with guards" and len(modules) == 1:
            modules.append((await guarded(assembler, modules[0], lambda *_: True)).cubin)
        return Line(modules[-1], marker)

    return line


async def test_an_arm_of_a_conditional_expression_keeps_its_own_register(at):
    line = await at("CHOSEN")
    assert [line.factor(name) for name in ("low", "high", "m")] == [3, 5, 7]
    homes = {name: line.unit.module.homes(line.register(name), line.address)[0] for name in ("low", "high")}
    assert line.detours == {name: f"((typeof({name}))((unsigned int)$R{homes[name].register}))" for name in homes}
    assert line.reasons == {}
    # There its own register has ended, and the list still names the result's.
    assert (await at("WIDE")).reasons["high"] == MISPLACED


async def test_half_of_a_wide_register_is_no_value(compiled):
    cubin, line = Cubin(compiled(PROBED, 90, "-G")), line_of(PROBED, "FOLDED")
    (unit,), function = ptx.Module(cubin).units, "_Z6foldedRK4CellPKii"
    address = Address(function, min(at for at, row in unit.source_lines.rows[function].items() if row.line == line))
    assert corrections_at(cubin, address, -1, False, PROBED.read_text(), line).reasons == {"cell": TORN, "row": TORN}
    # A probe has them, as its guard makes ptxas keep them whole.
    assert all(storage.storage_of(unit, each, address) for each in storage.declared(unit, address))


@pytest.mark.parametrize(
    ("marker", "name"), [("RAISED", "m"), ("KEPT", "m"), ("ROUND", "left"), ("FILLED", "sum"), ("AFTER", "sum")]
)
async def test_a_true_merge_keeps_its_value(at, marker, name):
    line = await at(marker)
    assert line.register(name) and name not in line.reasons | line.detours


async def test_the_register_of_another_path_is_not_read(at):
    before, other = await at("KEPT"), await at("OTHERWISE")
    assert other.register("m") == before.register("m") and "m" in other.detours
    # The list names its value from before the last decrement.
    after = await at("AFTER")
    assert (after.reasons["left"], after.register("left")) == (MISPLACED, None)


@pytest.mark.parametrize(
    ("marker", "unset"),
    [
        ("FIRST", {"empty", "taken", "pointer", "pair", "both"}),
        ("DECLARED", {"taken", "pair", "both"}),
        ("SET", set()),
        ("INNER", set()),
        ("INLINED", {"rest"}),
        ("ROUND", {"fresh", "before"}),
        ("FILLED", {"before"}),
        ("REPEAT", {"own"}),
        ("REPEATED", set()),
        ("ENDLESS", {"own"}),
    ],
)
async def test_which_variables_are_not_set_yet(at, marker, unset):
    assert (await at(marker)).reasons == dict.fromkeys(unset, NOT_SET)


async def test_a_value_from_before_an_assignment_that_was_left_out_is_not_shown(at):
    assert (await at("USED")).reasons == {}
    assert (await at("UNREAD")).reasons == {"spent": DROPPED}
    assert (await at("PERHAPS")).reasons == dict.fromkeys(["rare", "walked", "latest"], DROPPED)


async def test_the_caller_of_an_inlined_function_has_its_own_variables(at):
    line = await at("INLINED")
    names = {line.unit.information.get(each.variable, "name") for each in visible(line.unit, line.address, 0)}
    assert names >= {"outer", "pair"} and "half" not in names
    assert corrections_at(line.cubin, line.address, 0, False, "", 0) == ({}, {})


async def test_a_callers_wide_variable_is_read_from_the_callers_registers(at):
    line = await at("CALL")
    rows = line.unit.source_lines.rows[line.address.symbol]
    after = min(offset for offset, row in rows.items() if row.line == line_of(SOURCE, "CALL") + 1)
    reasons, detours = corrections_at(line.cubin, line.address._replace(offset=after - 2 * sass.SIZE), 0, True, "", 0)
    assert (line.detours, list(detours), reasons.keys() - {"given"}) == ({}, ["wide"], set())
    assert re.fullmatch(r"\(\(\(double\[1\]\).*\$R\d+ \| .*\$R\d+ << 32.*", detours["wide"])


async def test_a_stack_that_the_debugger_mistakes_shows_no_value(compiled):
    linked = Cubin(compiled(LINKED, 90, "-G", "-rdc=true", "-dlink", str(LINKED_PART)))
    rows = Lines.of_all(linked, SOURCE_LINES).rows["_Z6scaledi"]
    address = Address("_Z6scaledi", min(at for at, row in rows.items() if row.line == line_of(LINKED_PART, "SCALED")))
    found = [corrections_at(each, address, -1, False, "", 0).reasons for each in (linked, with_true_frames(linked))]
    assert [reasons.get("pair") for reasons in found] == [NO_FRAME, None]


async def test_another_hosts_copy_of_a_module_is_fetched_until_the_function_is_in_it(dumped, compiled):
    async with opening(dumped("debug-callers")) as stop:
        symbol = Symbol.parse(await stop.console(f"-exec info symbol {stop.frames[0]['instructionPointerReference']}"))
        loaded = Path(symbol.module).read_bytes()
    versions = [b"", compiled(PROGRAMS / "callers.cu", 90, "-G"), loaded]
    machine = SimpleNamespace(is_ours=False, name="north", read=AsyncMock(side_effect=versions))
    copies = [await symbol.copy(machine) for _ in range(4)]
    assert [each and each.data for each in copies] == [None, versions[1], loaded, loaded]


async def test_before_its_declaration_a_name_means_the_outer_variable(at):
    line = await at("SHADOWED")
    assert (line.reasons, line.factor("outer")) == ({"outer": HIDDEN, "total": HIDDEN}, 3)


@pytest.mark.parametrize(
    ("marker", "text", "obstacle"),
    [
        ("SHADOWED", "outer + total", ""),
        ("INNER", "outer.count + total[1]", ""),
        ("DECLARED", "pair.count", "pair"),
        ("UNREAD", "same + spent", "spent"),
    ],
)
async def test_probes_read_only_what_is_declared_and_set(compiled, assembler, marker, text, obstacle):
    rebuilt = await guarded(assembler, compiled(SOURCE, 90, "-G"), lambda *_: True)
    (guard,) = (each for each in rebuilt.guards.values() if each.position.line == line_of(SOURCE, marker))
    assert (await layout_at(guard, SOURCE.read_text()).compiled([parse(text)], [])).obstacle == obstacle


async def test_optimised_code_is_left_alone(compiled):
    cubin = Cubin(compiled(SOURCE, 90, "-O3", "-lineinfo"))
    assert corrections_at(cubin, Address("_Z6roundsPii", 0x40), 0, False, "", 0) == ({}, {})


async def test_a_variable_that_is_not_set_is_refused_wherever_it_is_asked_for(dumped):
    async with opening(dumped("debug-local_load-illegal")) as stop:
        refusal = f"`value` is unavailable: {NOT_SET}."
        assert (await stop.locals())["value"] == f"<unavailable: {NOT_SET}>"
        with pytest.raises(RequestFailed, match=refusal):
            await stop.evaluate("value + 1", context="hover")
        # The other warp is past the load.
        lanes = (await stop.across("value", scope="group"))["values"]
        assert [each.get("error") for each in lanes] == [None] * 32 + [refusal] * 32


@pytest.mark.parametrize(
    ("name", "expected"),
    [("diverge", {"gid", "result"}), ("debug-containers", {"minus", "three"}), ("fault", {"target"})],
)
async def test_real_registers_give_what_the_debugger_reads(dumped, name, expected):
    """Also in a caller's frame."""
    async with opening(dumped(name)) as stop:
        index, compared = len(stop.frames) - 1, set()
        own, shown = int(stop.frames[index]["instructionPointerReference"], 16), await stop.locals(index)
        function, path = re.search(r"\.text\.(\S+) of (.*)", await stop.console(f"-exec info symbol {own}")).groups()
        cubin, is_caller = Cubin(Path(path).read_bytes()), name != "fault"
        start = next(each.value for each in cubin.symbols if each.name == function)
        (unit,), address = ptx.Module(cubin).units, Address(function, own - start - sass.SIZE * is_caller)
        for variable, _ in visible(unit, address):
            place, text = lifetime(unit, function, variable).storage_at(address), unit.information.get(variable, "name")
            if isinstance(place, InRegister) and (operand := from_registers(unit, variable, place, address, is_caller)):
                said = await stop.evaluate(f"-exec output {operand}", index, context="repl")
                assert shown[text] in said["result"].split()
                compared.add(text)
        assert compared >= expected


@pytest.mark.parametrize(("name", "bits", "expected"), [("x", [0x3FC00000], 1.5), ("y", [0, 0xC0040000], -2.5)])
async def test_a_floating_value_is_made_from_its_bits(compiled, dumped, name, bits, expected):
    line = Line(compiled(SOURCE, 90, "-G"), "CHOSEN")
    operand, words = (
        from_registers(line.unit, line.variable(name), InRegister(line.register(name)), line.address, False),
        iter(bits),
    )
    async with opening(dumped("fault")) as stop:
        said = await stop.console("-exec output " + re.sub(r"\$R\d+", lambda _: hex(next(words)), operand))
        assert float(said) == expected


async def test_numbas_list_gives_one_variable_the_register_of_another(dumped):
    async with opening(dumped("numba-table")) as stop:
        found = [int(each["value"]) for each in (await stop.across("row * 10 + column"))["values"]]
        assert found == [row * 10 + column for column in range(4) for row in range(3)]
        assert (await (await stop.client.focus(0, 1)).locals())["column"] == "1"
