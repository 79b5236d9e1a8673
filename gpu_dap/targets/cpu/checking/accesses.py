"""The calls around one function's accesses of memory, for `memory`, `race` and `init`. No I/O."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from gpu_dap.model.config import CheckName
from gpu_dap.model.ranges import runs
from gpu_dap.targets.cpu.checking import builtins
from gpu_dap.targets.cpu.checking.builtins import Access
from gpu_dap.targets.cpu.checking.extents import Extents
from gpu_dap.targets.cpu.checking.llvm_text import (
    GENERIC,
    LOCAL,
    PRIVATE,
    Call,
    Function,
    Instruction,
    Operand,
    Root,
    is_address_of,
    is_indexing,
    pointer_type,
    shape_of,
    size_of,
)
from gpu_dap.targets.cpu.checking.routines import groups, overruns, races, unwritten
from gpu_dap.targets.cpu.checking.routines.state import IS_ATOMIC, IS_RETURNED, MAY_BE_PRIVATE, READS, WRITES
from gpu_dap.targets.cpu.checking.writer import Word, Writer


class Accesses:
    """To copy a value that was never written isn't yet to use it.

    So a plain variable has a *source* beside it: 0, or the address of the unwritten memory that its value is from. For
    an unwritten variable it is the note with its name, negated: to take its address would hide that it isn't set yet.
    """

    def __init__(self, writer: Writer, function: Function, checks: Collection[CheckName], has_fences: bool) -> None:
        self._writer, self._module, self._function = writer, writer.module, function
        self._checks, self._has_fences = checks, has_fences
        self._is_users = bool(self._module.users_line(function.subprogram))
        # By the names of their addresses: the notes with the variables' names, and the addresses of the sources.
        self._names: dict[str, int] = {}
        self._sources: dict[str, str] = {}
        # For the stores that only copy a value: its source.
        self._copied: dict[Instruction, str] = {}
        self._extents = Extents(writer, function, self._names) if "memory" in checks and self._is_users else None

    def add(self) -> None:
        self._add_local_arrays()
        self._add_variables()
        if self._extents:
            self._extents.take_parameters()
        for each in self._function.body:
            if each.opcode in ("load", "store"):
                self._at_load_or_store(each)
            elif each.opcode == "call" and each.call and each.call.callee not in self._module.functions:
                self._at_built_in(each, each.call)
            elif each.opcode == "call" and self._extents:
                self._extents.pass_on(each)
            elif each.opcode == "getelementptr" and is_indexing(each) and self._escapes(each.result):
                self._writer.after(each)
                self._derive(Operand(each.operand(1).kind, each.result))
            elif each.opcode == "ret" and each.rest.startswith("ptr") and not self._is_passed_on(each.operand(0)):
                self._writer.before(each)
                self._derive(each.operand(0))

    def _add_local_arrays(self) -> None:
        writer, function = self._writer, self._function
        writer.before(function.start, has_line=False)
        for name in function.globals_used:
            if (variable := self._module.variables.get(name)) and variable.space == LOCAL:
                note = writer.notes.names.number(variable.name)
                writer.call(groups.local_array, Operand(pointer_type(LOCAL), name), size_of(variable.kind), note)
        for index, parameter in enumerate(function.parameters if function.is_kernel else []):
            if parameter.space == LOCAL:
                writer.call(groups.local_argument, parameter, index)

    def _add_variables(self) -> None:
        writer, function = self._writer, self._function
        for record, address, node in function.declarations() if self._is_users else ():
            variable = function.root(Operand("ptr", address)).definition
            if not variable or variable.opcode != "alloca":
                continue
            self._names[variable.result] = writer.notes.names.number(self._module.name_of(node))
            if "init" in self._checks and not self._module.link(node, "arg") and function.is_plain(variable):
                writer.after(variable)
                self._sources[variable.result] = source = writer.value("alloca i64")
                writer.before(function.start, has_line=False)
                writer.do(f"store i64 0, ptr {source}")
                writer.after(record)
                writer.do(f"store i64 {-self._names[variable.result]}, ptr {source}")

    # Pointers

    def _escapes(self, name: str) -> bool:
        """A return is seen to by itself."""
        return not all(
            is_address_of(user, used)
            or user.opcode in ("ret", "icmp")
            or (user.opcode == "getelementptr" and not self._escapes(user.result))
            for user, used in self._function.uses(name)
        )

    def _is_passed_on(self, pointer: Operand) -> bool:
        """The callee has seen to it. And the runtime loses a result that has crossed a barrier, if it has two uses."""
        definition = self._function.definitions.get(self._function.uncast(pointer).value)
        return bool(definition and definition.call and definition.call.callee in self._module.functions)

    def _base_of(self, pointer: Operand) -> tuple[Root, int] | None:
        """With what is known of it. None for a variable's own memory, unless that is the group's."""
        root = self._function.root(pointer)
        variable = self._module.variables.get(root.pointer.value)
        if root.pointer.space in (PRIVATE, None) or (variable and variable.space != LOCAL):
            return None
        is_returned = bool(root.definition and root.definition.opcode == "call")
        return root, IS_RETURNED * is_returned | MAY_BE_PRIVATE * (root.pointer.space == GENERIC)

    def _derive(self, pointer: Operand) -> None:
        if base := self._base_of(pointer):
            self._writer.call(overruns.derive, base[0].pointer, pointer, base[1])

    # Accesses

    def _at_built_in(self, instruction: Instruction, call: Call) -> None:
        for access in builtins.accesses_of(call):
            # A struct that is copied whole may have gaps.
            if (source := self._access(instruction, access)) and not access.repeats:
                self._use(source)
        order = builtins.atomic_order(call, self._has_fences)
        if order and "race" in self._checks and self._function.users[instruction.result]:
            self._writer.after(instruction)
            self._writer.call(races.acquire, order)

    def _at_load_or_store(self, instruction: Instruction) -> None:
        writer, pointer, is_load = self._writer, instruction.operand(1), instruction.opcode == "load"
        writer.before(instruction)
        variable = self._function.root(pointer).pointer
        if source := self._sources.get(variable.value):
            if is_load:
                self._pass_on(instruction, writer.value(f"load i64, ptr {source}"), variable)
            else:
                writer.do(f"store i64 {self._copied.get(instruction, 0)}, ptr {source}")
            return
        # Groups that wait for each other do so through volatile memory.
        is_signal = instruction.rest.startswith("atomic ") or (
            instruction.rest.startswith("volatile ") and pointer.space != LOCAL and bool(self._base_of(pointer))
        )
        how = (READS if is_load else WRITES) | IS_ATOMIC * is_signal
        for access in self._parts(instruction, pointer, how):
            if source := self._access(instruction, access):
                self._pass_on(instruction, source)
        if is_signal and is_load and "race" in self._checks:
            writer.call(races.acquire, 2)

    def _parts(self, instruction: Instruction, pointer: Operand, how: int) -> Iterator[Access]:
        """`v[i].x` is compiled as an access of the whole vector."""
        kind = instruction.parts[0] if how & READS else instruction.operand(0).kind
        shape = shape_of(kind)
        components = self._components(instruction) if shape and shape.length else None
        if not shape or components is None:
            yield Access(pointer, how, shape.size if shape else size_of(kind))
            return
        for run in runs(components):
            yield Access(pointer, how, shape.element_size, Operand("i64", str(run[0])), Operand("i64", str(len(run))))

    def _components(self, instruction: Instruction) -> set[int] | None:
        """None for all."""
        function = self._function
        if instruction.opcode == "store":
            change = function.definitions.get(instruction.operand(0).value)
            return self._changed(change, instruction) if change else None
        if len(users := function.users[instruction.result]) != 1:
            return None
        if any(each.opcode == "store" and self._changed(users[0], each) for each in function.users[users[0].result]):
            return set()
        is_selection = users[0].opcode == "extractelement" or (
            users[0].opcode == "shufflevector" and users[0].operand(1).value in ("poison", "undef")
        )
        return set(_numbers(users[0].parts[-1]).values()) or None if is_selection else None

    def _changed(self, change: Instruction, store: Instruction) -> set[int] | None:
        """The components that a store changes, if it puts back the others as they were loaded."""
        if change.opcode not in ("insertelement", "shufflevector"):
            return None
        old = self._function.definitions.get(change.operand(0).value)
        if not old or old.opcode != "load" or not self._is_one_place(old, store):
            return None
        numbers = _numbers(change.parts[-1])
        if change.opcode == "insertelement":
            return set(numbers.values()) or None
        return {place for place, number in numbers.items() if number != place}

    def _access(self, instruction: Instruction, access: Access) -> str | None:
        """Gives the source of what it reads."""
        writer, base = self._writer, self._base_of(access.pointer)
        writer.before(instruction)
        extent = self._extents and self._extents.of(access.pointer, is_indexed=bool(access.skipped))
        if not base and not extent:
            return None
        address: Word = access.pointer
        size: Word = access.size
        if access.skipped:
            offset = writer.value(f"mul i64 {writer.word(access.skipped)}, {size}")
            address = writer.value(f"add i64 {writer.word(address)}, {offset}")
        if access.repeats:
            size = writer.value(f"mul i64 {writer.word(access.repeats)}, {size}")
        if extent:
            writer.call(overruns.within, extent.start, extent.size, address, size, access.how, extent.note, writer.line)
        if not base:
            return None
        how, has_races = access.how | base[1], "race" in self._checks
        item = writer.item() if has_races else 0
        copied = self._copied.get(instruction, 0)
        source = writer.call(groups.access, base[0].pointer, address, size, how, item, writer.line, copied)
        if has_races and how & WRITES:
            writer.after(instruction)
            writer.call(races.after_write, address, size, how, item, writer.line)
            writer.before(instruction)
        return source if "init" in self._checks and how & READS else None

    # Values that were never written

    def _pass_on(self, load: Instruction, source: str, variable: Operand | None = None) -> None:
        users = self._function.users[load.result]
        if len(users) == 1 and users[0].opcode == "store" and users[0].operand(0).value == load.result:
            target = users[0].operand(1)
            if target.space == LOCAL or self._function.root(target).pointer.value in self._sources:
                self._copied[users[0]] = source
                return
        # A bit-field is set by a change of its whole word.
        if users and not all(self._is_update(user, load) for user in users):
            self._use(source, variable)

    def _is_update(self, user: Instruction, load: Instruction) -> bool:
        masked = user.opcode == "and" and re.search(r", -?\d+$", user.rest)
        merged = (each for each in self._function.users[user.result] if masked and each.opcode == "or")
        stores = (each for change in merged for each in self._function.users[change.result] if each.opcode == "store")
        return any(self._is_one_place(load, store) for store in stores)

    def _is_one_place(self, load: Instruction, store: Instruction) -> bool:
        return self._function.uncast(load.operand(1)) == self._function.uncast(store.operand(1))

    def _use(self, source: str, variable: Operand | None = None) -> None:
        note = self._names[variable.value] if variable else 0
        self._writer.call(unwritten.use, source, note, self._writer.line)


def _numbers(operand: str) -> dict[int, int]:
    """Those of a constant, or of a constant vector, by their places."""
    value = Operand.parse(operand).value
    elements = ["0"] if value == "zeroinitializer" else [each.split()[-1] for each in value.strip("<>").split(",")]
    return {place: int(each) for place, each in enumerate(elements) if each.isdecimal()}
