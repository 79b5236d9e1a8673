"""Threads, stacks, scopes and variables."""

from __future__ import annotations

import os
import re
from typing import Literal

from pydantic import Field

from gpu_dap.model import names
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, HostThread, Place, Thread
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.memory import format_reference
from gpu_dap.session.session import Container, Session, router
from gpu_dap.session.sources import SourceArgument
from gpu_dap.session.threads import list_threads
from gpu_dap.values import evaluation
from gpu_dap.values.children import children, counts
from gpu_dap.values.reader import Reader
from gpu_dap.values.translation import translate
from gpu_dap.values.tree import Elements, Source, Variable

LOCALS, LANE, REGISTERS = "Locals", "Lane", "Registers"


@router.request("threads")
async def threads(session: Session, arguments: Arguments) -> Json:
    if session.stop:
        session.listed_threads = await list_threads(session, session.live_target())
        return {"threads": session.listed_threads}
    if not session.runner.active:
        return {"threads": []}
    # No lane can be named while the program runs, but an editor needs a thread in order to pause.
    hosts = [thread for thread in session.listed_threads if isinstance(session.threads[thread["id"]], HostThread)]
    main = HostThread(1, os.path.basename(session.live_target().program.path or ""))
    return {"threads": hosts or [{"id": session.threads.number(main), "name": main.name}]}


class StackArguments(Arguments):
    thread_id: int
    start_frame: int = Field(0, ge=0)
    levels: int = Field(0, ge=0)


@router.request("stackTrace", supportsDelayedStackTraceLoading=True)
async def stack_trace(session: Session, arguments: StackArguments) -> Json:
    target, thread = session.halted_target(), session.threads[arguments.thread_id]
    frames = await target.frames(thread)
    if not frames:
        raise UserError(f"{thread.name} is not running now.")
    if frames[0].file and session.stop and thread == session.stop.thread and target.is_users(frames[0]):
        session.sources.explain_if_missing(frames[0].file)
    shown = frames[arguments.start_frame :][: arguments.levels or None]
    return {
        "stackFrames": [_describe_frame(session, thread, frame) for frame in shown],
        "totalFrames": len(frames),
    }


def _describe_frame(session: Session, thread: Thread, frame: Frame) -> Json:
    name = names.function_name(frame.function)
    return present(
        id=session.frames.number((thread, frame)),
        name=f"{frame.library_name} {frame.address:#x}" if name == "??" and frame.library else name,
        source=session.sources.describe(frame.file) if frame.file else None,
        line=session.sources.line_out(frame.line),
        column=int(bool(frame.file) and session.editor.columns_start_at1),
        instructionPointerReference=hex(frame.address),
        presentationHint=None if frame.file else "subtle",
    )


class SourceArguments(Arguments):
    source: SourceArgument | None = None
    source_reference: int = 0


@router.request("source")
async def source(session: Session, arguments: SourceArguments) -> Json:
    reference = (arguments.source and arguments.source.source_reference) or arguments.source_reference
    if not reference:
        raise UserError("The source file is not there. If it has moved, say where in `sourceFileMap`.")
    return {"content": session.sources.content(reference)}


class ScopesArguments(Arguments):
    frame_id: int


@router.request("scopes")
async def scopes(session: Session, arguments: ScopesArguments) -> Json:
    session.halted_target()
    thread, frame = session.frames[arguments.frame_id]
    place = Place(thread, frame.level)
    hints = {LOCALS: "locals", LANE: None, REGISTERS: "registers"}
    shown = {LOCALS: frame.has_variables, LANE: bool(place.lane), REGISTERS: True}
    return {
        "scopes": [
            present(
                name=name,
                presentationHint=hint,
                variablesReference=session.containers.number(Container(place, name)),
                expensive=name == REGISTERS,
            )
            for name, hint in hints.items()
            if shown[name]
        ]
    }


class Format(Arguments):
    hex: bool | None = None


class Formatted(Arguments):
    format: Format | None = None

    def reader(self, session: Session, place: Place) -> Reader:
        return Reader(session.halted_target(), place, bool(self.format and self.format.hex))


class VariablesArguments(Formatted):
    variables_reference: int
    filter: Literal["indexed", "named"] | None = None
    start: int = Field(0, ge=0)
    count: int = Field(0, ge=0)


async def _contents(
    session: Session, reader: Reader, container: Container, only: str | None, start: int, count: int
) -> list[Variable]:
    if not isinstance(container.contents, str):
        return await children(reader, container.contents, only, start, count)
    if container.contents == LOCALS:
        with session.read_ahead.learning(reader.target.mi, reader.place):
            found = await evaluation.local_variables(reader)
    elif container.place.lane and container.contents == LANE:
        found = evaluation.builtin_variables(container.place.lane)
    else:
        found = await evaluation.registers(reader)
    return [] if only == "indexed" else found[start:][: count or None]


@router.request("variables", supportsValueFormattingOptions=True)
async def variables(session: Session, arguments: VariablesArguments) -> Json:
    session.halted_target()
    container = session.containers[arguments.variables_reference]
    found = await _contents(
        session,
        arguments.reader(session, container.place),
        container,
        arguments.filter,
        arguments.start,
        arguments.count,
    )
    return {"variables": [_listed(session, container.place, variable) for variable in found]}


def _listed(session: Session, place: Place, variable: Variable) -> Json:
    fields = describe(session, place, variable)
    fields["name"], fields["value"] = variable.source.name, variable.text
    if variable.source.spelling:
        fields["evaluateName"] = variable.source.spelling
    return fields


def describe(session: Session, place: Place, variable: Variable) -> Json:
    """The fields that `variables`, `evaluate`, `setVariable` and `setExpression` have in common."""
    fields: Json = {"variablesReference": 0}
    if variable.type:
        fields["type"] = variable.type
    if variable.contents:
        fields["variablesReference"] = session.containers.number(Container(place, variable.contents))
        indexed, named = counts(variable.contents)
        fields |= present(indexedVariables=indexed, namedVariables=named)
    if variable.address:
        fields["memoryReference"] = format_reference(session, variable.address)
    return fields


async def find_child(session: Session, reference: int, name: str) -> tuple[Reader, Variable]:
    container = session.containers[reference]
    reader, contents = Reader(session.halted_target(), container.place), container.contents
    start = count = 0
    if (
        isinstance(contents, Elements)
        and (index := re.fullmatch(r"\[?(\d{1,18})\]?", name))
        and int(index[1]) >= contents.first
    ):
        start, count, name = int(index[1]) - contents.first, 1, f"[{index[1]}]"
    for variable in await _contents(session, reader, container, None, start, count):
        if variable.source.name == name:
            return reader, variable
    raise UserError(f"There is no variable `{name[:200]}` here.")


class SetVariableArguments(Formatted):
    variables_reference: int
    name: str
    value: str


@router.request("setVariable", supportsSetVariable=True)
async def set_variable(session: Session, arguments: SetVariableArguments) -> Json:
    session.changeable_target()
    reader, variable = await find_child(session, arguments.variables_reference, arguments.name)
    if not variable.source.expression:
        raise UserError(f"`{arguments.name}` can't be changed.")
    return await _assign(session, arguments.reader(session, reader.place), variable.source, arguments.value)


class SetExpressionArguments(Formatted):
    expression: str
    value: str
    frame_id: int | None = None


@router.request("setExpression", supportsSetExpression=True)
async def set_expression(session: Session, arguments: SetExpressionArguments) -> Json:
    session.changeable_target()
    reader, text = arguments.reader(session, session.place(arguments.frame_id)), arguments.expression.strip()
    expression = text if text.isidentifier() else await translate(reader, text)
    return await _assign(session, reader, Source(text, expression, text), arguments.value)


async def _assign(session: Session, reader: Reader, source: Source, value: str) -> Json:
    changed = await evaluation.assign(reader, source, value)
    session.values_changed()
    return {"value": changed.text} | describe(session, reader.place, changed)
