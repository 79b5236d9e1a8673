"""The requests that set breakpoints."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from pydantic import Field

from gpu_dap.job.process import Process
from gpu_dap.model.breakpoints import (
    BreakpointRequest,
    Data,
    ExceptionFilters,
    Function,
    Instruction,
    Location,
    SourceLine,
)
from gpu_dap.model.config import CHECK_NAMES
from gpu_dap.model.errors import UserError
from gpu_dap.protocol import messages
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session import checks
from gpu_dap.session.inspection import find_child
from gpu_dap.session.lifecycle import apply_checks
from gpu_dap.session.memory import locate, offset_of
from gpu_dap.session.session import Session, router
from gpu_dap.session.sources import SourceArgument
from gpu_dap.values.evaluation import evaluate_expression

MAX_BREAKPOINTS = 1000


class Conditional(Arguments):
    condition: str | None = None
    hit_condition: str | None = None
    log_message: str | None = None

    def request(self, location: Location, process: Process | None = None) -> BreakpointRequest:
        texts = self.condition or "", self.hit_condition or "", self.log_message or None
        return BreakpointRequest(location, *texts, process=process.number if process else None)


async def _replace(session: Session, group: Hashable, requests: list[BreakpointRequest]) -> messages.BreakpointsBody:
    points = session.breakpoints.replace(group, requests)
    await session.bind_breakpoints()
    return {"breakpoints": [session.breakpoints.describe(point, session.job) for point in points]}


class SourceBreakpoint(Conditional):
    line: int = Field(ge=0, lt=1 << 31)


class SourceArguments(Arguments):
    source: SourceArgument
    breakpoints: list[SourceBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request(
    "setBreakpoints",
    supportsConditionalBreakpoints=True,
    supportsHitConditionalBreakpoints=True,
    supportsLogPoints=True,
)
async def set_breakpoints(session: Session, arguments: SourceArguments) -> messages.BreakpointsBody:
    path = session.sources.path_in(arguments.source)
    requests = [entry.request(SourceLine(path, session.sources.line_in(entry.line))) for entry in arguments.breakpoints]
    # An earlier request may have been on its way when a breakpoint of `initCommands` was announced.
    if session.is_configured:
        session.breakpoints.drop_adopted(path, requests)
    return await _replace(session, (SourceLine, path), requests)


class FunctionBreakpoint(Conditional):
    name: str


class FunctionArguments(Arguments):
    breakpoints: list[FunctionBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request("setFunctionBreakpoints", supportsFunctionBreakpoints=True)
async def set_function_breakpoints(session: Session, arguments: FunctionArguments) -> messages.BreakpointsBody:
    requests = [entry.request(Function(entry.name.strip())) for entry in arguments.breakpoints]
    return await _replace(session, Function, requests)


class InstructionBreakpoint(Conditional):
    instruction_reference: str
    offset: int | None = None


class InstructionArguments(Arguments):
    breakpoints: list[InstructionBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request("setInstructionBreakpoints", supportsInstructionBreakpoints=True)
async def set_instruction_breakpoints(session: Session, arguments: InstructionArguments) -> messages.BreakpointsBody:
    requests = [
        entry.request(Instruction(offset_of(entry.instruction_reference) + (entry.offset or 0)))
        for entry in arguments.breakpoints
    ]
    return await _replace(session, Instruction, requests)


class DataInfoArguments(Arguments):
    name: str
    variables_reference: int = 0
    frame_id: int | None = None
    as_address: bool = False
    bytes: int | None = Field(None, gt=0)


@router.request("dataBreakpointInfo", supportsDataBreakpointBytes=True)
async def data_breakpoint_info(session: Session, arguments: DataInfoArguments) -> messages.DataBreakpointInfoBody:
    try:
        process, data = await _data(session, arguments)
        await process.check_watchable(data)
    except UserError as error:
        return {"dataId": None, "description": str(error)}
    description = f"{data.label} ({data.size} bytes at {data.address.offset:#x})"
    return {
        "dataId": str(session.view.watchable.number((process, data))),
        "description": description,
        "accessTypes": ["write"],
        "canPersist": False,
    }


async def _data(session: Session, arguments: DataInfoArguments) -> tuple[Process, Data]:
    session.check_changeable()
    if arguments.as_address:
        process, given = locate(session, arguments.name)
        return process, Data(arguments.name, "", given, arguments.bytes or 4)
    if arguments.variables_reference:
        selection, variable = await find_child(session, arguments.variables_reference, arguments.name)
    else:
        selection = session.selection(arguments.frame_id)
        variable = await evaluate_expression(selection.reader(), arguments.name)
    reader = selection.reader()
    source = variable.source
    address = await reader.address(source.expression) if source.expression else None
    if not address or variable.text.startswith("<unavailable"):
        raise UserError(f"`{arguments.name}` has no place in memory of its own, so it can't be watched.")
    (size,) = await reader.numbers(f"sizeof({source.expression})")
    kind = await reader.type_of(source.expression) if arguments.bytes in (None, size) else ""
    return selection.process, Data(source.spelling or source.name, kind, address, arguments.bytes or size)


class DataBreakpoint(Conditional):
    data_id: str
    access_type: str | None = None


class DataArguments(Arguments):
    breakpoints: list[DataBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request("setDataBreakpoints", supportsDataBreakpoints=True)
async def set_data_breakpoints(session: Session, arguments: DataArguments) -> messages.BreakpointsBody:
    requests: list[BreakpointRequest] = []
    refusals: dict[int, messages.Breakpoint] = {}
    for index, entry in enumerate(arguments.breakpoints):
        try:
            requests.append(_data_request(session, entry))
        except UserError as error:
            refusals[index] = {"verified": False, "reason": "failed", "message": str(error)}
            session.say(f"A data breakpoint can't be set. {error}", once=True)
    made = iter((await _replace(session, Data, requests))["breakpoints"])
    return {"breakpoints": [refusals.get(index) or next(made) for index in range(len(arguments.breakpoints))]}


def _data_request(session: Session, entry: DataBreakpoint) -> BreakpointRequest:
    if entry.access_type not in (None, "write"):
        raise UserError("A data breakpoint stops when the value changes; reads can't be watched.")
    process, data = session.view.watchable[int(entry.data_id) if entry.data_id.isdecimal() else 0]
    return entry.request(data, process)


class ExceptionArguments(Arguments):
    filters: list[str] = Field(default_factory=list)


@router.request(
    "setExceptionBreakpoints",
    exceptionBreakpointFilters=[
        {"filter": "device", "label": "Device faults", "default": True},
        {"filter": "api", "label": "CUDA API errors", "default": False},
        {"filter": "throw", "label": "C++ exceptions, when thrown", "default": False},
        *checks.FILTERS,
    ],
)
async def set_exception_breakpoints(session: Session, arguments: ExceptionArguments) -> messages.BreakpointsBody:
    names = (field.name for field in dataclasses.fields(ExceptionFilters))
    await session.set_filters(ExceptionFilters(**{name: name in arguments.filters for name in names}))
    session.checks.ticked = arguments.filters
    await apply_checks(session)
    statuses = {str(name): session.checks.describe(name) for name in CHECK_NAMES if name in arguments.filters}
    return {"breakpoints": [statuses.get(name, {"verified": True}) for name in arguments.filters]}
