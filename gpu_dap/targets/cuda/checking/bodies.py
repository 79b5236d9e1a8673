"""How values flow between a PTX function's instructions. No I/O."""

from __future__ import annotations

import bisect
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from gpu_dap.targets.cuda.binaries.instructions import NAME, Instruction, instructions_in
from gpu_dap.targets.cuda.binaries.ptx import Function, Unit

_VARIABLE = re.compile(
    r"(?:\.\w+\s+)*?\.(shared|const|global)\s(?:(?!\.v\d)[^=])*?\.[a-z]+(\d+)\s+([\w$]+)(?:\[(\d*)\])?\s*[;=]",
)


class Variable(NamedTuple):
    name: str
    space: str
    # None for dynamic shared memory.
    size: int | None


def elements(operand: str) -> list[str]:
    """Those of a vector, or the operand alone."""
    return [each.strip() for each in operand.strip("{}").split(",")]


def variables(unit: Unit) -> dict[str, Variable]:
    declarations = (_VARIABLE.match(line) for line in unit.lines if line.startswith("."))
    return {
        name: Variable(name, space, None if count == "" else int(count or 1) * int(bits) // 8)
        for space, bits, name, count in (each.groups() for each in declarations if each)
        if count != "" or space == "shared"
    }


class Body:
    def __init__(self, unit: Unit, function: Function) -> None:
        self.unit, self.function = unit, function
        self.instructions = [each for at in function.body for each in instructions_in(unit.lines[at], at)]

    @functools.cached_property
    def _uses(self) -> dict[str, list[Instruction | None]]:
        """None stands for one that spans lines, such as a call."""
        unread = Counter(NAME.findall(" ".join(self.unit.lines[self.function.body.start : self.function.body.stop])))
        uses = defaultdict[str, list[Instruction | None]](list)
        for each in self.instructions:
            read = NAME.findall(" ".join((each.predicate, *each.sources)))
            unread.subtract([*read, *each.results])
            for name in read:
                uses[name].append(each)
        for name in +unread:
            uses[name].append(None)
        return uses

    def between(self, start: int, stop: int) -> list[Instruction]:
        first, last = (bisect.bisect_left(self.instructions, at, key=lambda each: each.at) for at in (start, stop))
        return self.instructions[first:last]

    def is_predicate(self, name: str) -> bool:
        return not name[0].isdecimal() and name in self._predicates

    @functools.cached_property
    def _predicates(self) -> set[str]:
        setting = (each for each in self.instructions if each.name == "setp" or "pred" in each.options)
        return {name for each in setting for name in each.results}

    def uses(self, register: str) -> list[Instruction | None]:
        return self._uses.get(register, [])

    def pointees(self, known: Mapping[str, Variable]) -> dict[Instruction, dict[str, Variable]]:
        """For each instruction, the names in its addresses that are sure to be derived from one variable's."""
        mixed: set[str] = set()
        while True:
            before, found = len(mixed), self._follow(known, mixed)
            if len(mixed) == before:
                return found

    def _follow(self, known: Mapping[str, Variable], mixed: set[str]) -> dict[Instruction, dict[str, Variable]]:
        """Adds to `mixed` the registers that are set in several places, and not always from one variable."""
        roots: dict[str, Variable | None] = dict(known)
        roots |= {depot: Variable(depot, "local", None)} if (depot := self.function.depot) else {}
        distances, found = set[str](), {}
        for each in self.instructions:
            names = (name for operand in each.operands if operand[0] == "[" for name in NAME.findall(operand))
            if own := {name: root for name in names if (root := roots.get(name))}:
                found[each] = own
            root = _derived(each, roots, distances)
            for result in each.results:
                # Others are declared anew in each block that sets them.
                if roots.get(result, root) != root and self.function.type_of(result):
                    mixed.add(result)
                roots[result] = None if result in mixed or len(each.results) > 1 else root
                distances.update([result] * (each.name in ("shl", "mul")))
        return found


def _derived(each: Instruction, roots: Mapping[str, Variable | None], distances: set[str]) -> Variable | None:
    if each.name not in ("mov", "cvt", "cvta", "add", "sub", "mad", "selp") or each.options[-1][0] == "f":
        return None
    own = [roots.get(source) for source in each.sources]
    match each.name, own:
        case "mov" | "cvt" | "cvta", [root]:
            return root
        case ("add", [root, None] | [None, root]) | ("mad", [None, None, root]):
            return root
        case "sub", [root, None] if each.sources[1] in distances or each.sources[1][0] != "%":
            return root
        case "selp", [root, other, _] if root == other:
            return root
    return None
