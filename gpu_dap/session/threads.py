"""Which lanes the editor is shown as threads, and how a lane is described."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Crowd, Lane, LaneState
from gpu_dap.protocol.framing import Json
from gpu_dap.targets.base import Scope, Target

if TYPE_CHECKING:
    from gpu_dap.session.session import Session


_NEARNESS: tuple[Scope, ...] = ("warp", "group")


def coordinates(lane: Lane) -> Json:
    return {
        "kernel": lane.launch.kernel,
        "global": list(lane.item),
        "group": list(lane.group),
        "local": list(lane.local),
    }


async def describe_lane(session: Session, lane: Lane) -> Json:
    target = session.halted_target()
    state = (await _states(session, target, [lane])).get(lane)
    if not state:
        raise UserError(f"{lane.name} is not running now.")
    frame = (await target.frames(lane))[0]
    return coordinates(lane) | {
        "threadId": session.threads.number(lane),
        "state": state.value,
        "file": frame.file and session.sources.local(frame.file),
        "line": session.sources.line_out(frame.line),
    }


async def _states(session: Session, target: Target, lanes: list[Lane]) -> dict[Lane, LaneState]:
    states = await target.states(lanes)
    suspects = session.stop.fault.suspects if session.stop and session.stop.fault else ()
    return states | {lane: LaneState.FAULTED for lane in suspects if lane in states}


def by_source_line(crowds: Iterable[Crowd]) -> list[list[Crowd]]:
    lines: dict[object, list[Crowd]] = {}
    for crowd in crowds:
        lines.setdefault((crowd.frame.file, crowd.frame.line, crowd.frame.function), []).append(crowd)
    return list(lines.values())


async def list_threads(session: Session, target: Target) -> list[Json]:
    assert session.stop
    limit, stopped = session.config.max_lanes, session.stop.thread
    first = [stopped] if isinstance(stopped, Lane) else []
    crowds = await target.crowds(exact=False)
    here = [(frame.file, frame.line) for frame in (await target.frames(stopped))[:1] if first]
    elsewhere = [
        next(line[0].lanes()) for line in by_source_line(crowds) if (line[0].frame.file, line[0].frame.line) not in here
    ]
    session.focused_lanes = list(await target.states(session.focused_lanes[-limit:]))
    # A lane that the user asked for is listed even when the other locations would fill the list.
    focused = [lane for lane in reversed(session.focused_lanes) if lane not in first]
    anchor = (first or elsewhere)[:1]
    near = [other for lane in anchor for scope in _NEARNESS for other in await target.neighbours(lane, scope)]
    others = [launch for launch in await target.launches() if launch not in (lane.launch for lane in anchor)]
    launches = [lane for launch in others for lane, _ in (await target.running_groups(launch))[:1]]
    ranked = itertools.chain(
        first,
        elsewhere[: max(0, limit - len(first) - len(focused))],
        focused,
        session.stop.companions,
        launches,
        near,
    )
    lanes = list(dict.fromkeys(ranked))[:limit]
    states = await _states(session, target, lanes)
    names = {
        lane: lane.name + ("" if states[lane] is LaneState.ACTIVE else f" [{states[lane]}]")
        for lane in lanes
        if lane in states
    }
    return [
        *({"id": session.threads.number(lane), "name": name} for lane, name in names.items()),
        *({"id": session.threads.number(thread), "name": thread.name} for thread in await target.host_threads()),
    ]
