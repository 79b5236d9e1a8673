"""From `initialize` to `disconnect`."""

from __future__ import annotations

import contextlib
import os
from typing import TextIO

import anyio
from pydantic import ConfigDict, Field

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.model.config import Config, SetupCommand
from gpu_dap.model.errors import UserError
from gpu_dap.model.stops import Cause, Halt, Stop
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.configuration import read_configuration
from gpu_dap.session.editor_terminal import EditorTerminal
from gpu_dap.session.runner import API_ERRORS, fault_stop, likeliest
from gpu_dap.session.session import Editor, Session, router
from gpu_dap.session.terminal import ConsoleTerminal, Terminal
from gpu_dap.targets import detect, gdbserver
from gpu_dap.targets.attachable import attachable
from gpu_dap.targets.base import Target
from gpu_dap.targets.program import examine

_DETACH_SECONDS = 30
_HALT_SECONDS = 3


class AnyKeys(Arguments):
    model_config = ConfigDict(extra="allow")


@router.request("initialize")
async def initialize(session: Session, arguments: Editor) -> Json:
    if session.initialized:
        raise UserError("`initialize` has been sent already.")
    session.editor, session.initialized = arguments, True
    session.defer(lambda: session.connection.event("initialized"))
    return router.capabilities


@router.request("launch")
async def launch(session: Session, arguments: AnyKeys) -> None:
    """What is debugged follows from the configuration's keys, whichever of the two requests brings them."""
    if not session.initialized:
        raise UserError("Send `initialize` first.")
    if session.target:
        raise UserError("This session has a program already. Start another session for a second one.")
    with read_configuration(session, arguments.model_extra or {}) as config:
        await start(session, config)


@router.request("attach")
async def attach(session: Session, arguments: AnyKeys) -> None:
    await launch(session, arguments)
    # Whoever attaches to a server expects its program to outlast the session, even if the server started it.
    session.leaves_program_running |= bool(session.config.server_address)


@router.request("gpu/processes")
async def processes(session: Session, arguments: Arguments) -> Json:
    """For an editor's picker, which may be on another machine. It needs no session."""
    return {"processes": [{"processId": p.pid, "command": p.command, "runtime": p.runtime} for p in attachable()]}


async def start(session: Session, config: Config) -> None:
    program = examine(config)
    kind = detect.choose(config, program)
    folder = session.scratch / str(len(os.listdir(session.scratch)))
    folder.mkdir()
    mi = await detect.start_debugger(kind, config, program, str(folder), _open_log(config))
    target = session.target = kind(mi, config, program, folder, session)
    session.config, session.ended = config, False
    session.sources.configure(config)
    session.leaves_program_running = bool(config.process_id)
    session.tasks.start_soon(mi.listen, target, lambda reason: _debugger_gone(session, target, reason))
    try:
        await _prepare(session, target, config)
    except BaseException:
        with anyio.CancelScope(shield=True):
            await close(session)
        session.target = None
        raise
    session.defer(lambda: _begin_if_ready(session))


def _open_log(config: Config) -> TextIO | None:
    if not config.log_file:
        return None
    try:
        descriptor = os.open(os.path.expanduser(config.log_file), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise UserError(f"`logFile` {config.log_file} can't be written: {error.strerror}.") from None
    return open(descriptor, "a", buffering=1, encoding="utf-8")


async def _prepare(session: Session, target: Target, config: Config) -> None:
    await target.configure()
    await _run_commands(session, target, config)
    await target.set_api_errors(config.on_api_error == "stop" or API_ERRORS in (session.fault_filters or ()))
    if target.program.core:
        await _begin_at(session, target, await target.open_core(target.program.core), "A core file")
    elif config.process_id:
        await _begin_at(session, target, await target.attach(config.process_id), "Attached")
    elif config.server_address:
        await _connect(session, target, config.server_address)
    else:
        session.terminal = await _open_terminal(session, target)
        await target.load(session.terminal.paths)
        session.begin = lambda: session.runner.run("-exec-run")
    await session.breakpoints.insert_all(target)


async def _run_commands(session: Session, target: Target, config: Config) -> None:
    if config.sysroot:
        await target.mi.send(console(f"set sysroot {config.sysroot}"))
    own = (SetupCommand(text=text) for text in config.init_commands)
    for key, commands in (("setupCommands", config.setup_commands), ("initCommands", own)):
        for command in commands:
            is_mi = command.text.startswith("-")
            result = (await target.mi.pipeline([command.text if is_mi else console(command.text)]))[0]
            if not result.ok and not command.ignore_failures:
                raise UserError(f"`{command.text}` in `{key}` failed: {result.message}")
            if result.console:
                session.output("console", result.console)


async def _open_terminal(session: Session, target: Target) -> Terminal:
    if session.config.console != "internalConsole":
        if session.config.path_mappings is not None:
            obstacle = "the editor's terminal is on another machine"
        elif not session.editor.supports_run_in_terminal_request:
            obstacle = "this editor offers no terminal"
        else:
            return await EditorTerminal.open(session.connection, session.config.console, target.program, target.scratch)
        session.say(f"`console` has no effect, because {obstacle}. Output comes here, and there is no input.")
    terminal = ConsoleTerminal(session.output)
    session.tasks.start_soon(terminal.listen)
    return terminal


async def _connect(session: Session, target: Target, address: str) -> None:
    # Until the server says otherwise, its program is somebody's running job.
    session.leaves_program_running = True
    halt = await gdbserver.connect(target, address)
    if await gdbserver.started_the_program(target):
        session.leaves_program_running = False
        if session.config.stop_at_entry:
            await target.break_at_entry()
        session.begin = session.runner.run
    else:
        await _begin_at(session, target, halt, "Attached")


async def _begin_at(session: Session, target: Target, halt: Halt, description: str) -> None:
    is_fault = halt.cause is Cause.SIGNAL and halt.record.get("signal-name") not in (
        "0",
        "SIGTRAP",
        "SIGSTOP",
        "SIGINT",
    )
    stop = (
        await fault_stop(target, halt)
        if is_fault
        else Stop("pause", await likeliest(target, halt.thread, halt.thread), description)
    )
    await session.show_stop(stop)
    session.begin = lambda: session.announce_stop(stop)


def _begin_if_ready(session: Session) -> None:
    if session.configured and session.begin and session.target:
        program = session.target.program
        method = "attach" if session.leaves_program_running else "launch"
        session.connection.event(
            "process",
            present(
                name=program.core or program.path or session.config.server_address or "",
                systemProcessId=session.config.process_id,
                startMethod=method,
            ),
        )
        begin, session.begin = session.begin, None
        begin()


@router.request("configurationDone", supportsConfigurationDoneRequest=True)
async def configuration_done(session: Session, arguments: Arguments) -> None:
    session.configured = True
    session.defer(lambda: _begin_if_ready(session))


def _debugger_gone(session: Session, target: Target, reason: str) -> None:
    async def tell() -> None:
        async with session.lock:
            if not target.closed and not session.ended:
                session.output("important", f"{reason}\n")
                await close(session)
                session.end()

    target.inferior.wake()
    session.tasks.start_soon(tell)


async def close(session: Session) -> None:
    """End the debugger, and the program unless it is to be left running. Needs no turn at the lock."""
    if not (target := session.target) or target.closed:
        return
    target.closed = True
    with anyio.CancelScope(shield=True):
        if session.leaves_program_running and target.inferior.pid and target.inferior.exit_code is None:
            with anyio.move_on_after(_DETACH_SECONDS), contextlib.suppress(UserError, DebuggerGone):
                await _detach(session, target)
        elif not target.inferior.is_local and not session.leaves_program_running:
            await target.inferior.kill()
        elif not target.mi.busy:
            # cuda-gdb crashes, and leaves its files, if its program is killed under it.
            with anyio.move_on_after(_HALT_SECONDS), contextlib.suppress(DebuggerGone):
                await target.inferior.halt()
        await target.mi.close()
        if target.inferior.is_local and not session.leaves_program_running:
            await target.inferior.kill()
        target.inferior.wake()
        if session.terminal:
            session.terminal.close()


async def _detach(session: Session, target: Target) -> None:
    for scope in list(session.unanswered.values()):
        scope.cancel()
    if target.mi.busy and not target.inferior.executing:
        # It may be stuck in a call of the program's own function.
        await target.inferior.interrupt()
    async with (
        contextlib.nullcontext() if session.lock.statistics().owner == anyio.get_current_task() else session.lock
    ):
        await target.detach()


class DisconnectArguments(Arguments):
    terminate_debuggee: bool | None = None


@router.request("disconnect", urgent=True, supportTerminateDebuggee=True)
async def disconnect(session: Session, arguments: DisconnectArguments) -> None:
    # A launched program's terminal goes with the session, so it can't be left running.
    session.leaves_program_running &= not arguments.terminate_debuggee
    session.disconnected = True
    await close(session)
    session.tasks.start_soon(_end, session)


@router.request("terminate", urgent=True, supportsTerminateRequest=True)
async def terminate(session: Session, arguments: Arguments) -> None:
    """A program that was attached to is left running; only `disconnect` can be told to end it."""
    await close(session)
    session.tasks.start_soon(_end, session)


async def _end(session: Session) -> None:
    session.end()
    if session.disconnected:
        session.finished.set()


class RestartArguments(Arguments):
    configuration: Json | None = Field(None, alias="arguments")


@router.request("restart", supportsRestartRequest=True)
async def restart(session: Session, arguments: RestartArguments) -> None:
    if not session.target:
        raise UserError("There is nothing to restart. Send `launch` or `attach` first.")
    if session.config.server_address:
        raise UserError("A gdbserver's program can't be restarted from here. Start the server again, then a session.")
    config = session.config
    if arguments.configuration:
        with read_configuration(session, arguments.configuration) as config:
            examine(config)
    else:
        examine(config)
    await close(session)
    session.target = None
    # The runner notices the end of the old program only under the lock.
    while session.runner.active:
        session.lock.release()
        await anyio.sleep(0.01)
        await session.lock.acquire()
    session.leave_stop()
    session.threads.clear()
    session.breakpoints.reset()
    try:
        await start(session, config)
    except UserError:
        session.defer(session.end)
        raise


class CancelArguments(Arguments):
    request_id: int | None = None
    progress_id: str | None = None


@router.request("cancel", urgent=True, supportsCancelRequest=True)
async def cancel(session: Session, arguments: CancelArguments) -> None:
    if scope := session.unanswered.get(arguments.request_id or -1):
        scope.cancel()
    if arguments.progress_id:
        session.cancelled_progress.add(arguments.progress_id)
