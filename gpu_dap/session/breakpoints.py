"""The requests that set breakpoints."""

from __future__ import annotations

from pydantic import Field

from gpu_dap.model.breakpoints import Data, Function, Instruction, Location, SourceLine
from gpu_dap.model.errors import UserError
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.breakpoint_table import Wish
from gpu_dap.session.inspection import find_child
from gpu_dap.session.memory import parse_reference
from gpu_dap.session.runner import API_ERRORS, DEVICE_FAULTS, PRECISE_FAULTS
from gpu_dap.session.session import Session, router
from gpu_dap.session.sources import SourceArgument
from gpu_dap.values.evaluation import evaluate_expression
from gpu_dap.values.reader import Reader

MAX_BREAKPOINTS = 1000


class Conditional(Arguments):
    condition: str | None = None
    hit_condition: str | None = None
    log_message: str | None = None

    def wish(self, location: Location) -> Wish:
        return Wish(location, self.condition or "", self.hit_condition or "", self.log_message or None)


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
async def set_breakpoints(session: Session, arguments: SourceArguments) -> Json:
    path = session.sources.path_in(arguments.source)
    wishes = [entry.wish(SourceLine(path, session.sources.line_in(entry.line))) for entry in arguments.breakpoints]
    return {"breakpoints": await session.breakpoints.replace((SourceLine, path), wishes)}


class FunctionBreakpoint(Conditional):
    name: str


class FunctionArguments(Arguments):
    breakpoints: list[FunctionBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request("setFunctionBreakpoints", supportsFunctionBreakpoints=True)
async def set_function_breakpoints(session: Session, arguments: FunctionArguments) -> Json:
    wishes = [entry.wish(Function(entry.name.strip())) for entry in arguments.breakpoints]
    return {"breakpoints": await session.breakpoints.replace(Function, wishes)}


class InstructionBreakpoint(Conditional):
    instruction_reference: str
    offset: int | None = None


class InstructionArguments(Arguments):
    breakpoints: list[InstructionBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request("setInstructionBreakpoints", supportsInstructionBreakpoints=True)
async def set_instruction_breakpoints(session: Session, arguments: InstructionArguments) -> Json:
    wishes = [
        entry.wish(Instruction(parse_reference(session, entry.instruction_reference).offset + (entry.offset or 0)))
        for entry in arguments.breakpoints
    ]
    return {"breakpoints": await session.breakpoints.replace(Instruction, wishes)}


class DataInfoArguments(Arguments):
    name: str
    variables_reference: int = 0
    frame_id: int | None = None
    as_address: bool = False
    bytes: int | None = Field(None, gt=0)


@router.request("dataBreakpointInfo", supportsDataBreakpointBytes=True)
async def data_breakpoint_info(session: Session, arguments: DataInfoArguments) -> Json:
    try:
        data = await _data(session, arguments)
        await session.changeable_target().check_watchable(data)
    except UserError as error:
        return {"dataId": None, "description": str(error)}
    description = f"{data.label} ({data.size} bytes at {data.address.offset:#x})"
    return {
        "dataId": str(session.watchable.number(data)),
        "description": description,
        "accessTypes": ["write"],
        "canPersist": False,
    }


async def _data(session: Session, arguments: DataInfoArguments) -> Data:
    target = session.changeable_target()
    if arguments.as_address:
        return Data(arguments.name, "", parse_reference(session, arguments.name), arguments.bytes or 4)
    if arguments.variables_reference:
        reader, variable = await find_child(session, arguments.variables_reference, arguments.name)
    else:
        reader = Reader(target, session.place(arguments.frame_id))
        variable = await evaluate_expression(reader, arguments.name, may_change_program=False)
    source = variable.source
    address = await reader.address(source.expression) if source.expression else None
    if not address or variable.text.startswith("<unavailable"):
        raise UserError(f"`{arguments.name}` has no place in memory of its own, so it can't be watched.")
    (size,) = await reader.numbers(f"sizeof({source.expression})")
    return Data(source.spelling or source.name, await reader.type_of(source.expression), address, size)


class DataBreakpoint(Conditional):
    data_id: str
    access_type: str | None = None


class DataArguments(Arguments):
    breakpoints: list[DataBreakpoint] = Field([], max_length=MAX_BREAKPOINTS)


@router.request("setDataBreakpoints", supportsDataBreakpoints=True)
async def set_data_breakpoints(session: Session, arguments: DataArguments) -> Json:
    if any(entry.access_type not in (None, "write") for entry in arguments.breakpoints):
        raise UserError("A data breakpoint stops when the value changes; reads can't be watched.")
    wishes = [
        entry.wish(session.watchable[int(entry.data_id) if entry.data_id.isdecimal() else 0])
        for entry in arguments.breakpoints
    ]
    return {"breakpoints": await session.breakpoints.replace(Data, wishes)}


class ExceptionArguments(Arguments):
    filters: list[str] = Field(default_factory=list)


@router.request(
    "setExceptionBreakpoints",
    exceptionBreakpointFilters=[
        {"filter": DEVICE_FAULTS, "label": "Device faults", "default": True},
        {"filter": PRECISE_FAULTS, "label": "Precise device faults (slow)", "default": False},
        {"filter": API_ERRORS, "label": "CUDA API errors", "default": False},
    ],
)
async def set_exception_breakpoints(session: Session, arguments: ExceptionArguments) -> None:
    session.fault_filters = set(arguments.filters)
    if target := await session.breakpoints.paused_target():
        await target.set_api_errors(API_ERRORS in arguments.filters or session.config.on_api_error == "stop")
