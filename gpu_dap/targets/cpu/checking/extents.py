"""The private or constant variable that a pointer is into, also through variables and across calls. No I/O."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gpu_dap.targets.cpu.checking.llvm_text import GLOBAL, LOCAL, Function, Instruction, Operand, Root, size_of
from gpu_dap.targets.cpu.checking.routines import overruns
from gpu_dap.targets.cpu.checking.routines.state import RECENT
from gpu_dap.targets.cpu.checking.writer import Word, Writer


class Extent(NamedTuple):
    # 0 if it turns out not to be known.
    start: Word
    size: Word
    # With its name.
    note: Word


class Extents:
    """For one function of the user's. A caller tells the thread of each extent that it passes, and the callee asks."""

    def __init__(self, writer: Writer, function: Function, names: Mapping[str, int]) -> None:
        """`names` are the notes for its variables, by their addresses."""
        self._writer, self._module, self._function, self._names = writer, writer.module, function, names
        # For parameters: the addresses of the words of their extents.
        self._given: dict[str, list[str]] = {}

    def take_parameters(self) -> None:
        writer, function = self._writer, self._function
        if function.name not in self._module.called_by_users:
            return
        parameters = _passable(function.parameters)
        writer.before(next(each for each in function.body if each.opcode), has_line=False)
        self._given = {each.value: [writer.value("alloca i64") for _ in Extent._fields] for _, each in parameters}
        writer.before(function.start, has_line=False)
        for index, parameter in parameters:
            for word, place in enumerate(self._given[parameter.value]):
                writer.do(f"store i64 {writer.call(overruns.take_extent, index, parameter, word)}, ptr {place}")

    def pass_on(self, instruction: Instruction) -> None:
        call = instruction.call
        if call and call.callee in self._module.called_by_users:
            self._writer.before(instruction)
            for index, pointer in _passable(call.arguments):
                if extent := self.of(pointer, is_indexed=True):
                    self._writer.call(overruns.pass_extent, index, pointer, *extent)

    def of(self, pointer: Operand, is_indexed: bool) -> Extent | None:
        """It may write code, at the writer's place. A variable that is used by its name alone needs no check."""
        own = self._function.root(pointer)
        origins = self._origins(own, set())
        is_by_name = not (is_indexed or own.is_indexed) and own in origins and own.pointer.value not in self._given
        if len(origins) != 1 or is_by_name:
            return None
        origin, definition, _ = origins.pop()
        if places := self._given.get(origin.value):
            return Extent(*(self._writer.value(f"load i64, ptr {place}") for place in places))
        if (variable := self._module.variables.get(origin.value)) and variable.space != LOCAL:
            return Extent(origin, size_of(variable.kind), self._writer.notes.names.number(variable.name))
        if definition and origin.value in self._names and definition.parts[1].startswith(" align"):
            return Extent(origin, size_of(definition.parts[0]), self._names[origin.value])
        return None

    def _origins(self, root: Root, seen: set[Instruction]) -> set[Root]:
        """Behind a variable that only the function itself can change, those of all that it is given."""
        function, load = self._function, root.definition
        address = function.uncast(load.operand(1)).value if load and load.opcode == "load" else ""
        if not (variable := function.definitions.get(address)) or not function.is_plain(variable):
            return {root._replace(is_indexed=False)}
        stores = [user for user, _ in function.uses(address) if user.opcode == "store" and user not in seen]
        seen.update(stores)
        return {origin for store in stores for origin in self._origins(function.root(store.operand(0)), seen)}


def _passable(operands: list[Operand]) -> list[tuple[int, Operand]]:
    return [(index, each) for index, each in enumerate(operands[:RECENT]) if each.space not in (None, GLOBAL, LOCAL)]
