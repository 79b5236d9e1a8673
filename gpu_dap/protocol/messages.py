"""The bodies of what we send. In DAP's own, None stands for a field that `present` leaves out."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

from gpu_dap.model.processes import Identity

# DAP


class Source(TypedDict, total=False):
    name: str
    path: str
    sourceReference: int
    origin: str
    presentationHint: Literal["deemphasize"]


class Breakpoint(TypedDict):
    id: NotRequired[int]
    verified: bool
    message: NotRequired[str | None]
    reason: NotRequired[Literal["pending", "failed"] | None]
    source: NotRequired[Source | None]
    line: NotRequired[int | None]


class BreakpointsBody(TypedDict):
    breakpoints: list[Breakpoint]


class BreakpointEvent(TypedDict):
    reason: Literal["new", "changed", "removed"]
    breakpoint: Breakpoint


class DataBreakpointInfoBody(TypedDict):
    dataId: str | None
    description: str
    accessTypes: NotRequired[list[Literal["write"]]]
    canPersist: NotRequired[bool]


class ContinueBody(TypedDict):
    allThreadsContinued: bool


class ContinuedEvent(ContinueBody):
    threadId: int


class StoppedEvent(TypedDict):
    reason: str
    description: str
    text: str | None
    threadId: int
    allThreadsStopped: bool
    hitBreakpointIds: list[int] | None


class ProcessEvent(TypedDict):
    name: str
    systemProcessId: int | None
    startMethod: Literal["launch", "attach"]


class Thread(TypedDict):
    id: int
    name: str


class ThreadsBody(TypedDict):
    threads: list[Thread]


class StackFrame(TypedDict):
    id: int
    name: str
    source: NotRequired[Source | None]
    line: int
    column: int
    instructionPointerReference: NotRequired[str | None]
    presentationHint: Literal["subtle", "label"] | None


# The label in a lane's stack, under which are the host's frames.
LAUNCHED_FROM = "launched from"


class StackTraceBody(TypedDict):
    stackFrames: list[StackFrame]
    totalFrames: int


class SourceBody(TypedDict):
    content: str


class Scope(TypedDict):
    name: str
    presentationHint: str | None
    variablesReference: int
    expensive: bool


class ScopesBody(TypedDict):
    scopes: list[Scope]


class Openable(TypedDict):
    """What `variables`, `evaluate`, `setVariable` and `setExpression` have in common."""

    variablesReference: int
    type: NotRequired[str]
    indexedVariables: NotRequired[int]
    namedVariables: NotRequired[int]
    memoryReference: NotRequired[str]


class Variable(Openable):
    name: str
    value: str
    evaluateName: NotRequired[str]


class VariablesBody(TypedDict):
    variables: list[Variable]


class SetValueBody(Openable):
    value: str


class EvaluateBody(Openable):
    result: str


class CompletionItem(TypedDict):
    label: str
    type: str
    start: int
    length: int


class CompletionsBody(TypedDict):
    targets: list[CompletionItem]


class ReadMemoryBody(TypedDict):
    address: str
    data: str
    unreadableBytes: int | None


class WriteMemoryBody(TypedDict):
    bytesWritten: int


class Instruction(TypedDict):
    address: str
    instruction: str
    symbol: str | None
    location: Source | None
    line: int | None
    presentationHint: Literal["invalid"] | None


class DisassembleBody(TypedDict):
    instructions: list[Instruction]


# Our additions. In the `gpu/*` bodies None is sent, as null.

Coordinates = TypedDict("Coordinates", {"kernel": str, "global": list[int], "group": list[int], "local": list[int]})


class Process(TypedDict):
    pid: int | None
    rank: int | None
    host: str


def describe_process(identity: Identity) -> Process:
    return {"pid": identity.pid, "rank": identity.rank, "host": identity.host}


class LoggedLane(Coordinates):
    launch: NotRequired[int | None]


class LoggedValues(TypedDict):
    values: dict[str, str]
    lane: NotRequired[LoggedLane]
    # Among several.
    process: NotRequired[Process]


class LogLine(TypedDict):
    """A logpoint's `output` event."""

    category: Literal["console"]
    output: str
    data: LoggedValues


class FaultLane(Coordinates):
    # Empty, and 0, in code without lines.
    file: str
    line: int


class Allocation(TypedDict):
    size: int
    offset: int


class ExceptionDetails(TypedDict):
    message: str
    typeName: str
    instruction: str | None
    address: str | None
    lanes: list[FaultLane]
    allocation: Allocation | None


class ExceptionInfoBody(TypedDict):
    exceptionId: str
    description: str
    breakMode: Literal["always"]
    details: ExceptionDetails


class FaultSide(TypedDict):
    name: str
    source: Source
    line: int


class FaultBody(TypedDict):
    name: str
    description: str
    sides: list[FaultSide]


class Lane(Coordinates):
    launch: int | None
    process: Process
    threadId: int
    state: str
    file: str | None
    line: int


class CodePlace(TypedDict):
    file: str | None
    line: int
    function: str


class CountedPlace(CodePlace):
    callers: list[CodePlace]
    count: int
    # Whether it counts host threads, not lanes.
    host: bool
    ranks: str
    processes: str
    threadId: int
    lane: str


class WhereBody(TypedDict):
    locations: list[CountedPlace]
    resident: int
    total: int


class StackNode(CodePlace):
    count: int
    host: bool
    processes: str
    # One thread that goes through it, and its frame there.
    threadId: int
    frameId: int | None
    children: list[StackNode]
    # For each process, one thread whose stack ends here.
    threads: list[Thread]


class StacksBody(TypedDict):
    stacks: list[StackNode]


class RunningGroup(CodePlace):
    group: list[int]
    local: list[int]


class GridBody(TypedDict):
    kernel: str
    size: list[int]
    groupSize: list[int]
    groups: list[int]
    offset: list[int]
    lastFastest: bool
    dimensions: int
    running: list[RunningGroup]
    lanes: list[Lane]
    warpSize: NotRequired[int]
    # The sentence of the stop's fault, and this launch's groups that have a lane to blame.
    fault: NotRequired[str]
    faultedGroups: list[list[int]]


class Rank(CodePlace):
    # As its threads' names begin, such as `rank 2`.
    name: str
    threadId: int


class RanksBody(TypedDict):
    ranks: list[Rank]


LaneValue = TypedDict("LaneValue", {"global": list[int], "value": str | None, "error": str | None})


ProcessValue = TypedDict(
    "ProcessValue", {"process": Process, "global": list[int] | None, "value": str | None, "error": str | None}
)


class AcrossBody(TypedDict):
    values: list[LaneValue] | list[ProcessValue]
    complete: bool


class ArrayBody(TypedDict):
    count: int
    min: float | None
    max: float | None
    mean: float | None
    nan: int
    inf: int
    firstNan: int | None
    shape: list[int]
    values: NotRequired[list[float | str]]
    saved: NotRequired[str]


class EndTraceBody(TypedDict):
    path: str
    rows: int


class Trace(TypedDict):
    id: int
    name: str
    # As the editor named its logpoint.
    file: str | None
    line: int
    columns: list[str]
    rows: int
    dropped: int
    # Whether it is of the run before a restart.
    isPast: bool
    # Those of a row's `rank`, `kernel` and `launch` that aren't the same in all.
    keys: list[str]


class TracesBody(TypedDict):
    traces: list[Trace]


TraceRow = TypedDict(
    "TraceRow",
    {
        "id": int,
        "rank": int | None,
        "kernel": str | None,
        "launch": int | None,
        "global": list[int] | None,
        "filter": str,
        "values": list[str],
    },
)


class TraceRowsBody(TypedDict):
    rows: list[TraceRow]
    matches: int
    total: int


Fold = Literal["mean", "min", "max"]


class PlotAxis(TypedDict):
    # Which of the global id's coordinates it is, the ids that it spans, and how many of them a cell has.
    axis: int
    first: int
    last: int
    step: int


class TracePlotBody(TypedDict):
    axes: list[PlotAxis]
    values: list[float | str | None]
    min: float | None
    max: float | None
    # In any one cell.
    mostRows: int


class TraceBreakpointBody(TypedDict):
    condition: str
    hitCondition: str


class SaveCoreBody(TypedDict):
    path: str


class AttachableProcess(TypedDict):
    processId: int
    command: str
    runtime: str | None


class ProcessesBody(TypedDict):
    processes: list[AttachableProcess]
