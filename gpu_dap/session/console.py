"""`evaluate`, and the commands of the debug console."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable

from gpu_dap.control.breakpoints import Breakpoint
from gpu_dap.expressions import lowering
from gpu_dap.expressions.conditions import parse_condition
from gpu_dap.expressions.parser import parse
from gpu_dap.job.process import Process
from gpu_dap.model.breakpoints import BreakpointRequest, Function, Location, SourceLine
from gpu_dap.model.config import CHECK_NAMES
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import FILTER_NAMES, FORMS
from gpu_dap.model.lanes import Frame, Thread, dialect_of_file
from gpu_dap.protocol import messages
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session import across_job, faults, gpu, stack_tree, trace_command
from gpu_dap.session.inspection import Formatted, describe
from gpu_dap.session.lifecycle import apply_checks
from gpu_dap.session.run_to_line import run_to_line
from gpu_dap.session.session import Session, router
from gpu_dap.session.view import Selection, innermost
from gpu_dap.session.where import where
from gpu_dap.values.across import fold
from gpu_dap.values.completions import complete_expression
from gpu_dap.values.evaluation import evaluate_expression

Command = Callable[[Session, str, int | None], Awaitable[str]]
_COMMANDS: dict[str, tuple[Command, str]] = {}


def _command(name: str, usage: str) -> Callable[[Command], Command]:
    def register(command: Command) -> Command:
        _COMMANDS[name] = command, usage
        return command

    return register


class EvaluateArguments(Formatted):
    expression: str
    frame_id: int | None = None
    context: str = "repl"


@router.request("evaluate", cancellable=True, supportsEvaluateForHovers=True, supportsClipboardContext=True)
async def evaluate(session: Session, arguments: EvaluateArguments) -> messages.EvaluateBody:
    try:
        return await _evaluate(session, arguments)
    finally:
        session.end_if_over()


async def _evaluate(session: Session, arguments: EvaluateArguments) -> messages.EvaluateBody:
    text, frame_id = arguments.expression.strip(), arguments.frame_id
    process, _, frame = session.view.frames[frame_id] if frame_id and session.view.shown else (None, None, None)
    if arguments.context == "repl":
        name, rest = ("-exec", text[1:]) if text.startswith("`") else [*text.split(None, 1), "", ""][:2]
        if name in _COMMANDS:
            # In a frame that the debugger lacks, a command is for the place in focus.
            is_apart = frame and frame.is_apart and not rest.startswith("job")
            return {
                "result": await _COMMANDS[name][0](session, rest, None if is_apart else frame_id),
                "variablesReference": 0,
            }
        if name.startswith("/"):
            raise UserError(f"There is no command {name[:50]}. /help lists the commands.")
    if process and frame and frame.python:
        return {"result": await process.stacks.value(frame, text), "variablesReference": 0}
    selection = session.selection(frame_id)
    call = selection.process.call if arguments.context in ("repl", "watch") else None
    variable = await selection.process.with_symbols(
        lambda: evaluate_expression(arguments.reader(selection), text, call)
    )
    if arguments.context == "repl" and (lowering.writes(parse(text)) or lowering.calls(parse(text))):
        session.editor.invalidate("variables")
    return {**describe(session, selection, variable), "result": variable.text}


@_command("/help", "this list")
async def _help(session: Session, text: str, frame_id: int | None) -> str:
    lines = [f"{name} {usage}" if "  " in usage else f"{name}  {usage}" for name, (_, usage) in _COMMANDS.items()]
    return "\n".join(["Anything else is an expression.", *lines])


@_command("/focus", "FILTER  go to a running lane, such as /focus @block(1) @thread(5)")
async def _focus(session: Session, text: str, frame_id: int | None) -> str:
    condition = parse_condition(text)
    if not (condition.filter or condition.ranks) or condition.expression:
        raise UserError(f"/focus takes a filter and nothing else. {FORMS.partition('; an expression')[0]}.")
    near = session.selection(frame_id)
    if not (among := [process for process in session.live_job().live if condition.admits_rank(process.rank)]):
        raise UserError("No running process has that rank. /where lists them.")
    thread: Thread
    if condition.filter:
        process, thread = await gpu.go_to_lane(session, condition.filter, near, True, among)
    else:
        process = min(among, key=lambda each: each.identity.order)
        thread = await _go_to_process(session, process)
    frame = (await process.now.stacks.frames(thread))[0]
    return f"{session.name_of(process, thread)} at {os.path.basename(frame.file or frame.function)}:{frame.line}"


async def _go_to_process(session: Session, process: Process) -> Thread:
    main = (await process.now.lanes.host_threads())[0]
    thread = await process.now.likeliest(main, main)
    gpu.move_focus(session, await innermost(process, thread), reveal=True)
    return thread


@_command("/until", "[FILE:]LINE  run the lane in focus to that line")
async def _until(session: Session, text: str, frame_id: int | None) -> str:
    file = (await _frame(session, frame_id)).file if text.isdecimal() else None
    target = parse_location(f"{session.sources.local(file)}:{text}" if file else text)
    if not isinstance(target, SourceLine):
        raise UserError("/until needs a line, such as /until 17 or /until blur.cl:17")
    await run_to_line(session, session.selection(frame_id), target)
    return ""


@_command("/source", "FILE  show that file for the missing source of its name")
async def _source(session: Session, text: str, frame_id: int | None) -> str:
    if not text:
        raise UserError("/source needs the path of a source file.")
    process, stop = session.stopped()
    built = session.sources.locate(text)
    # The stop is announced again, so that the editor reads everything anew.
    session.view.focus_on(await innermost(process, stop.thread))
    session.editor.defer(lambda: session.announce_stop(process, stop))
    return f"{text} is shown for {built}."


def _location(session: Session, place: messages.CodePlace) -> str:
    file, line = place["file"], place["line"]
    return f"{os.path.basename(file)}:{session.sources.line_in(line)}" if file and line else "on an unknown line"


def _standing(session: Session, place: messages.CountedPlace) -> str:
    callers = "".join(f", from {_location(session, caller)}" for caller in place["callers"])
    where = f"{_location(session, place)} in {place['function']}{callers}"
    if not place["processes"]:
        return f"{place['count']:>9,}  {where}, such as {place['lane']}"
    if not place["host"]:
        lanes = f"{place['count']:,} lane{'s' * (place['count'] > 1)}"
        return f"{place['processes']}: {lanes} at {where}, such as {place['lane']}"
    at = f" at {_location(session, place)}" if place["line"] > 0 and place["file"] else ""
    return f"{place['processes']} in {place['function']}{at}{callers.removeprefix(',')}"


@_command("/where", "the running lanes, counted by source line; in a job, each rank's host code too")
async def _where(session: Session, text: str, frame_id: int | None) -> str:
    body = await where(session, Arguments())
    lines = [_standing(session, place) for place in body["locations"]]
    if body["resident"] > body["total"]:
        return "\n".join([f"{body['resident']:,} are running, in a launch of unknown size.", *lines])
    is_host_alone = lines and not body["total"]
    return "\n".join([f"{body['resident']:,} of {body['total']:,} lanes are running."] * (not is_host_alone) + lines)


@_command("/stacks", "the stacks of all lanes and ranks, merged into a tree")
async def _stacks(session: Session, text: str, frame_id: int | None) -> str:
    return "\n".join(stack_tree.outline(session, (await stack_tree.stacks(session, Arguments()))["stacks"]))


@_command(
    "/across", "[warp|group|grid|job] EXPR  an expression in each lane, of the group by default, or in each process"
)
async def _across(session: Session, text: str, frame_id: int | None) -> str:
    # In `group * 2`, the first word is a variable.
    scoped = re.fullmatch(r"(warp|group|grid|job)\s+(?=[\w(!~$]|[*&+-]+[A-Za-z_(])(.*)", text, re.DOTALL)
    request = {
        "expression": scoped[2] if scoped else text,
        "frameId": frame_id,
        "scope": scoped[1] if scoped else "group",
    }
    if not text:
        raise UserError("/across needs an expression, such as /across gid")
    if scoped and scoped[1] == "job":
        return "\n".join(across_job.fold(await across_job.read_in_each(session, frame_id, scoped[2])))
    readings, complete = await gpu.readings(session, gpu.AcrossArguments.model_validate(request))
    return "\n".join(fold(readings) + [f"Partial: only the first {len(readings):,} lanes were read."] * (not complete))


@_command("/array", "EXPR [COUNT] [> FILE.npy]  statistics of an array, which it can also save")
async def _array(session: Session, text: str, frame_id: int | None) -> str:
    parts = re.fullmatch(r"(.+?)(?:(?<=[\w)\]])\s+([1-9]\d{0,15}))?(?:\s+>\s*(.+\.npy))?", text)
    if not parts:
        raise UserError("/array needs an array, or a pointer and a count, such as /array data 1024")
    request = {"expression": parts[1], "frameId": frame_id, "count": parts[2], "save": parts[3]}
    body = await gpu.array(session, gpu.ArrayArguments.model_validate(request))
    spread = "" if body["min"] is None else f", min {body['min']:g}, max {body['max']:g}, mean {body['mean']:g}"
    first = "" if body["firstNan"] is None else f" (the first at [{body['firstNan']}])"
    saved = f"\nSaved as {body['saved']}" if "saved" in body else ""
    return f"{body['count']:,} elements{spread}, {body['nan']:,} NaN{first}, {body['inf']:,} infinite{saved}"


@_command("/trace", f"{trace_command.USAGE}  the rows of a logpoint whose message begins with /trace")
async def _trace(session: Session, text: str, frame_id: int | None) -> str:
    return await trace_command.run(session, text)


@_command("/check", "[NAME… | none]  say which checks run, or choose those of the next restart")
async def _check(session: Session, text: str, frame_id: int | None) -> str:
    names = text.replace(",", " ").split()
    if names != ["none"] and (unknown := [name for name in names if name not in CHECK_NAMES]):
        raise UserError(f"There is no check `{unknown[0][:50]}`. Choose among {', '.join(CHECK_NAMES)}, or write none.")
    if names:
        session.checks.typed = names
        await apply_checks(session)
    return session.checks.summary()


@_command("/fault", "this stop's fault or finding, with the line of each side")
async def _fault(session: Session, text: str, frame_id: int | None) -> str:
    return await faults.report(session)


@_command("/core", "FILE  save a core file of this stop")
async def _core(session: Session, text: str, frame_id: int | None) -> str:
    if not text:
        raise UserError("/core needs the name of a file to write.")
    return f"Saved as {(await gpu.save_core(session, gpu.CoreArguments(path=text)))['path']}"


@_command("-exec", "COMMAND  give a command to the debugger itself; a leading ` does the same")
async def _execute(session: Session, text: str, frame_id: int | None) -> str:
    unstarted = [] if session.run and session.run.has_begun else session.live_job().live
    process, place = (unstarted[0], None) if unstarted else session.selection(frame_id)
    typed = await process.commands.run(text, place)
    if place and typed.plan:
        session.resume_unasked(Selection(process, place), {process: typed.plan})
    elif place and typed.selected:
        if typed.selected != place:
            gpu.move_focus(session, Selection(process, typed.selected), reveal=typed.selected.thread != place.thread)
        session.editor.invalidate("variables")
    return typed.output


def parse_location(text: str) -> Location:
    path, colon, line = text.rpartition(":")
    return SourceLine(path, int(line)) if colon and line.isdecimal() and len(line) < 10 else Function(text)


@_command("ocl-break-workitem", "LOCATION [X [Y [Z [temporary]]]]  break for one work-item")
async def _break_work_item(session: Session, text: str, frame_id: int | None) -> str:
    parts = re.fullmatch(r"(\S.*?)((?:\s+\d+){0,3})(\s+temporary)?", text)
    if not parts or (":" not in parts[1] and re.search(r"\s", parts[1])) or re.search(r":\d+\s", parts[1]):
        raise UserError(
            "Write ocl-break-workitem LOCATION [X [Y [Z [temporary]]]], such as ocl-break-workitem blur.cl:13 19 13"
        )
    location = parse_location(parts[1])
    if parts[1].isdecimal():
        location = SourceLine((await _frame(session, frame_id)).file or "", int(parts[1]))
    condition = f"@global({','.join(parts[2].split()) or 0})"
    point = Breakpoint(BreakpointRequest(location, condition, temporary=bool(parts[3])))
    if point.error:
        raise UserError(point.error)
    session.breakpoints.add(point)
    await session.bind_breakpoints()
    status = session.job and session.job.processes.status(point)
    return f"Breakpoint {point.id} at {location} for {condition}. {(status and status.message) or ''}".rstrip()


async def _frame(session: Session, frame_id: int | None) -> Frame:
    process, place = session.selection(frame_id)
    frames = await process.now.stacks.frames(place.thread)
    return next((frame for frame in frames if frame.level == place.level), frames[0])


class CompletionsArguments(Arguments):
    text: str
    column: int
    frame_id: int | None = None


@router.request("completions", supportsCompletionsRequest=True, completionTriggerCharacters=[".", ">", "/", "@"])
async def completions(session: Session, arguments: CompletionsArguments) -> messages.CompletionsBody:
    base = int(session.editor.abilities.columns_start_at1)
    typed = arguments.text[: max(0, arguments.column - base)][-1000:]
    word = re.search(r"^\s*[/-][\w-]*$|^ocl-[\w-]*$|@?\w*$", typed)
    assert word
    prefix = word[0].strip()
    candidates = await _candidates(session, typed, prefix, arguments.frame_id)
    # VS Code counts columns from 1, but reads `start` from 0, and then matches the label against the wrong letters.
    start = len(typed) - len(prefix) + (0 if session.editor.abilities.client_id == "vscode" else base)
    return {
        "targets": [
            {"label": label, "type": kind, "start": start, "length": len(prefix)}
            for label, kind in candidates.items()
            if label.startswith(prefix)
        ]
    }


async def _candidates(session: Session, typed: str, prefix: str, frame_id: int | None) -> dict[str, str]:
    filters = {f"@{name}": "keyword" for name in FILTER_NAMES}
    if prefix.startswith("@") or typed.startswith("/focus "):
        return filters
    if typed.startswith("/check "):
        return dict.fromkeys([*CHECK_NAMES, "none"], "keyword")
    commands = dict.fromkeys(_COMMANDS, "keyword") if typed.strip() == prefix else {}
    if not (job := session.job) or not job.live:
        return commands
    selection = session.selection(frame_id) if session.view.shown else None
    dialect = selection.place.dialect if selection else None
    # A condition is for the place where its breakpoint is, wherever we stand now.
    if condition := re.match(r"(?:-exec\s+|`)t?b(?:r|re|rea|reak)?\s+(\S*?)(?::\d+)?\s*\bif\s", typed):
        named = (
            Frame(0, "", file=condition[1])
            if "." in condition[1]
            else await _frame(session, frame_id)
            if selection
            else Frame(0, "")
        )
        dialect = dialect_of_file(named.file) or (None if "." in condition[1] else dialect)
    elif (command := re.match(r"(?:-exec\s+|`)(.*)", typed)) and " " not in command[1]:
        is_running = not selection and session.run and session.run.has_begun
        process = selection.process if selection else job.live[0]
        return dict.fromkeys([] if is_running else await process.commands.complete(command[1]), "keyword")
    return commands | await complete_expression(selection.reader() if selection else None, dialect, typed)
