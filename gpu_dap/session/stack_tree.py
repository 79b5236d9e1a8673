"""`gpu/stacks`: the stacks of every process, merged into one tree from their outermost frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpu_dap.job.process import Process
from gpu_dap.model.lanes import Frame, chain_of
from gpu_dap.model.processes import who
from gpu_dap.protocol import messages
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.session import Session, router
from gpu_dap.session.where import Standing, describe_location, survey_all
from gpu_dap.targets.simd.waves import on_device

# A runaway recursion would nest the answer deeper than JSON's readers go.
_MAX_DEPTH = 64


@dataclass
class _Node:
    frame: Frame
    # The first stack that goes through it, and its index there.
    example: tuple[Process, Standing, int]
    processes: dict[Process, None] = field(default_factory=dict)
    count: int = 0
    children: dict[object, _Node] = field(default_factory=dict)
    # The stacks that end here.
    ends: dict[Process, Standing] = field(default_factory=dict)


def _outermost_first(frames: Sequence[Frame]) -> list[int]:
    indices = list(reversed(range(len(frames))))
    return indices if len(indices) <= _MAX_DEPTH else indices[: _MAX_DEPTH // 2] + indices[-_MAX_DEPTH // 2 :]


@router.request("gpu/stacks", cancellable=True)
async def stacks(session: Session, arguments: Arguments) -> messages.StacksBody:
    roots: dict[object, _Node] = {}
    for process, (_, standings) in (await survey_all(session, with_hosts=True)).items():
        for standing in standings:
            level = roots
            for index in _outermost_first(standing.frames):
                frame = standing.frames[index]
                key = on_device(standing.example), chain_of([frame])
                node = level.setdefault(key, _Node(frame, (process, standing, index)))
                node.processes[process] = None
                node.count += standing.number
                level = node.children
            node.ends.setdefault(process, standing)
    return {"stacks": await _describe_all(session, roots)}


async def _describe_all(session: Session, level: dict[object, _Node]) -> list[messages.StackNode]:
    nodes = [await _describe(session, node) for node in level.values()]
    return sorted(nodes, key=lambda node: (node["host"], -node["count"]))


async def _describe(session: Session, node: _Node) -> messages.StackNode:
    (process, standing, index), number = node.example, session.view.threads.number
    job = session.live_job()
    return {
        **describe_location(session, node.frame),
        "count": node.count,
        "host": not on_device(standing.example),
        "processes": who(each.identity for each in node.processes) if job.processes.origin(process).prefix else "",
        "threadId": number((process, standing.example)),
        "frameId": await _frame_id(session, process, standing, index),
        "children": await _describe_all(session, node.children),
        "threads": [
            {"id": number((each, end.example)), "name": session.name_of(each, end.example)}
            for each, end in node.ends.items()
        ],
    }


async def _frame_id(session: Session, process: Process, standing: Standing, index: int) -> int | None:
    """None for a library's function, which stands for all the frames under it."""
    wanted = chain_of(standing.frames[index : index + 1])
    same = [frame for frame in await process.stacks.frames(standing.example) if chain_of([frame]) == wanted]
    # A recursive function is there many times.
    turn = sum(chain_of([frame]) == wanted for frame in standing.frames[:index])
    if turn >= len(same) or not same[turn].line:
        return None
    return session.view.frames.number((process, standing.example, same[turn]))


def outline(session: Session, nodes: Sequence[messages.StackNode], depth: int = 0) -> Iterator[str]:
    for node in nodes:
        file = node["file"] and node["file"].rpartition("/")[2]
        place = f" at {file}:{session.sources.line_in(node['line'])}" if file else ""
        lanes = "" if node["host"] else f"{node['count']:,} lane{'s' * (node['count'] > 1)}"
        among = ", ".join(filter(None, [node["processes"], lanes]))
        yield f"{'  ' * depth}{node['function']}{place}" + f": {among}" * bool(among)
        yield from outline(session, node["children"], depth + 1)
