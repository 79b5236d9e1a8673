"""The `gpu/*` requests: single lanes, and the whole grid."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Literal

from pydantic import Field

from gpu_dap.control.program import Program
from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.job.process import Process
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter, exactly
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Lane, Launch, Place
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session import across_job
from gpu_dap.session.session import Session, router
from gpu_dap.session.threads import as_lane, by_source_line, describe_lane
from gpu_dap.session.view import Selection, innermost
from gpu_dap.session.where import describe_location
from gpu_dap.values import arrays
from gpu_dap.values.across import Reading, read_across

MAX_ACROSS = 16_384
MAX_VALUES = 1 << 18
_BATCH = 1024

Coordinates = list[int]


class LaneArguments(Arguments):
    thread_id: int


@router.request("gpu/lane")
async def lane(session: Session, arguments: LaneArguments) -> messages.Lane:
    process, thread = session.thread(arguments.thread_id)
    return await describe_lane(session, process, as_lane(thread))


@router.request("gpu/process")
async def process_of(session: Session, arguments: LaneArguments) -> messages.Process:
    return messages.describe_process(session.thread(arguments.thread_id)[0].identity)


class FocusArguments(Arguments):
    item: Coordinates | None = Field(None, alias="global", min_length=1, max_length=3)
    group: Coordinates | None = Field(None, min_length=1, max_length=3)
    local: Coordinates | None = Field(None, min_length=1, max_length=3)
    # A lane of the launch that is meant, when several are running.
    thread_id: int | None = None
    # Also move the editor there, by a `stopped` event.
    reveal: bool = False


@router.request("gpu/focus")
async def focus(session: Session, arguments: FocusArguments) -> messages.Lane | None:
    if arguments.item:
        wanted = Filter(item=exactly(vec3(arguments.item)))
    elif arguments.group and arguments.local:
        wanted = Filter(group=exactly(vec3(arguments.group)), local=exactly(vec3(arguments.local)))
    elif arguments.thread_id and not (arguments.group or arguments.local):
        process, thread = session.thread(arguments.thread_id)
        described = await describe_lane(session, process, thread) if isinstance(thread, Lane) else None
        move_focus(session, await innermost(process, thread), arguments.reveal)
        return described
    else:
        raise UserError("Give `global`, or both `group` and `local`, or `threadId` alone.")
    process, found = await go_to_lane(session, wanted, _thread_or_focus(session, arguments.thread_id), arguments.reveal)
    return await describe_lane(session, process, found)


async def _frame_or_its_lane(session: Session, frame_id: int | None) -> Selection:
    """A frame of a lane's launch has no variables, so the views stay with the lane."""
    session.stopped()
    if frame_id is not None:
        process, thread, frame = session.view.frames[frame_id]
        if frame.is_past:
            return await innermost(process, thread)
    return session.selection(frame_id)


def _thread_or_focus(session: Session, thread_id: int | None) -> Selection:
    if not thread_id:
        return session.selection(None)
    process, thread = session.thread(thread_id)
    return Selection(process, Place(thread))


async def go_to_lane(
    session: Session, wanted: Filter, near: Selection, reveal: bool, among: list[Process] | None = None
) -> tuple[Process, Lane]:
    """A running lane that matches, from the process, the launch and then the group of `near` if there is a choice."""
    refusals = []
    for process in sorted(among or session.live_job().live, key=lambda process: process is not near.process):
        try:
            found = await _find_lane(process.now, wanted, near.place.lane or session.selection(None).place.lane)
        except UserError as refusal:
            refusals.append(refusal)
        else:
            move_focus(session, await innermost(process, found), reveal)
            return process, found
    raise refusals[0]


async def _find_lane(now: Snapshot, wanted: Filter, near: Lane | None) -> Lane:
    launches = sorted(await now.lanes.launches(), key=lambda launch: not near or launch != near.launch)
    if not launches:
        raise UserError("No kernel is running now. Stop in one first.")
    if not (launches := list(filter(wanted.admits_launch, launches))):
        raise UserError("That launch is not known to be running now. To reach it, give a breakpoint its filter.")
    possible = [launch for launch in launches if not wanted.misses(launch.grid)]
    if not possible:
        raise UserError(f"That is outside the grid of {launches[0].kernel}, which has {launches[0].grid.describe()}.")
    for launch in possible:
        in_group = replace(wanted, group=exactly(near.group)) if near and wanted.group == Filter().group else wanted
        items = filter(None, (choice.first_item(launch.grid) for choice in (in_group, wanted)))
        if running := await now.lanes.states([Lane(launch, item) for item in items]):
            return next(iter(running))
    if any(len(span) > 1 for launch in possible for span in wanted.bounds(launch.grid)):
        everyone = (other for group in await now.lanes.by_place(exact=True) for other in group.lanes())
        if found := next((other for other in everyone if wanted.admits(other)), None):
            return found
    raise UserError(
        "That lane is in the grid, but is not running now: it has ended, or has yet to start. "
        "To reach it, give a breakpoint its filter."
    )


def move_focus(session: Session, selection: Selection, reveal: bool) -> None:
    session.view.focus_on(selection)
    if reveal:
        # A stop is the only way in DAP to make an editor select a thread.
        stop, thread = session.stopped().stop, selection.place.thread
        moved = replace(stop, reason="goto", thread=thread, description="In focus", breakpoint_ids=[])
        session.editor.defer(lambda: session.announce_stop(selection.process, moved))
    else:
        session.editor.invalidate("threads")


class GridArguments(Arguments):
    thread_id: int | None = None


@router.request("gpu/grid", cancellable=True)
async def grid(session: Session, arguments: GridArguments) -> messages.GridBody:
    """For a map: the launch's shape, its running groups, and where each lane of one group stands."""
    process, place = _thread_or_focus(session, arguments.thread_id)
    now = process.now
    lines = by_source_line(await now.lanes.by_place(exact=False))
    if not lines:
        raise UserError("No kernel is running now. Stop in one first.")
    own = place.lane or next(lines[0][0].lanes())
    neighbours = await now.lanes.neighbours(own, "group")
    await now.stacks.fetch(neighbours)
    shape, shown = own.launch.grid, session.stopped()
    fault = shown.stop.fault if shown.process is process else None
    blamed = {lane.group for lane in (fault.suspects if fault else ()) if lane.launch == own.launch}
    body: messages.GridBody = {
        "kernel": own.launch.kernel,
        "size": list(shape.size),
        "groupSize": list(shape.group_size),
        "groups": list(shape.groups),
        "offset": list(shape.offset),
        "lastFastest": shape.last_fastest,
        "dimensions": shape.dimensions,
        "running": [
            {"group": list(first.group), "local": list(first.local), **describe_location(session, frame)}
            for first, frame in await now.lanes.running_groups(own.launch)
        ],
        "lanes": [await describe_lane(session, process, other) for other in neighbours],
        "faultedGroups": [list(group) for group in sorted(blamed)],
    }
    if own.launch.warp_size:
        body["warpSize"] = own.launch.warp_size
    if fault:
        body["fault"] = fault.description
    return body


class AcrossArguments(Arguments):
    expression: str
    frame_id: int | None = None
    scope: Literal["warp", "group", "grid", "job"] = "warp"


async def readings(session: Session, arguments: AcrossArguments) -> tuple[list[Reading], bool]:
    """The values, and whether they are those of every running lane in the scope."""
    process, place = await _frame_or_its_lane(session, arguments.frame_id)
    now, own = process.now, as_lane(place.thread)
    frames = await now.stacks.frames(own)
    frame = next((frame for frame in frames if frame.level == place.level), frames[0])
    lanes = await (
        _resident(now, own.launch)
        if arguments.scope == "grid" or arguments.scope == "job"
        else now.lanes.neighbours(own, arguments.scope)
    )
    found: list[Reading] = []
    with session.progress(f"Evaluating {arguments.expression} across lanes") as report:
        for start in range(0, min(len(lanes), MAX_ACROSS), _BATCH):
            found += await read_across(now, lanes[start : start + _BATCH], frame, arguments.expression)
            if not report(len(found) / min(len(lanes), MAX_ACROSS)):
                break
    return found, len(found) == len(lanes)


async def _resident(now: Snapshot, launch: Launch) -> list[Lane]:
    """Group by group, to one past the limit."""
    lanes: list[Lane] = []
    for first, _ in await now.lanes.running_groups(launch):
        if len(lanes) <= MAX_ACROSS:
            lanes += await now.lanes.neighbours(first, "group")
    return lanes


@router.request("gpu/across", cancellable=True)
async def across(session: Session, arguments: AcrossArguments) -> messages.AcrossBody:
    if arguments.scope == "job":
        each = await across_job.read_in_each(session, arguments.frame_id, arguments.expression)
        return {"values": across_job.describe(each), "complete": True}
    found, complete = await readings(session, arguments)
    values: list[messages.LaneValue] = [
        present(messages.LaneValue({"global": list(each.lane.item), "value": each.value, "error": each.error}))
        for each in found
        if each.lane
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
async def array(session: Session, arguments: ArrayArguments) -> messages.ArrayBody:
    selection = await _frame_or_its_lane(session, arguments.frame_id)
    with session.progress(f"Reading {arguments.expression}") as report:

        def go_on(fraction: float) -> None:
            if not report(fraction):
                raise UserError("cancelled")

        data = await arrays.read_array(selection.reader(), arguments.expression, arguments.count, go_on)
    body = arrays.statistics(data)
    if arguments.values:
        body["values"] = arrays.json_values(data, arguments.values)
    if arguments.save:
        body["saved"] = arrays.save(data, new_file(selection.process.program, arguments.save))
    return body


def new_file(program: Program, name: str) -> str:
    """The absolute path of a file to write, which must not be there yet."""
    path = os.path.join(program.cwd, os.path.expanduser(name))
    if os.path.lexists(path):
        raise UserError(f"{path} exists already, and is left as it is. Choose another name.")
    if not os.access(os.path.dirname(path), os.W_OK):
        raise UserError(f"The folder {os.path.dirname(path)} does not exist, or can't be written to.")
    return path


class ConditionArguments(Arguments):
    condition: str


@router.request("gpu/checkCondition")
async def check_condition(session: Session, arguments: ConditionArguments) -> None:
    """For an editor's input box, which can then refuse a malformed filter. It needs no session."""
    parse_condition(arguments.condition)


class CoreArguments(Arguments):
    path: str


@router.request("gpu/saveCore")
async def save_core(session: Session, arguments: CoreArguments) -> messages.SaveCoreBody:
    session.check_changeable()
    process = session.selection(None).process
    path = new_file(process.program, arguments.path)
    await process.save_core(path)
    return {"path": path}


class TraceArguments(Arguments):
    path: str
    expressions: list[str] = Field(default_factory=list)


@router.request("gpu/saveTrace")
async def save_trace(session: Session, arguments: TraceArguments) -> None:
    session.live_job()
    assert session.run
    session.logs.save_trace(new_file(session.run.program, arguments.path), arguments.expressions)


@router.request("gpu/endTrace")
async def end_trace(session: Session, arguments: Arguments) -> messages.EndTraceBody:
    return session.logs.end_trace()
