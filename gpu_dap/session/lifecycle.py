"""From `initialize` to `disconnect`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial

import anyio
from pydantic import ConfigDict, Field

from gpu_dap.control.program import Program, examine
from gpu_dap.job.job import Job
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.configuration import read_configuration
from gpu_dap.session.editor import Abilities
from gpu_dap.session.editor_terminal import EditorTerminal
from gpu_dap.session.session import Run, Session, router
from gpu_dap.session.terminal import ConsoleTerminal
from gpu_dap.targets.attachable import attachable

_DETACH_WAIT_SECONDS = 10


class AnyKeys(Arguments):
    model_config = ConfigDict(extra="allow")


@router.request("initialize")
async def initialize(session: Session, arguments: Abilities) -> Json:
    if session.editor.is_initialized:
        raise UserError("`initialize` has been sent already.")
    session.editor.initialize(arguments)
    session.editor.defer(lambda: session.editor.event("initialized"))
    return router.capabilities


@router.request("launch")
async def launch(session: Session, arguments: AnyKeys) -> None:
    """What is debugged follows from the configuration's keys, whichever of the two requests brings them."""
    if not session.editor.is_initialized:
        raise UserError("Send `initialize` first.")
    if session.run:
        raise UserError("This session has a program already. Start another session for a second one.")
    with read_configuration(session.editor, arguments.model_extra or {}) as config:
        await _start(session, config, examine(config))


@router.request("attach")
async def attach(session: Session, arguments: AnyKeys) -> None:
    await launch(session, arguments)
    for process in session.live_job().processes:
        # Whoever attaches to a server expects its program to outlast the session, even if the server started it.
        process.is_left_running |= bool(process.config.server_address)


@router.request("gpu/processes")
async def processes(session: Session, arguments: Arguments) -> messages.ProcessesBody:
    """For an editor's picker, which may be on another machine. It needs no session."""
    return {"processes": [{"processId": p.pid, "command": p.command, "runtime": p.runtime} for p in attachable()]}


async def _start(session: Session, config: Config, program: Program) -> None:
    job = Job(session.checks.start(config, program), session.pool, session.scratch, session, session)
    run = session.run = Run(config, program, job)
    session.sources.configure(config)
    session.traces.begin_run()
    try:
        streams = partial(_open_terminal, session, run, program)
        if first := await run.job.start(program, session.filters(config), streams):
            await session.view.show(*first)
        await session.bind_breakpoints()
    except BaseException:
        await session.close()
        session.view.leave()
        session.run = None
        raise
    run.is_ready = True
    session.editor.defer(session.checks.announce)
    session.editor.defer(lambda: _begin_if_ready(session))


async def _open_terminal(session: Session, run: Run, program: Program) -> Sequence[str]:
    editor = session.editor
    if run.config.console != "internalConsole":
        if run.config.path_mappings is not None:
            obstacle = "the editor's terminal is on another machine"
        elif not editor.abilities.supports_run_in_terminal_request:
            obstacle = "this editor offers no terminal"
        else:
            run.terminal = await EditorTerminal.open(editor.connection, run.config.console, program, session.scratch)
            return run.terminal.paths
        editor.say(f"`console` has no effect, because {obstacle}. Output comes here, and there is no input.")
    run.terminal = terminal = ConsoleTerminal(session.assertions.forward)
    session.pool.start_soon(terminal.listen)
    return terminal.paths


def _begin_if_ready(session: Session) -> None:
    run = session.run
    if not session.is_configured or not run or not run.is_ready or run.has_begun or not session.job:
        return
    run.has_begun = True
    body = messages.ProcessEvent(
        name=run.program.core or run.program.path or run.config.server_address or "",
        systemProcessId=run.config.process_id,
        startMethod="attach" if any(process.is_left_running for process in run.job.processes) else "launch",
    )
    session.editor.event("process", present(body))
    if shown := session.view.shown:
        session.announce_stop(*shown)
    else:
        run.job.begin()


@router.request("configurationDone", supportsConfigurationDoneRequest=True)
async def configuration_done(session: Session, arguments: Arguments) -> None:
    session.is_configured = True
    session.editor.defer(lambda: _begin_if_ready(session))


async def leave(session: Session) -> None:
    """Close the job without waiting for a turn, unless a request might leave something in a process that goes on."""
    job = session.job
    async with contextlib.AsyncExitStack() as stack:
        if job and any(process.is_left_running for process in job.live):
            for scope in list(session.unanswered.values()):
                scope.cancel()
            with anyio.move_on_after(_DETACH_WAIT_SECONDS):
                await stack.enter_async_context(job.interrupting())
                await stack.enter_async_context(session.lock)
        await session.close()


class DisconnectArguments(Arguments):
    terminate_debuggee: bool | None = None


@router.request("disconnect", urgent=True, supportTerminateDebuggee=True)
async def disconnect(session: Session, arguments: DisconnectArguments) -> None:
    run = session.run
    for process in run.job.processes if run else []:
        process.is_left_running &= not arguments.terminate_debuggee
    if arguments.terminate_debuggee is False and run and run.has_begun and session.job:
        run.job.leave_running()
        if isinstance(run.terminal, ConsoleTerminal):
            run.terminal.outlasts_session = True
    await leave(session)
    session.pool.start_soon(partial(_end, session, finish=True))


@router.request("terminate", urgent=True, supportsTerminateRequest=True)
async def terminate(session: Session, arguments: Arguments) -> None:
    """A program that was attached to is left running; only `disconnect` can be told to end it."""
    await leave(session)
    session.pool.start_soon(partial(_end, session, finish=False))


async def _end(session: Session, finish: bool) -> None:
    session.end()
    if finish:
        session.finished.set()


class RestartArguments(Arguments):
    configuration: Json | None = Field(None, alias="arguments")


@router.request("restart", supportsRestartRequest=True)
async def restart(session: Session, arguments: RestartArguments) -> None:
    if not session.run:
        raise UserError("There is nothing to restart. Send `launch` or `attach` first.")
    config = session.run.config
    if config.server_address:
        raise UserError("A gdbserver's program can't be restarted from here. Start the server again, then a session.")
    if arguments.configuration:
        with read_configuration(session.editor, arguments.configuration) as config:
            program = examine(config)
    else:
        program = examine(config)
    await _start_again(session, config, program)


async def apply_checks(session: Session) -> None:
    """Editors send their filters after `launch`. A program that has yet to begin is prepared anew, with its checks."""
    session.editor.defer(session.checks.announce)
    if (run := session.run) and session.job and not run.has_begun and session.checks.have_changed:
        try:
            await _start_again(session, run.config, examine(run.config))
        except UserError as error:
            # An editor shows no refusal of its filters.
            session.editor.output("important", f"The program can't be run with the chosen checks. {error}\n")
            raise


async def _start_again(session: Session, config: Config, program: Program) -> None:
    await session.close()
    session.view.forget_processes()
    session.breakpoints.reset()
    try:
        await _start(session, config, program)
    except UserError:
        session.editor.defer(session.end)
        raise


class CancelArguments(Arguments):
    request_id: int | None = None
    progress_id: str | None = None


@router.request("cancel", urgent=True, supportsCancelRequest=True)
async def cancel(session: Session, arguments: CancelArguments) -> None:
    if scope := session.unanswered.get(arguments.request_id or -1):
        scope.cancel()
    if arguments.progress_id:
        session.editor.cancel_progress(arguments.progress_id)
