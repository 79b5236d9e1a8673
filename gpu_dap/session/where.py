"""`gpu/where`: where the running lanes stand, and in a job its host threads too, merged over the processes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpu_dap.job.process import Process
from gpu_dap.job.together import for_each
from gpu_dap.model import names
from gpu_dap.model.lanes import Frame, Thread, chain_of
from gpu_dap.model.processes import folded, who
from gpu_dap.protocol import messages
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.session import Session, router
from gpu_dap.session.threads import by_source_line
from gpu_dap.targets.simd.waves import on_device


class Standing(NamedTuple):
    # The innermost first.
    frames: Sequence[Frame]
    number: int
    example: Thread


@dataclass
class _Merged:
    first: Standing
    processes: list[Process] = field(default_factory=list)
    count: int = 0


def describe_location(session: Session, frame: Frame) -> messages.CodePlace:
    return {
        "file": frame.file and session.sources.local(frame.file),
        "line": session.sources.line_out(frame.line),
        "function": names.function_name(frame.function),
    }


def is_programs_own(session: Session, frame: Frame) -> bool:
    """Many libraries have lines too, of files that only their builders had."""
    file = frame.file or ""
    is_named = bool(frame.line) and os.path.isabs(file) and not file.startswith("/usr/") and not frame.is_in_package
    return is_named and os.path.exists(session.sources.local(file))


def _in_brief(session: Session, stack: Sequence[Frame]) -> list[Frame]:
    """The program's own frames, under the function that it called last. What lies deeper keeps changing."""
    own = [index for index, frame in enumerate(stack) if is_programs_own(session, frame)]
    inside = stack[: own[0]] if own else [frame for frame in stack if re.match("P?MPI_", frame.function)] or stack[:1]
    called = [frame for frame in inside if frame.function != "??"] or inside
    return [*map(_by_its_name, called[-1:]), *(stack[index] for index in own)]


def _by_its_name(frame: Frame) -> Frame:
    name = re.sub(r"^P(?=MPI_)|^_+(?:GI_+)?|@.*", "", frame.function)
    return Frame(frame.level, (frame.library_name or "unknown code") if name == "??" else name)


async def _survey(session: Session, process: Process, with_hosts: bool) -> tuple[int, list[Standing]]:
    now, found = process.now, []
    for line in by_source_line(await now.lanes.by_place(exact=True)):
        first = min((next(group.lanes()) for group in line), key=lambda lane: lane.launch.grid.linear(lane.item))
        found.append(Standing([line[0].frame, *line[0].callers], sum(group.count for group in line), first))
    found += [Standing([frame], len(threads), threads[0]) for frame, threads in await now.without_ids()]
    hosts = [each for each in await now.lanes.host_threads() if not on_device(each)] if with_hosts else []
    await now.stacks.fetch(hosts)
    in_kernels = {(frame.file, frame.line) for each in found for frame in each.frames}
    for thread in hosts:
        frames = _in_brief(session, await process.stacks.frames(thread))
        is_worker = any(frame.line and (frame.file, frame.line) in in_kernels for frame in frames)
        if frames and not is_worker and (thread == hosts[0] or frames[-1].line):
            found.append(Standing(frames, 1, thread))
    return sum(launch.grid.total for launch in await now.lanes.launches()), found


async def survey_all(session: Session, with_hosts: bool) -> dict[Process, tuple[int, list[Standing]]]:
    """For each process, in their order: how many lanes its launches have, and where its threads stand."""
    session.stopped()
    live = sorted(session.live_job().live, key=lambda process: process.identity.order)
    return await for_each(live, lambda process: _survey(session, process, with_hosts))


def _is_job(session: Session) -> bool:
    job = session.live_job()
    return any(job.processes.origin(process).prefix for process in job.live)


@router.request("gpu/where", cancellable=True)
async def where(session: Session, arguments: Arguments) -> messages.WhereBody:
    is_job = _is_job(session)
    surveys = await survey_all(session, is_job)
    merged: dict[object, _Merged] = {}
    for process, (_, standings) in surveys.items():
        for standing in standings:
            key = on_device(standing.example), chain_of(standing.frames)
            place = merged.setdefault(key, _Merged(standing))
            place.processes.append(process)
            place.count += standing.number
    locations = [_describe(session, place, is_job) for place in merged.values()]
    return {
        "locations": sorted(locations, key=lambda location: (location["host"], -location["count"])),
        "resident": sum(location["count"] for location in locations if not location["host"]),
        "total": sum(total for total, _ in surveys.values()),
    }


@router.request("gpu/ranks", cancellable=True)
async def ranks(session: Session, arguments: Arguments) -> messages.RanksBody:
    """For a map: where each process of a job stands, by most of its lanes or else by its host code."""
    shown, job = session.stopped(), session.live_job()
    found: list[messages.Rank] = []
    for process, (_, standings) in (await survey_all(session, with_hosts=True) if _is_job(session) else {}).items():
        if not standings:
            continue
        frames, _, example = max(standings, key=lambda each: (on_device(each.example), each.number))
        if process is shown.process:
            example = shown.stop.thread
            frames = await process.stacks.frames(example) or frames
        found.append(
            {
                **describe_location(
                    session, next((each for each in frames if is_programs_own(session, each)), frames[0])
                ),
                "name": job.processes.origin(process).prefix.strip(),
                "threadId": session.view.threads.number((process, example)),
            }
        )
    return {"ranks": found}


def _describe(session: Session, place: _Merged, is_job: bool) -> messages.CountedPlace:
    (frame, *callers), _, example = place.first
    process, identities = place.processes[0], [process.identity for process in place.processes]
    return {
        **describe_location(session, frame),
        "callers": [describe_location(session, caller) for caller in callers],
        "count": place.count,
        "host": not on_device(example),
        "ranks": folded(each.rank for each in identities if each.rank is not None),
        "processes": who(identities) if is_job else "",
        "threadId": session.view.threads.number((process, example)),
        "lane": session.name_of(process, example),
    }
