"""Which of a module's lines get guards: as many as ptxas can assemble quickly, and those that breakpoints need."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence

from gpu_dap.control.breakpoints import Binding
from gpu_dap.expressions.tree import names_in
from gpu_dap.model.breakpoints import Function as NamedFunction
from gpu_dap.model.breakpoints import SourceLine
from gpu_dap.model.lanes import Frame
from gpu_dap.targets.cuda.binaries import dwarf, ptx
from gpu_dap.targets.cuda.binaries.cubin import STACK_SIZE, UNBOUNDED, Cubin
from gpu_dap.targets.cuda.binaries.line_tables import SOURCE_LINES, Position
from gpu_dap.targets.cuda.probes.guards import Choice, Guards
from gpu_dap.targets.cuda.snapshot import is_runtime

# With more PTX, or more guards, ptxas takes over a second or two, which only a breakpoint that needs a probe is worth.
QUICK_PTX, _QUICK_GUARDS = 1 << 20, 1000


def ptx_size(cubin: Cubin) -> int:
    return sum(section.size for name, section in cubin.sections.items() if name.startswith(ptx.SECTION))


def _name(binding: Binding) -> str:
    """Of its file, or of its function without scopes and arguments."""
    match binding.location:
        case SourceLine(path):
            return os.path.basename(path)
        case NamedFunction(name):
            return re.split(r"[<(]", name)[0].rpartition("::")[2].strip()
    return ""


def named_in(data: bytes, bindings: Sequence[Binding]) -> list[Binding]:
    """Those that may be in a module's text or tables, where letters that aren't ASCII are spelled otherwise."""
    parts = {binding: re.findall(r"[ -~]+", _name(binding)) for binding in bindings}
    return [binding for binding, own in parts.items() if own and all(part.encode() in data for part in own)]


def in_module(cubin: Cubin, bindings: Sequence[Binding]) -> list[Binding]:
    return named_in(cubin.section(SOURCE_LINES) + cubin.section(".strtab"), bindings)


def guards_for(cubin: Cubin, bindings: Sequence[Binding], is_checked: bool = False) -> tuple[ptx.Module, Guards] | None:
    """None if the module is best left as it is, which one that `is_checked` never is."""
    here = in_module(cubin, bindings)
    wanted = [binding for binding in here if binding.wants_probe]
    is_quick = dwarf.REGISTERS in cubin.sections and ptx_size(cubin) < QUICK_PTX
    if not (is_quick or wanted or is_checked) or not any(symbol.is_kernel for symbol in cubin.symbols):
        return None
    module = ptx.Module(cubin)
    asked = functools.cache(functools.partial(_lines_for, wanted))
    marked = functools.cache(functools.partial(_lines_for, here))

    def is_asked(unit: ptx.Unit, function: ptx.Function, position: Position) -> bool:
        return position[:2] in asked(unit, function)

    def is_nearby(unit: ptx.Unit, function: ptx.Function, position: Position) -> bool:
        return bool(marked(unit, function))

    def is_users(unit: ptx.Unit, function: ptx.Function, position: Position) -> bool:
        return is_users_file(unit.source_lines.files[position.file - 1]) or is_nearby(unit, function, position)

    # Guards take room on the stack, which the driver can't allow for if a function may call itself.
    is_bounded = UNBOUNDED not in cubin.of_kernels(STACK_SIZE).values()
    choices: list[Choice] = [is_users, is_nearby] if is_quick else [is_nearby]
    trees = [tree for binding in wanted for tree in binding.breakpoint.expressions]
    names = {name for tree in trees for name in names_in(tree)}
    for choice in choices if module.is_debug and is_bounded else ():
        guards = Guards(module, choice, names, watches_stores=choice is is_users)
        if 0 < guards.count <= _QUICK_GUARDS:
            return module, guards
    guards = Guards(module, is_asked, names, watches_stores=False)
    return (module, guards) if guards.count or is_checked else None


@functools.cache
def is_users_file(path: str) -> bool:
    return not is_runtime(Frame(0, "", file=path)) and not path.startswith("/usr/include/")


def _lines_for(bindings: Sequence[Binding], unit: ptx.Unit, function: ptx.Function) -> set[tuple[int, int]]:
    """The function's files and lines that the breakpoints may bind to."""
    positions = (statement.position for statement in unit.statements(function)) if bindings else ()
    lines = list(dict.fromkeys((each.file, each.line) for each in positions if each.line))
    found: set[tuple[int, int]] = set()
    for binding in bindings:
        if isinstance(location := binding.location, SourceLine):
            own = [each for each in lines if os.path.basename(unit.source_lines.files[each[0] - 1]) == _name(binding)]
            if any(line <= location.line for _, line in own):
                found.update(sorted((each for each in own if each[1] >= location.line), key=lambda each: each[1])[:1])
        elif _name(binding) in function.name:
            found.update(lines[:2])
    return found
