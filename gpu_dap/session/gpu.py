"""The `gpu/*` requests: single lanes, and the whole grid."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Literal

from pydantic import Field

from gpu_dap.model import names
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter, exactly
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Frame, Lane, Launch, Place
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.session import Session, router
from gpu_dap.session.threads import by_source_line, describe_lane
from gpu_dap.values import arrays
from gpu_dap.values.across import Reading, read_across
from gpu_dap.values.reader import Reader

MAX_ACROSS = 16_384
MAX_VALUES = 1 << 18
_BATCH = 128

Coordinates = list[int]


class LaneArguments(Arguments):
    thread_id: int


@router.request("gpu/lane")
async def lane(session: Session, arguments: LaneArguments) -> Json:
    thread = session.threads[arguments.thread_id]
    if not isinstance(thread, Lane):
        raise UserError(f"{thread.name} is a host thread, not a lane.")
    return await describe_lane(session, thread)


class FocusArguments(Arguments):
    item: Coordinates | None = Field(None, alias="global", min_length=1, max_length=3)
    group: Coordinates | None = Field(None, min_length=1, max_length=3)
    local: Coordinates | None = Field(None, min_length=1, max_length=3)
    # A lane of the launch that is meant, when several are running.
    thread_id: int | None = None
    # Also move the editor there, by a `stopped` event.
    reveal: bool = False


@router.request("gpu/focus")
async def focus(session: Session, arguments: FocusArguments) -> Json:
    if arguments.item:
        wanted = Filter(item=exactly(vec3(arguments.item)))
    elif arguments.group and arguments.local:
        wanted = Filter(group=exactly(vec3(arguments.group)), local=exactly(vec3(arguments.local)))
    else:
        raise UserError("Give `global`, or both `group` and `local`.")
    near = session.threads[arguments.thread_id] if arguments.thread_id else None
    found = await find_lane(session, wanted, near if isinstance(near, Lane) else None)
    await move_focus(session, Place(found, (await session.halted_target().frames(found))[0].level), arguments.reveal)
    return await describe_lane(session, found)


async def find_lane(session: Session, wanted: Filter, near: Lane | None = None) -> Lane:
    """A running lane that matches, from the launch and then the group in focus if there is a choice."""
    target = session.halted_target()
    near = near or session.place(None).lane
    launches = sorted(await target.launches(), key=lambda launch: not near or launch != near.launch)
    if not launches:
        raise UserError("No kernel is running now. Stop in one first.")
    possible = [launch for launch in launches if not wanted.misses(launch.grid)]
    if not possible:
        raise UserError(f"That is outside the grid of {launches[0].kernel}, which has {launches[0].grid.describe()}.")
    for launch in possible:
        in_group = replace(wanted, group=exactly(near.group)) if near and wanted.group == Filter().group else wanted
        items = filter(None, (choice.first_item(launch.grid) for choice in (in_group, wanted)))
        if running := await target.states([Lane(launch, item) for item in items]):
            return next(iter(running))
    if any(len(span) > 1 for launch in possible for span in wanted.bounds(launch.grid)):
        everyone = (other for crowd in await target.crowds(exact=True) for other in crowd.lanes())
        if found := next((other for other in everyone if wanted.matches(other.launch.grid, other.item)), None):
            return found
    raise UserError(
        "That lane is in the grid, but is not running now: it has ended, or has yet to start. "
        "To reach it, give a breakpoint its filter."
    )


async def move_focus(session: Session, place: Place, reveal: bool) -> None:
    session.focus = place
    if place.lane:
        session.focused_lanes = [
            *(other for other in session.focused_lanes if other != place.lane),
            place.lane,
        ]
    if reveal and session.stop:
        # A stop is the only way in DAP to make an editor select a thread.
        moved = replace(
            session.stop,
            reason="goto",
            thread=place.thread,
            description="In focus",
            breakpoint_ids=[],
        )
        session.defer(lambda: session.announce_stop(moved))
    elif session.editor.supports_invalidated_event:
        session.defer(lambda: session.connection.event("invalidated", {"areas": ["threads"]}))


def _describe_location(session: Session, frame: Frame) -> Json:
    file = frame.file and session.sources.local(frame.file)
    return {
        "file": file,
        "line": session.sources.line_out(frame.line),
        "function": names.function_name(frame.function),
    }


@router.request("gpu/where", cancellable=True)
async def where(session: Session, arguments: Arguments) -> Json:
    target = session.halted_target()
    locations = [
        _describe_location(session, line[0].frame)
        | {
            "count": sum(crowd.count for crowd in line),
            "threadId": session.threads.number(first),
            "lane": first.name,
        }
        for line in by_source_line(await target.crowds(exact=True))
        for first in [min((next(crowd.lanes()) for crowd in line), key=lambda lane: lane.launch.grid.linear(lane.item))]
    ]
    return {
        "locations": sorted(locations, key=lambda location: -location["count"]),
        "resident": sum(location["count"] for location in locations),
        "total": sum(launch.grid.total for launch in await target.launches()),
    }


class GridArguments(Arguments):
    thread_id: int | None = None


@router.request("gpu/grid", cancellable=True)
async def grid(session: Session, arguments: GridArguments) -> Json:
    """For a map: the launch's shape, its running groups, and where each lane of one group stands."""
    target = session.halted_target()
    thread = session.threads[arguments.thread_id] if arguments.thread_id else session.place(None).thread
    lines = by_source_line(await target.crowds(exact=False))
    if not lines:
        raise UserError("No kernel is running now. Stop in one first.")
    own = thread if isinstance(thread, Lane) else next(lines[0][0].lanes())
    neighbours = await target.neighbours(own, "group")
    await target.fetch_stacks(neighbours)
    shape = own.launch.grid
    return {
        "kernel": own.launch.kernel,
        "size": list(shape.size),
        "groupSize": list(shape.group_size),
        "groups": list(shape.groups),
        "offset": list(shape.offset),
        "lastFastest": shape.last_fastest,
        "dimensions": shape.dimensions,
        "running": [
            {"group": list(first.group), "local": list(first.local)} | _describe_location(session, frame)
            for first, frame in await target.running_groups(own.launch)
        ],
        "lanes": [await describe_lane(session, other) for other in neighbours],
    }


class AcrossArguments(Arguments):
    expression: str
    frame_id: int | None = None
    scope: Literal["warp", "group", "grid"] = "warp"


async def readings(session: Session, arguments: AcrossArguments) -> tuple[list[Reading], bool]:
    """The values, and whether they are those of every running lane in the scope."""
    target, place = session.halted_target(), session.place(arguments.frame_id)
    if not place.lane:
        raise UserError("Select a lane first: a host thread has no warp, group or grid.")
    frames = await target.frames(place.lane)
    frame = next((frame for frame in frames if frame.level == place.level), frames[0])
    lanes = await (
        _resident(session, place.lane.launch)
        if arguments.scope == "grid"
        else target.neighbours(place.lane, arguments.scope)
    )
    found: list[Reading] = []
    with session.progress(f"Evaluating {arguments.expression} across lanes") as report:
        for start in range(0, min(len(lanes), MAX_ACROSS), _BATCH):
            found += await read_across(target, lanes[start : start + _BATCH], frame, arguments.expression)
            if not report(len(found) / min(len(lanes), MAX_ACROSS)):
                break
    return found, len(found) == len(lanes)


async def _resident(session: Session, launch: Launch) -> list[Lane]:
    """Group by group, to one past the limit."""
    target = session.halted_target()
    lanes: list[Lane] = []
    for first, _ in await target.running_groups(launch):
        if len(lanes) <= MAX_ACROSS:
            lanes += await target.neighbours(first, "group")
    return lanes


@router.request("gpu/across", cancellable=True)
async def across(session: Session, arguments: AcrossArguments) -> Json:
    found, complete = await readings(session, arguments)
    values = [
        {"global": list(reading.lane.item)} | present(value=reading.value, error=reading.error) for reading in found
    ]
    return {"values": values, "complete": complete}


class ArrayArguments(Arguments):
    expression: str
    frame_id: int | None = None
    count: int | None = Field(None, gt=0)
    # How many of the elements to return as well, in row-major order.
    values: int = Field(0, ge=0, le=MAX_VALUES)
    # A `.npy` file to write.
    save: str | None = None


@router.request("gpu/array", cancellable=True)
async def array(session: Session, arguments: ArrayArguments) -> Json:
    reader = Reader(session.halted_target(), session.place(arguments.frame_id))
    with session.progress(f"Reading {arguments.expression}") as report:

        def go_on(fraction: float) -> None:
            if not report(fraction):
                raise UserError("cancelled")

        data = await arrays.read_array(reader, arguments.expression, arguments.count, go_on)
    body = arrays.statistics(data)
    if arguments.values:
        body["values"] = arrays.json_values(data, arguments.values)
    if arguments.save:
        body["saved"] = arrays.save(data, new_file(session, arguments.save))
    return body


def new_file(session: Session, name: str) -> str:
    """The absolute path of a file to write, which must not be there yet."""
    path = os.path.join(session.live_target().program.cwd, os.path.expanduser(name))
    if os.path.lexists(path):
        raise UserError(f"{path} exists already, and is left as it is. Choose another name.")
    if not os.access(os.path.dirname(path), os.W_OK):
        raise UserError(f"The folder {os.path.dirname(path)} does not exist, or can't be written to.")
    return path


class CoreArguments(Arguments):
    path: str


@router.request("gpu/saveCore")
async def save_core(session: Session, arguments: CoreArguments) -> Json:
    path = new_file(session, arguments.path)
    await session.changeable_target().save_core(path)
    return {"path": path}
