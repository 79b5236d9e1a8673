"""A halted process, as it can be looked at. All that is true of one halt lives in its snapshot, and ends with it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from gpu_dap.control.program import Program
from gpu_dap.control.sources import Unit
from gpu_dap.expressions import lowering
from gpu_dap.expressions.scalars import scalar_named
from gpu_dap.expressions.tree import Node
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import Record
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Lane, LaneGroup, LaneState, Launch, Place, Scope, Thread
from gpu_dap.model.memory import MemoryAddress

# Of a stack, as many as are read at once.
MAX_FRAMES = 1000


class Places(Protocol):
    """Runs commands at a place and nowhere else, whatever the debugger had selected."""

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        """For commands that only read. Error results are returned."""

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]: ...

    async def act(self, place: Place, command: str) -> Record:
        """For a command that changes or runs the program. It isn't sent unless the place exists."""

    async def select(self, place: Place) -> None:
        """Leave the place selected, for a command that the user has typed."""


class Stacks(Protocol):
    """The frames of host threads and lanes."""

    async def stack(self, thread: Thread) -> list[Frame]:
        """The debugger's innermost `MAX_FRAMES`. Empty for a thread that isn't running."""

    async def fetch(self, threads: Sequence[Thread]) -> None:
        """Many stacks in one batch, for `stack` to give out."""

    async def frames(self, thread: Thread) -> list[Frame]:
        """The frames of `stack` as they are shown: the runtime's are folded away, and the lines are true."""

    async def depth(self, thread: Thread) -> int: ...

    async def between(self, thread: Thread, levels: range) -> list[Frame]:
        """For the frames beyond `stack`."""

    def is_users(self, frame: Frame) -> bool: ...

    def is_runtime(self, frame: Frame) -> bool: ...


class Lanes(Protocol):
    """Who is running. The work is bounded by the number of warps or groups, never of lanes."""

    async def host_threads(self) -> list[HostThread]: ...

    async def launches(self) -> list[Launch]: ...

    async def by_place(self, exact: bool) -> list[LaneGroup]:
        """The running lanes, by where they stand. Unless `exact`, some may be left out to bound the work."""

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        """The running lanes of the lane's warp or group, itself among them."""

    async def running_groups(self, launch: Launch) -> list[tuple[Lane, Frame]]:
        """The first running lane of each running group, and where it stands."""

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        """The state of each lane that is running now; the others are left out."""

    async def selected(self, before: Place) -> Place:
        """Where a typed command, run at `before`, has left the debugger's selection."""


class Memory(Protocol):
    """The bytes of the host and the device, in every address space."""

    # Whether kernels work on the host's own copy of a buffer.
    is_shared_with_host: bool

    async def read(self, address: MemoryAddress, count: int) -> bytes:
        """As many of the bytes as can be read, from the first."""

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        """All of the bytes, or an error. It is the faster for many."""

    async def write(self, address: MemoryAddress, data: bytes) -> None: ...

    def address_of(self, place: Place, pointer: str, pointer_type: str, expression: str) -> MemoryAddress:
        """The address in a pointer's value, as the debugger prints it for that expression."""

    async def reachable(self, place: Place, pointer: str, pointer_type: str = "") -> str:
        """An expression for the same pointer, through which the debugger reads the true bytes."""

    async def place_for_code(self, focus: Place, address: int) -> Place:
        """A place at which the debugger decodes the instructions at `address` as what they are."""


class Variables(Protocol):
    """Where the debugger's account of a lane's variables needs mending."""

    # Whether an expression needs no rewriting for each lane, so that many lanes can be asked at once.
    are_alike_in_lanes: bool

    def with_builtins(self, place: Place, expression: Node) -> Node:
        """Replace the language's built-ins that this debugger lacks."""

    async def unavailable(self, place: Place) -> dict[str, str]:
        """The variables for which the debugger would show a value that isn't theirs, and why."""

    async def detours(self, place: Place, names: Collection[str]) -> dict[str, str]:
        """For the names by which the debugger can't read an object: an operand by which it can."""

    def note_set(self, place: Place, name: str) -> None:
        """The user has given a variable a value."""

    def is_hidden(self, name: str) -> bool: ...

    def plain_type(self, type_name: str) -> str:
        """Without the debugger's own qualifiers."""

    def plain_value(self, text: str) -> str:
        """With its enumerators as the source has them."""


@dataclass
class Snapshot:
    program: Program
    places: Places
    stacks: Stacks
    lanes: Lanes
    memory: Memory
    variables: Variables

    async def undo(self) -> None:
        """Put back whatever was changed in the program in order to look at it."""

    async def in_step(self, lanes: Sequence[Lane]) -> dict[Lane, Lane]:
        """For some of the lanes, another of them that runs in step with it, and so has the same frames."""
        return {}

    async def without_ids(self) -> list[tuple[Frame, list[Thread]]]:
        """The lanes that `lanes` leaves out because their work-items are unknown, by where they stand."""
        return []

    async def has_lost_lanes(self) -> bool:
        """Whether some lane stands in code that hides it from the debugger."""
        return False

    async def running_on(self, thread: HostThread) -> Thread:
        """The lane that a host thread is running, or else itself."""
        return thread

    async def unit_at(self, frame: Frame) -> Unit | None:
        """For code that the program has had compiled as it runs."""
        return None

    async def maths_function(self, place: Place, name: str) -> int | None:
        """The address of that function of the C library's, if the debugger can call it there."""
        return None

    async def frame_at(self, place: Place) -> Frame:
        stack = await self.stacks.stack(place.thread)
        return next((frame for frame in stack if frame.level >= place.level), Frame(0, ""))

    async def meant(self, place: Place, expression: Node) -> Node:
        """With the macros and the built-in functions that the place has."""
        frame = await self.frame_at(place)
        return self.program.sources.meant(expression, place.dialect, frame, await self.unit_at(frame))

    async def lowered(self, place: Place, expression: Node) -> str:
        """The debugger's text for an expression at the place, with the types that it needs looked up."""
        values = lowering.values_to_type(expression, place.dialect)
        results = await self.places.at(place, [console(f"ptype {value}") for value in values]) if values else []
        found = (scalar_named(self.variables.plain_type(result.console.removeprefix("type = "))) for result in results)
        types = {value: scalar for value, scalar in zip(values, found, strict=True) if scalar}
        return lowering.for_debugger(expression, place.dialect, types)

    async def likeliest(self, wanted: Thread, fallback: Thread) -> Thread:
        """A running lane is more likely what the user came for than a host thread that waits for it."""
        if isinstance(wanted, Lane) and await self.lanes.states([wanted]):
            return wanted
        groups = await self.lanes.by_place(exact=False)
        return next(groups[0].lanes()) if groups else fallback


S_co = TypeVar("S_co", bound=Snapshot, covariant=True)


class Snapshots(Generic[S_co]):
    """Holds the snapshot of the present halt, for the parts that outlive it."""

    def __init__(self, make: Callable[[], S_co]) -> None:
        self._make = make
        self._now: S_co | None = None

    @property
    def now(self) -> S_co:
        self._now = self._now or self._make()
        return self._now

    async def end(self) -> None:
        ending, self._now = self._now, None
        if ending:
            await ending.undo()
