"""From a module's bitcode to the text of the same module with the checks in it. No I/O."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from llvmlite import binding

from gpu_dap.model.config import CheckName
from gpu_dap.targets.cpu.checking import builtins
from gpu_dap.targets.cpu.checking.accesses import Accesses
from gpu_dap.targets.cpu.checking.arithmetic import Arithmetic
from gpu_dap.targets.cpu.checking.builtins import Meeting
from gpu_dap.targets.cpu.checking.compiler import Routine
from gpu_dap.targets.cpu.checking.llvm_text import Function, Instruction, Module
from gpu_dap.targets.cpu.checking.routines import barriers, groups, nans, overruns, races, state, unwritten
from gpu_dap.targets.cpu.checking.writer import Notes, Writer

CALLED_BY_KERNELS: tuple[Routine, ...] = (
    *(groups.enter_kernel, groups.local_array, groups.local_argument, groups.access, nans.after_arithmetic),
    *(races.after_write, races.after_barrier, races.after_sub_group, races.acquire),
    *(overruns.derive, overruns.within, overruns.pass_extent, overruns.take_extent),
    *(unwritten.use, barriers.arrive, state.call_library),
)
_SANITIZER = re.compile("@__[amt]san_")
# Our LLVM is a version ahead of the runtime's, which doesn't know these.
_TOO_NEW = re.compile(r" nocreateundeforpoison|, target_mem\d: \w+|^.*@llvm\.lifetime\..*$", re.MULTILINE)


def instrumented(
    bitcode: bytes, checks: Collection[CheckName], addresses: Mapping[Routine, int], notes: Notes
) -> str | None:
    """None if it has no kernel that can stop. Raises RuntimeError if LLVM can't read it, or the result."""
    # A context of its own, in which its types keep their names.
    parsed = binding.parse_bitcode(bitcode, binding.create_context())
    module = Module(_TOO_NEW.sub("", str(parsed)))
    kernels = [each for each in module.functions.values() if each.is_kernel and _can_stop(each, module)]
    if not kernels or not parsed.triple.startswith("spir"):
        return None
    if any(_SANITIZER.match(name) for name in module.functions):
        raise RuntimeError("It is built with one of DPC++'s sanitizers. Build it without, or remove `check`.")
    writer = Writer(module, addresses, notes)
    has_fences, with_barriers = any(map(builtins.is_fence, module.declared)), _with_barriers(module)
    for function in module.functions.values():
        if function in kernels:
            writer.before(function.start, has_line=False)
            writer.call(groups.enter_kernel)
        _add_calling_lines(writer, function)
        if {"memory", "race", "init"} & {*checks}:
            Accesses(writer, function, checks, has_fences).add()
        if "race" in checks:
            _add_meetings(writer, function)
        if "barrier" in checks and function.name in with_barriers:
            _add_arrivals(writer, function, with_barriers)
        if "nan" in checks and function.subprogram:
            Arithmetic(writer, function).add()
    if len(notes.lines) >= state.MAX_LINES:
        raise RuntimeError(f"The program's kernels have more than {state.MAX_LINES:,} lines.")
    # The runtime would end the program over a faulty module.
    binding.parse_assembly(text := str(module), binding.create_context()).verify()
    return text


def _can_stop(kernel: Function, module: Module) -> bool:
    """One for `enqueue_kernel` only calls its block."""
    called = (module.functions.get(name) for name in kernel.globals_used if "_block_invoke" in kernel.name)
    return any(each and module.is_debuggable(each) for each in (kernel, *called))


def _add_calling_lines(writer: Writer, function: Function) -> None:
    module = writer.module
    for each in function.body:
        callee = each.call and module.functions.get(each.call.callee)
        if callee and module.users_line(each.location) and not module.users_line(callee.subprogram):
            writer.before(each)
            writer.call(state.call_library, writer.line)


def _meeting_at(instruction: Instruction, module: Module) -> Meeting | None:
    call = instruction.call
    return builtins.meeting_at(call) if call and call.callee not in module.functions else None


def _add_meetings(writer: Writer, function: Function) -> None:
    for each in function.body:
        writer.after(each)
        match _meeting_at(each, writer.module):
            case Meeting.GROUP:
                writer.call(races.after_barrier, writer.item())
            case Meeting.SUB_GROUP:
                writer.call(races.after_sub_group, writer.item(), writer.lane())


def _waits(instruction: Instruction, module: Module, with_barriers: Collection[str]) -> bool:
    calls_one = instruction.call and instruction.call.callee in with_barriers
    return calls_one or _meeting_at(instruction, module) is Meeting.GROUP


def _with_barriers(module: Module) -> set[str]:
    """The functions that have one, or call such a function."""
    found: set[str] = set()
    calls = {name: [each for each in function.body if each.call] for name, function in module.functions.items()}
    while more := {name for name in calls.keys() - found if any(_waits(each, module, found) for each in calls[name])}:
        found |= more
    return found


def _add_arrivals(writer: Writer, function: Function, with_barriers: Collection[str]) -> None:
    """A `return` is a jump to the function's last block, and only the jump has its line."""
    exit_place, label, exits = writer.number(), "", set()
    for each in function.body:
        if not each.opcode and each.text[:1].strip():
            label = f"label %{each.text.partition(':')[0]}"
        elif each.opcode == "ret":
            exits.add(label)
        elif each.opcode not in ("", "load"):
            label = ""
    for each in function.body:
        is_return = each.opcode == "ret" or (each.opcode == "br" and each.rest in exits)
        if is_return or _waits(each, writer.module, with_barriers):
            writer.before(each)
            place = exit_place if is_return else writer.number()
            writer.call(barriers.arrive, place, int(is_return), writer.item(), writer.line)
