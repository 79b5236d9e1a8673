"""Stacks, scopes and variables."""

from __future__ import annotations

import re
from typing import Literal

from pydantic import Field

from gpu_dap.control.snapshot import MAX_FRAMES
from gpu_dap.expressions.parser import parse
from gpu_dap.job.process import Process
from gpu_dap.model import names
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Frame, Lane, Place, Thread
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.memory import format_reference
from gpu_dap.session.session import Session, router
from gpu_dap.session.sources import SourceArgument
from gpu_dap.session.view import Container, Selection
from gpu_dap.values import evaluation
from gpu_dap.values.children import children, counts
from gpu_dap.values.reader import Reader
from gpu_dap.values.translation import translate
from gpu_dap.values.tree import Elements, Source, Variable

LOCALS, LANE, REGISTERS = "Locals", "Lane", "Registers"


class StackArguments(Arguments):
    thread_id: int
    start_frame: int = Field(0, ge=0)
    levels: int = Field(0, ge=0)


@router.request("stackTrace", supportsDelayedStackTraceLoading=True)
async def stack_trace(session: Session, arguments: StackArguments) -> messages.StackTraceBody:
    process, thread = session.thread(arguments.thread_id)
    stacks = process.now.stacks
    frames = await process.stacks.frames(thread)
    if not frames:
        raise UserError(f"{thread.name} is not running now.")
    # A host thread's callers may be those of any library.
    own = frames if isinstance(thread, Lane) else frames[:1] if thread == session.stopped().stop.thread else []
    for frame in own:
        if frame.file and stacks.is_users(frame):
            session.sources.seek_if_missing(frame.file)
    # The frames beyond those that are read at once are read by the page, and none of them is folded away.
    deeper = range(MAX_FRAMES, await stacks.depth(thread))
    size = min(arguments.levels or MAX_FRAMES, MAX_FRAMES)
    shown = frames[arguments.start_frame :][:size]
    if deeper:
        shown += await stacks.between(
            thread, deeper[max(0, arguments.start_frame - len(frames)) :][: size - len(shown)]
        )
    launching = await _launching(session, process, thread) if isinstance(thread, Lane) else []
    described = [_describe_frame(session, process, thread, frame) for frame in shown]
    described += launching[max(0, arguments.start_frame - len(frames) - len(deeper)) :][: size - len(shown)]
    return {"stackFrames": described, "totalFrames": len(frames) + len(deeper) + len(launching)}


async def _launching(session: Session, process: Process, lane: Lane) -> list[messages.StackFrame]:
    frames, obstacle = await process.stacks.launched_from(lane.launch)
    if obstacle and process.program.core:
        return []
    name = messages.LAUNCHED_FROM + f" an unknown place: {obstacle}" * bool(obstacle)
    number = session.view.frames.number((process, lane, Frame(0, name, has_variables=False, is_past=True)))
    label: messages.StackFrame = {"id": number, "name": name, "line": 0, "column": 0, "presentationHint": "label"}
    return [label, *(_describe_frame(session, process, lane, frame) for frame in frames)]


def _describe_frame(session: Session, process: Process, thread: Thread, frame: Frame) -> messages.StackFrame:
    name = names.function_name(frame.function)
    # DAP allows a source only with a line.
    file = frame.file if frame.line else None
    described = messages.StackFrame(
        id=session.view.frames.number((process, thread, frame)),
        name=f"{frame.library_name} {frame.address:#x}" if name == "??" and frame.library else name,
        source=session.sources.describe(file) if file else None,
        line=session.sources.line_out(frame.line),
        column=int(bool(file) and session.editor.abilities.columns_start_at1),
        instructionPointerReference=hex(frame.address) if frame.address or not frame.is_apart else None,
        presentationHint=None if file and not frame.is_in_package else "subtle",
    )
    return present(described)


class SourceArguments(Arguments):
    source: SourceArgument | None = None
    source_reference: int = 0


@router.request("source")
async def source(session: Session, arguments: SourceArguments) -> messages.SourceBody:
    reference = (arguments.source and arguments.source.source_reference) or arguments.source_reference
    if not reference:
        raise UserError("The source file is not there. If it has moved, say where in `sourceFileMap`.")
    return {"content": session.sources.content(reference)}


class ScopesArguments(Arguments):
    frame_id: int


@router.request("scopes")
async def scopes(session: Session, arguments: ScopesArguments) -> messages.ScopesBody:
    session.stopped()
    process, thread, frame = session.view.frames[arguments.frame_id]
    selection = Selection(process, Place(thread, frame.level))
    hints = {LOCALS: "locals", LANE: None, REGISTERS: "registers"}
    is_real = not frame.is_apart
    shown = {LOCALS: frame.has_variables, LANE: is_real and bool(selection.place.lane), REGISTERS: is_real}
    return {
        "scopes": [
            present(
                messages.Scope(
                    name=name,
                    presentationHint=hint,
                    variablesReference=session.view.containers.number(
                        Container(selection, frame if frame.python else name)
                    ),
                    expensive=name == REGISTERS,
                )
            )
            for name, hint in hints.items()
            if shown[name]
        ]
    }


class Format(Arguments):
    hex: bool | None = None


class Formatted(Arguments):
    format: Format | None = None

    def reader(self, selection: Selection) -> Reader:
        return selection.reader(bool(self.format and self.format.hex))


class VariablesArguments(Formatted):
    variables_reference: int
    filter: Literal["indexed", "named"] | None = None
    start: int = Field(0, ge=0)
    count: int = Field(0, ge=0)


async def _contents(reader: Reader, container: Container, only: str | None, start: int, count: int) -> list[Variable]:
    if not isinstance(container.contents, str | Frame):
        return await children(reader, container.contents, only, start, count)
    if isinstance(container.contents, Frame):
        texts = await container.selection.process.stacks.variables(container.contents)
        found = [Variable(Source(name, "", name), text) for name, text in texts.items()]
    elif container.contents == LOCALS:
        with container.selection.process.read_ahead.learning(reader.place):
            found = await evaluation.local_variables(reader)
    elif reader.place.lane and container.contents == LANE:
        found = evaluation.builtin_variables(reader.place.lane)
    else:
        found = await evaluation.registers(reader)
    return [] if only == "indexed" else found[start:][: count or None]


@router.request("variables", supportsValueFormattingOptions=True)
async def variables(session: Session, arguments: VariablesArguments) -> messages.VariablesBody:
    session.stopped()
    container = session.view.containers[arguments.variables_reference]
    reader = arguments.reader(container.selection)
    found = await _contents(reader, container, arguments.filter, arguments.start, arguments.count)
    return {"variables": [_listed(session, container.selection, variable) for variable in found]}


def _listed(session: Session, selection: Selection, variable: Variable) -> messages.Variable:
    source = variable.source
    fields: messages.Variable = {"name": source.name, "value": variable.text, "variablesReference": 0}
    if source.spelling:
        fields["evaluateName"] = source.spelling
    if variable.contents or variable.address:
        return {**fields, **describe(session, selection, variable)}
    if variable.type:
        fields["type"] = variable.type
    return fields


def describe(session: Session, selection: Selection, variable: Variable) -> messages.Openable:
    fields: messages.Openable = {"variablesReference": 0}
    if variable.type:
        fields["type"] = variable.type
    if variable.contents:
        fields["variablesReference"] = session.view.containers.number(Container(selection, variable.contents))
        indexed, named = counts(variable.contents)
        if indexed is not None and named is not None:
            fields["indexedVariables"], fields["namedVariables"] = indexed, named
    if variable.address:
        fields["memoryReference"] = format_reference(session, selection, variable.address)
    return fields


async def find_child(session: Session, reference: int, name: str) -> tuple[Selection, Variable]:
    container = session.view.containers[reference]
    contents = container.contents
    start = count = 0
    if (
        isinstance(contents, Elements)
        and (index := re.fullmatch(r"\[?(\d{1,18})\]?", name))
        and int(index[1]) >= contents.first
    ):
        start, count, name = int(index[1]) - contents.first, 1, f"[{index[1]}]"
    for variable in await _contents(container.selection.reader(), container, None, start, count):
        if variable.source.name == name:
            return container.selection, variable
    raise UserError(f"There is no variable `{name[:200]}` here.")


class SetVariableArguments(Formatted):
    variables_reference: int
    name: str
    value: str


@router.request("setVariable", supportsSetVariable=True)
async def set_variable(session: Session, arguments: SetVariableArguments) -> messages.SetValueBody:
    session.check_changeable()
    selection, variable = await find_child(session, arguments.variables_reference, arguments.name)
    if not variable.source.expression:
        raise UserError(f"`{arguments.name}` can't be changed.")
    return await _assign(session, selection, arguments, variable.source, arguments.value)


class SetExpressionArguments(Formatted):
    expression: str
    value: str
    frame_id: int | None = None


@router.request("setExpression", supportsSetExpression=True)
async def set_expression(session: Session, arguments: SetExpressionArguments) -> messages.SetValueBody:
    session.check_changeable()
    selection, text = session.selection(arguments.frame_id), arguments.expression.strip()
    expression = text if text.isidentifier() else await translate(selection.reader(), parse(text))
    return await _assign(session, selection, arguments, Source(text, expression, text), arguments.value)


async def _assign(
    session: Session, selection: Selection, style: Formatted, source: Source, value: str
) -> messages.SetValueBody:
    changed = await evaluation.assign(style.reader(selection), source, value)
    session.editor.invalidate("variables")
    return {**describe(session, selection, changed), "value": changed.text}
