"""Modules with guards or fences, through the real ptxas and nvdisasm, with no GPU."""

import re
import shutil
import struct
import subprocess
from unittest.mock import AsyncMock

import numpy as np
import pytest

from gpu_dap.control.breakpoints import Binding, Breakpoint
from gpu_dap.control.program import Program, own_libraries
from gpu_dap.expressions.parser import parse
from gpu_dap.model.breakpoints import BreakpointRequest, SourceLine
from gpu_dap.targets import toolchains
from gpu_dap.targets.cuda import sass
from gpu_dap.targets.cuda.binaries import fatbin, ptx
from gpu_dap.targets.cuda.binaries.cubin import REGISTER_COUNT, STACK_SIZE, TEXT, UNBOUNDED, Address, Cubin, Unsupported
from gpu_dap.targets.cuda.binaries.line_tables import SOURCE_LINES, Lines
from gpu_dap.targets.cuda.binaries.recovery import recovered
from gpu_dap.targets.cuda.probes import programs, table
from gpu_dap.targets.cuda.probes.code import LoadedCode
from gpu_dap.targets.cuda.probes.coverage import guards_for
from gpu_dap.targets.cuda.probes.guards import Guards
from gpu_dap.targets.cuda.probes.rebuilding import rebuild
from gpu_dap.targets.cuda.probes.records import Ring
from gpu_dap.targets.cuda.probes.showing import ShowingLayout
from tests.conftest import prefix
from tests.cuda.test_probes import LINKED, LINKED_PART, OTHERS, PROBED, SHOWN, listed
from tests.support import LANES, PROGRAMS, line_of, run_to_end, session

OPTIMISED = ("-O3", "-lineinfo")


def disassembled(data, folder):
    """Each function's instructions by their offsets, with the offsets of labels filled in."""
    (folder / "listed.cubin").write_bytes(data)
    command = [prefix(toolchains.CUDA_CORE) / "bin/cuobjdump", "-sass", folder / "listed.cubin"]
    text = subprocess.check_output(command, text=True, env={"PATH": str(command[0].parent)})
    functions = (part.partition("\n") for part in text.split("Function : ")[1:])
    return {
        name: {int(at, 16): code.strip() for at, code in re.findall(r"/\*(\w{4,})\*/\s+(.*?)\s*;", body)}
        for name, _, body in functions
    }


async def guarded(assembler, data, chosen=lambda unit, function, position: position.file == 1):
    module = ptx.Module(Cubin(data))
    return await rebuild(assembler, module, Guards(module, chosen, set(), module.is_debug), 0, logs=False)


def layout_at(guard, source=""):
    return ShowingLayout(guard, lambda name, is_constant: 1 << 40, source, AsyncMock(return_value=False))


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("source", "architecture", "flags"),
    [
        (LANES, 75, ("-G",)),
        (LANES, 120, ("-G",)),
        (PROBED, 90, ("-G",)),
        (PROGRAMS / "faults.cu", 86, ("-G",)),
        (PROBED, 90, OPTIMISED),
    ],
)
async def test_the_recovered_ptx_gives_the_same_code_and_debug_information(
    compiled, assembler, source, architecture, flags
):
    old = Cubin(compiled(source, architecture, *flags))
    (module,) = ptx.Module(old).units
    new = await assembler.assemble(["\n".join(line for _, line in recovered(module, {})).encode()], architecture)
    for name in old.sections:
        if name.startswith((TEXT, ".debug_info", ".debug_loc")):
            assert (new.section(name), new.relocations(name)) == (old.section(name), old.relocations(name)), name
    lines = Lines.of_all(new, SOURCE_LINES)
    instructions = [Address(name, at) for name, rows in module.ptx_lines.rows.items() for at in rows]
    assert [lines.at(each) for each in instructions] == [module.source_lines.at(each) for each in instructions]
    assert lines.files == module.source_lines.files


@pytest.mark.asyncio
async def test_a_path_with_spaces_and_accents(build, assembler, tmp_path):
    source = tmp_path / "déjà vu" / "noyau é.cu"
    source.parent.mkdir()
    source.write_bytes(b"\xef\xbb\xbf" + LANES.read_bytes().replace(b"\n", b"\r\n"))
    cubin = build("accents.cubin", prefix(toolchains.NVCC) / "bin/nvcc", "-G", "-cubin", source).read_bytes()
    rebuilt = await guarded(assembler, cubin)
    assert Lines.of_all(Cubin(rebuilt.cubin), SOURCE_LINES).files[0] == str(source)


@pytest.mark.asyncio
@pytest.mark.parametrize("architecture", [75, 80, 90, 100, 120])
async def test_each_line_begins_with_a_guard(compiled, assembler, tmp_path, architecture):
    rebuilt = await guarded(assembler, compiled(PROBED, architecture, "-G"))
    new = Cubin(rebuilt.cubin)
    code, listing = LoadedCode(rebuilt, new), disassembled(rebuilt.cubin, tmp_path)
    rows = Lines.of_all(new, SOURCE_LINES).rows
    for marker in ("AT0", "FOLDED", "RATIO", "LAMBDA"):
        line = line_of(PROBED, marker)
        start = min(Address(name, at) for name in rows for at, row in rows[name].items() if row[:2] == (1, line))
        (guard,) = code.guards_for(start)
        following = [(at, text) for at, text in listing[start.symbol].items() if at >= start.offset]
        trap = next(at for at, text in following if text.startswith("BPT.TRAP"))
        assert (guard.position.line, bool(code.trap_at(start._replace(offset=trap + sass.SIZE)))) == (line, True)
        assert Lines.of_all(new, SOURCE_LINES).at(start._replace(offset=trap + sass.SIZE)).line == line
    # cuda-gdb shows wrong values in a frame whose stack pointer has been rounded.
    assert "LOP3.LUT R1, R1" not in " ".join(listing["_Z6foldedRK4CellPKii"].values())
    # A block of 1,024 threads still fits.
    before = rebuilt.original.cubin.of_kernels(REGISTER_COUNT)
    assert all(count <= max(64, before[name] + 7) for name, count in new.of_kernels(REGISTER_COUNT).items())


@pytest.mark.asyncio
async def test_a_module_that_is_linked_from_several_files(compiled, assembler):
    rebuilt = await guarded(
        assembler, compiled(LINKED, 90, "-G", "-rdc=true", "-dlink", str(LINKED_PART)), lambda *_: True
    )
    old, new = rebuilt.original.cubin, Cubin(rebuilt.cubin)
    assert {each.name for each in old.symbols if each.size} <= {each.name for each in new.symbols}
    code, rows = LoadedCode(rebuilt, new), Lines.of_all(new, SOURCE_LINES).rows
    for function, line, text in [
        ("_Z6scaledi", line_of(LINKED_PART, "SCALED"), "pair[1] * scale"),
        ("_Z7squaredIiET_S0_", line_of(LINKED.with_suffix(".cuh"), "SQUARED"), "result > value"),
        ("_Z6linkedPi", line_of(LINKED, "STORE"), "out[cell] + sum"),
    ]:
        (guard,) = code.guards_for(Address(function, min(at for at, row in rows[function].items() if row.line == line)))
        done = await layout_at(guard).compiled([parse(text)], [])
        assert (guard.function, guard.position.line, done.obstacle) == (function, line, "")


@pytest.mark.parametrize(
    ("lines", "calls_itself", "condition", "expected"),
    [
        (10, False, None, "all"),
        (1200, False, None, None),
        (1200, False, "", "function"),
        (10, True, "", None),
        (10, True, "n > 1", "line"),
    ],
)
def test_which_lines_get_guards(compiled, tmp_path, lines, calls_itself, condition, expected):
    source = tmp_path / f"covered{lines}{calls_itself}.cu"
    source.write_text(
        f"__device__ int part(int n) {{\n    n /= 2;\n    return {'n ? part(n) : 0' if calls_itself else 'n'};\n}}\n"
        "__global__ void whole(int* out, int n) {\n" + "    n += n >> 3;\n" * lines + "    *out = part(n);\n}\n"
    )
    request = BreakpointRequest(SourceLine(str(source), 2), condition or "")
    bindings = [] if condition is None else [Binding(Breakpoint(request), request.location)]
    chosen = guards_for(Cubin(compiled(source, 90, "-G")), bindings)
    found = chosen and (
        sorted({guard.position.line for guard in chosen[1].of_lines.values()}),
        chosen[1].watches_stores,
    )
    assert found == {"all": ([2, 3, *range(6, 18)], True), "function": ([2, 3], False), "line": ([2], False)}.get(
        expected
    )


@pytest.mark.asyncio
async def test_a_kernel_with_recursion_asks_for_the_stack_that_probes_take(compiled, assembler):
    rebuilt = await guarded(assembler, compiled(PROGRAMS / "snug.cu", 90, "-G"))
    (old,), (new,) = (each.of_kernels(STACK_SIZE).values() for each in (rebuilt.original.cubin, Cubin(rebuilt.cubin)))
    assert (old, 1024 + 256 < new < 2048) == (UNBOUNDED, True)


@pytest.mark.asyncio
async def test_ptx_for_an_older_gpu(compiled, assembler):
    rebuilt = await guarded(assembler, (await assembler.assemble([compiled(LANES, 75, "-G", kind="ptx")], 90)).data)
    assert (Cubin(rebuilt.cubin).architecture, len(rebuilt.guards)) == (90, 25)


def test_kernels_in_a_library_are_found(build, tmp_path):
    nvcc, folder = prefix(toolchains.NVCC) / "bin/nvcc", tmp_path / "a földer"
    folder.mkdir()
    shutil.copy(build("liblanes.so", nvcc, "-shared", "-Xcompiler=-fPIC", "-Dmain=run", LANES), folder)
    (tmp_path / "main.cpp").write_text("int run(int, char**); int main() { return run(0, 0); }")
    program = build("with_lanes", "c++", tmp_path / "main.cpp", f"-L{folder}", "-llanes")
    found = own_libraries(Program(str(tmp_path), str(program), env={"LD_LIBRARY_PATH": str(folder)}))
    assert [".nv_fatbin" in sections for sections in found] == [True]


@pytest.mark.asyncio
async def test_the_register_of_another_branch_is_not_handed_over(compiled, assembler):
    """The DWARF gives it for `result` there."""
    rebuilt = await guarded(assembler, compiled(LANES, 90, "-G"))
    even, odd = (
        next(each for each in rebuilt.guards.values() if each.position.line == line_of(LANES, marker))
        for marker in ("EVEN", "ODD")
    )
    assert odd.inputs == even.inputs
    for guard in (even, odd):
        assert (await layout_at(guard).compiled([parse("gid > result")], [])).obstacle == ""


@pytest.mark.asyncio
async def test_which_expressions_compile(compiled, assembler):
    rebuilt = await guarded(assembler, compiled(PROBED, 90, "-G"))
    (guard,) = (each for each in rebuilt.guards.values() if each.position.line == line_of(PROBED, "AT3"))
    layout = layout_at(guard)
    shown = [parse(text) for text in listed(SHOWN)]
    for text in listed(OTHERS):
        done = await layout.compiled([parse(text)], shown)
        assert done.obstacle == "", text
        assert programs.program([programs.Probe((done.condition,), "log", done.values)], 1)
    for text in ("nonsense", "n++", "cell", "cell.nothing", "folded(cell, 0, 0)", "&n", "sum"):
        assert (await layout.compiled([parse(text)], [])).obstacle, text


@pytest.mark.asyncio
async def test_a_guard_that_would_change_a_rounding_is_refused(build, assembler, tmp_path):
    (tmp_path / "fused.ptx").write_text(
        ".version 8.1\n.target sm_90\n.address_size 64\n.entry fused(.param .u64 data)\n{\n"
        ".reg .f32 %f<3>;\n.reg .b64 %rd<1>;\n.loc 1 1 0\nld.param.u64 %rd0, [data];\n"
        "ld.global.v2.f32 {%f0, %f1}, [%rd0];\nmul.f32 %f2, %f0, %f0;\n"
        '.loc 1 2 0\nadd.f32 %f2, %f2, %f1;\nst.global.f32 [%rd0], %f2;\nret;\n}\n.file 1 "fused.cu"\n'
    )
    cubin = await assembler.assemble([(tmp_path / "fused.ptx").read_bytes()], 90)
    assert len((await guarded(assembler, cubin.data, lambda unit, function, position: position.line == 1)).guards) == 1
    with pytest.raises(Unsupported, match="round its results differently"):
        await guarded(assembler, cubin.data, lambda unit, function, position: position.line == 2)


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("way", "architecture", "flags", "condition", "guards", "fences"),
    [
        ("memory", 90, ("-G",), "", True, False),
        ("file", 90, ("-G",), "", True, False),
        ("memory", 90, OPTIMISED, "", False, True),
        # No GPU here is the one that it was built for.
        ("memory", 120, OPTIMISED, "", False, False),
        ("memory", 90, OPTIMISED, "@global(5)", True, True),
        ("memory", 90, ("-G", "-rdc=true", "-dlink"), "", True, False),
    ],
)
async def test_what_the_driver_is_given(build, compiled, tmp_path, way, architecture, flags, condition, guards, fences):
    source, cubin, saved = PROGRAMS / "loads_module.c", tmp_path / "a module.cubin", tmp_path / "saved"
    driver = build("libcuda.so", "cc", "-w", "-shared", "-fPIC", "-DDRIVER", source)
    cubin.write_bytes(original := compiled(PROBED, architecture, *flags))
    async with session() as client:
        program = build("loads_module", "cc", "-w", "-g", source, driver)
        debugger = prefix(toolchains.CUDA_CORE) / "bin/cuda-gdb"
        await client.launch(program=program, args=[way, str(cubin), str(saved)], target="cuda", debuggerPath=debugger)
        await client.set_breakpoints(PROBED, (line_of(PROBED, "RATIO"), condition))
        assert await run_to_end(client) == 0
    code = [text for function in disassembled(saved.read_bytes(), tmp_path).values() for text in function.values()]
    assert (table.PREFIX.encode() in saved.read_bytes(), code.count("MEMBAR.SC.GPU") >= 4) == (guards, fences)
    assert cubin.read_bytes() == original
    # cuda-gdb finds a variable on the stack only if each function's frame leads to a common entry.
    frames, at, pointers = Cubin(saved.read_bytes()).section(".debug_frame"), 0, {}
    while at < len(frames):
        length, pointers[at] = struct.unpack_from("<4xQq", frames, at)
        at += 12 + length
    assert {pointers.get(target) for target in pointers.values() if target != -1} == {-1} or "-G" not in flags


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_the_entry_that_the_driver_would_load(compiled, mode):
    data = compiled(LANES, 80, "-G", f"--compress-mode={mode}", kind="fatbin")
    entries, at = [], fatbin.HEADER.unpack_from(data)[0]
    while at < len(data):
        entries.append(fatbin.Entry(at, *fatbin.ENTRY.unpack_from(data, at)))
        at = entries[-1].contents.stop

    def loaded(device):
        entry = fatbin.chosen(entries, device)
        return entry and entry.is_debug and entry.unpacked(data[entry.contents.start : entry.contents.stop])

    assert (loaded(75), Cubin(loaded(86)).architecture, b".target sm_80" in loaded(90)) == (None, 80, True)


@pytest.mark.parametrize("seed", range(5))
def test_the_ring_gives_each_record_once_however_they_are_finished(seed):
    random, sizes, ring = np.random.default_rng(seed), {1: 1, 2: 9}, Ring()
    memory, begun, unfinished, taken = bytearray(), [], [], []
    for _ in range(12):
        for owner in random.choice([1, 2], 9).tolist():
            cell = len(memory) // table.CELL
            record = struct.pack("<QIIQIHHIHH4H", 0, owner, 7, 1, cell, 0, 0, 999, 1, 1, 32, 1, 1, 3)
            record += struct.pack(f"<{sizes[owner]}Q", *range(cell, cell + sizes[owner]))
            memory += record.ljust(table.cells(sizes[owner]) * table.CELL, b"\0")
            begun.append((32 * cell + 3, list(range(cell, cell + sizes[owner]))))
            unfinished.append(cell)
        for cell in [cell for cell in unfinished if random.random() < 0.6 or len(begun) == 108]:
            struct.pack_into("<Q", memory, cell * table.CELL, cell ^ table.TAG)
            unfinished.remove(cell)
        head = len(memory) // table.CELL
        for start in range(ring.tail, head, 5):
            data = bytes(memory[start * table.CELL : (start + 7) * table.CELL])
            for batch in ring.take(start, min(5, head - start), data, sizes):
                taken += zip(batch.items[:, 0].tolist(), np.transpose(batch.values).tolist(), strict=True)
        assert ring.tail == min(unfinished, default=head)
    assert sorted(taken) == begun


@pytest.mark.asyncio
async def test_the_same_module_is_assembled_only_once(compiled, assembler, tmp_path):
    text = compiled(LANES, 90, "-G", kind="ptx") + f"// {tmp_path}\n".encode()
    first = await assembler.assemble([text], 90)
    (tmp_path / "module.cubin").unlink()
    assert ((await assembler.assemble([text], 90)).data, list(tmp_path.glob("*.cubin"))) == (first.data, [])
    assert (await assembler.assemble([text], 100)).architecture == 100
