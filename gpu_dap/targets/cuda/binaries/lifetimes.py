"""Which variable a name means at an instruction, and which places truly hold its value there. No I/O.

nvcc's list of a variable's places follows the addresses and not the jumps. It also takes any register that the variable
is copied to before two paths meet, such as the result of a `?:`, for its new place. So the list is used only to learn
the assignments, which are then followed along every path.
"""

from __future__ import annotations

import bisect
import functools
import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gpu_dap.targets.cuda.binaries.cubin import Address
from gpu_dap.targets.cuda.binaries.dwarf import Entry, Information
from gpu_dap.targets.cuda.binaries.flow import Flow
from gpu_dap.targets.cuda.binaries.locations import DEPOT, AtInput, InRegister, Storage, places_of, register_of
from gpu_dap.targets.cuda.binaries.ptx import Function, Unit

# None while no path has set the variable.
Holders = frozenset[Storage | None] | None


class Visible(NamedTuple):
    variable: Entry
    # Its block has begun, but before its declaration its name still means another's.
    is_declared: bool


def visible(unit: Unit, address: Address, depth: int = -1) -> Iterator[Visible]:
    """A frame's variables, innermost first. `depth` counts inlined calls from the function, and goes round."""
    information = unit.information
    scopes = information.scopes(address)
    if not (starts := [at for at, scope in enumerate(scopes) if scope.tag != "lexical_block"]):
        return
    start, stop = [*starts, len(scopes)][depth % len(starts) :][:2]
    if stop < len(scopes):
        file, line = (scopes[stop].attributes.get(name, 0) for name in ("call_file", "call_line"))
    else:
        file, line = (unit.source_lines.at(address) or (0, 0))[:2]
    # A Python variable belongs to its whole function.
    is_ordered = file and line and not unit.source_lines.files[file - 1].endswith(".py")
    for scope in reversed(scopes[start:stop]):
        for child in scope.children:
            if child.tag in ("variable", "formal_parameter"):
                is_here = is_ordered and child.tag == "variable" and information.get(child, "decl_file") == file
                yield Visible(child, not is_here or (information.get(child, "decl_line") or 0) <= line)


class _Event(NamedTuple):
    """Has happened once the line `before` is reached."""

    before: int
    kind: int
    place: Storage | None = None
    # The other place of the variable's that it is a copy of.
    source: Storage | None = None


# In the order in which they happen between two lines.
_WRITTEN, _ASSIGNED, _ENDED, _ASSIGNED_LATE = range(4)


class Lifetime:
    """Of one variable of a function."""

    def __init__(self, unit: Unit, function: str, variable: Entry) -> None:
        self._unit, self._function, self._variable = unit, function, variable
        self._listed = places_of(unit, variable)
        self._places = list(dict.fromkeys(place for _, place in self._listed))

    @property
    def is_static(self) -> bool:
        """Whether it has one place, which has its value from the start."""
        if not self._listed or self._listed[0][0]:
            return False
        place = self._places[0]
        return not (register_of(place) or (isinstance(place, AtInput) and place.input == DEPOT))

    def listed_at(self, address: Address) -> list[Storage | None]:
        """The place that a debugger reads, if there is one."""
        return [place for span, place in self._listed if not span or span.holds(address)][:1]

    def holders(self, address: Address) -> list[Storage | None] | None:
        """The listed one comes first. None if the variable has yet to be set."""
        listed = self.listed_at(address)
        if self.is_static or not (flow := _flow(self._unit, self._function)) or not self._states:
            return listed
        lines, states = self._states
        if (found := states[bisect.bisect_right(lines, flow.line_of(address)) - 1]) is None:
            return listed if self._variable.tag == "formal_parameter" else None
        if not listed and not self._was_displaced(flow, address):
            return []
        return [place for place in dict.fromkeys([*listed, *self._places]) if place in found]

    def _was_displaced(self, flow: Flow, address: Address) -> bool:
        """Whether a gap in the list is there because another path took the register. Any other may hide assignments."""
        begun = [(span, place) for span, place in self._listed if span and span.start.offset <= address.offset]
        return any(
            span.end.offset and len(flow.writes.get(register_of(place) or "", ())) > 1 for span, place in begun[-1:]
        )

    def storage_at(self, address: Address) -> Storage | None:
        """A place that has its value, and can be read."""
        return next((place for place in self.holders(address) or () if self.is_live(place, address)), None)

    def is_live(self, place: Storage | None, address: Address) -> bool:
        register = register_of(place)
        return not register or bool(self._unit.module.homes(register, address))

    def is_torn(self, place: Storage | None, address: Address) -> bool:
        """Whether ptxas keeps only one word of a wide register. cuda-gdb takes the other for 0; a guard keeps both."""
        register, function = register_of(place), _function(self._unit, self._function)
        if not register or not function or not (function.type_of(register) or "").endswith("64"):
            return False
        return len({home.word for home in self._unit.module.homes(register, address)}) == 1

    def is_needed(self, address: Address) -> bool:
        """Whether the code may yet read the value that it has there."""
        flow, registers = _flow(self._unit, self._function), map(register_of, self.holders(address) or ())
        return not flow or any(not each or flow.is_needed(each, flow.line_of(address)) for each in registers)

    @functools.cached_property
    def assigned_at(self) -> list[Address]:
        """For a variable in registers."""
        flow = _flow(self._unit, self._function)
        if not flow or not all(isinstance(place, InRegister) for place in self._places):
            return []
        lines = (event.before - 1 for event in self._assignments(flow) or () if event.kind != _WRITTEN)
        return list(filter(None, map(flow.address_of, lines)))

    @functools.cached_property
    def _states(self) -> tuple[list[int], list[Holders]] | None:
        """The lines at which they change, and what to. None if nothing tells of its assignments."""
        flow = _flow(self._unit, self._function)
        if not flow or (events := self._assignments(flow)) is None:
            return None
        # One that is declared in a loop is a new one in each round.
        if (scope := self._variable.parent) and {"low_pc", "ranges"} & scope.attributes.keys():
            holds = functools.partial(self._unit.information.holds, scope)
            outer = (ends for ends in flow.loops if not all(map(holds, filter(None, map(flow.address_of, ends)))))
            events += [_Event(head + 1, _ENDED) for head, _ in outer]
        events.sort(key=lambda event: event[:2])
        # The line that each belongs to, and so its block.
        owners = [event.before - (event.kind != _ASSIGNED_LATE) for event in events]
        first = next(iter(flow.blocks))
        # A parameter has a value from the start, though that may be in none of its places.
        is_given = self._variable.tag == "formal_parameter" and self._listed[0][0]
        entering: dict[int, Holders] = {first: frozenset() if is_given else None}
        states: dict[int, Holders] = {}
        pending = [first]
        while pending:
            lines, following = flow.blocks[heapq.heappop(pending)]
            state = states[lines.start] = entering[lines.start]
            for event in events[bisect.bisect_left(owners, lines.start) : bisect.bisect_left(owners, lines.stop)]:
                state = _after(event, state)
                if event.before in lines:
                    states[event.before] = state
            for start in following:
                old = entering.get(start)
                new = state if old is None else old if state is None else old & state
                if start not in entering or new != old:
                    entering[start] = new
                    if start not in pending:
                        heapq.heappush(pending, start)
        return sorted(states), [states[at] for at in sorted(states)]

    def _assignments(self, flow: Flow) -> list[_Event] | None:
        match self._places:
            case []:
                return None
            case [AtInput(base, offset) as stored] if base == DEPOT:
                size = _data_size(self._unit.information, self._variable)
                changes = (lines for start, lines in flow.frame_changes.items() if 0 <= start - offset < size)
                return [_Event(at + 1, _ASSIGNED, stored) for lines in changes for at in lines] if size else None
        writes = {place: flow.writes.get(register_of(place) or "", []) for place in self._places}
        if not self._listed[0][0]:
            return [_Event(at + 1, _ASSIGNED, place) for place, lines in writes.items() for at in lines] or None
        events = {
            (at, place): _Event(at + 1, _WRITTEN, place, self._copied(flow, at, place))
            for place, lines in writes.items()
            for at in lines
        }
        late: list[_Event] = []
        for span, place in self._listed:
            assert span
            before, own = flow.lines_before(span.start), writes[place]
            if len(own) > 1:
                # It is one in which paths meet, and to copy the variable there assigns nothing.
                assigning = [at for at in own if at in before and not events[at, place].source]
            elif own and not (span.start.offset and place in _common(self._unit, self._function)):
                # An assignment has a register to itself, whose entry may begin too early or too late.
                assigning = own
            else:
                assigning = []
                late.append(_Event(before.stop, _ASSIGNED_LATE, place))
            events |= {(at, place): events[at, place]._replace(kind=_ASSIGNED) for at in assigning}
        return [*events.values(), *late]

    def _copied(self, flow: Flow, at: int, place: Storage | None) -> Storage | None:
        source = flow.copied_at(at)
        found = place._replace(input=source) if source and isinstance(place, InRegister | AtInput) else None
        return found if found in self._places else None


def _data_size(information: Information, variable: Entry) -> int:
    """0 for a class without members, which nothing ever sets."""
    kind = information.type_of(variable)
    if kind and kind.tag in ("structure_type", "class_type") and all(each.tag != "member" for each in kind.children):
        return 0
    return information.size_of(kind)


def _after(event: _Event, state: Holders) -> Holders:
    if event.kind == _ENDED:
        return None
    if state and event.source and event.source in state:
        return state | {event.place}
    if state and event.kind == _ASSIGNED_LATE and event.place in state:
        return state
    if event.kind == _WRITTEN:
        return state and state - {event.place}
    return frozenset({event.place, event.source or event.place})


@functools.lru_cache(maxsize=16)
def _function(unit: Unit, name: str) -> Function | None:
    return next((function for function in unit.functions if function.name == name), None)


@functools.lru_cache(maxsize=16)
def _flow(unit: Unit, name: str) -> Flow | None:
    found = _function(unit, name)
    return Flow(unit, found) if found else None


@functools.lru_cache(maxsize=16)
def _common(unit: Unit, function: str) -> set[Storage | None]:
    """The places that are listed for more than one variable."""
    variables = unit.information.variables(unit.information.functions[function])
    counts = Counter(place for variable in variables for place in {place for _, place in places_of(unit, variable)})
    return {place for place, count in counts.items() if count > 1}


lifetime = functools.lru_cache(maxsize=1024)(Lifetime)
