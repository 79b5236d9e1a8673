"""From a debugger that has just been started, to a process that is ready to run or is halted."""

from __future__ import annotations

from collections.abc import Sequence

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.halts import Halt, Hook
from gpu_dap.control.target import Lifecycle
from gpu_dap.job.typed import check_command
from gpu_dap.mi.commands import as_typed, console
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.config import SetupCommand
from gpu_dap.model.errors import UserError
from gpu_dap.model.stops import Stop
from gpu_dap.targets.vendor import Vendor


async def configure(debuggee: Debuggee, vendor: Vendor, lifecycle: Lifecycle) -> None:
    mi, config = debuggee.mi, debuggee.config
    if vendor.signature and (await mi.send(f"-info-gdb-mi-command {vendor.signature}"))["command"]["exists"] != "true":
        raise UserError(
            f"The target `{vendor.name}` needs {vendor.debugger_name}, and this debugger is another. "
            f"{vendor.install_hint}, and correct or remove `debuggerPath`."
        )
    await lifecycle.configure()
    if config.sysroot:
        await mi.send(console(f"set sysroot {config.sysroot}"))
    own = [SetupCommand(text=text) for text in config.init_commands]
    for key, commands in (("setupCommands", config.setup_commands), ("initCommands", own)):
        for command in commands:
            await _run(debuggee, lifecycle, command, key)
    if config.setup_commands or own:
        await debuggee.sites.reconcile()


async def _run(debuggee: Debuggee, lifecycle: Lifecycle, command: SetupCommand, key: str) -> None:
    try:
        check_command(command.text.strip())
        (result,) = await debuggee.mi.pipeline([as_typed(command.text)])
        if not result.ok and "symbol" in result.message:
            # Most settings must come before the symbols are read, and `watch total` after.
            await lifecycle.load_symbols()
            (result,) = await debuggee.mi.pipeline([as_typed(command.text)])
        if result.check().console:
            debuggee.notices.say(result.console.removesuffix("\n"))
    except UserError as error:
        if not command.ignore_failures:
            raise UserError(f"`{command.text}` in `{key}` failed: {error}") from None


async def load(debuggee: Debuggee, vendor: Vendor, lifecycle: Lifecycle, streams: Sequence[str]) -> None:
    """Make ready to run the program, with these files as its standard streams."""
    await lifecycle.load_symbols()
    debuggee.program.env |= vendor.environment(debuggee.config, debuggee.program, debuggee.scratch)
    await lifecycle.prepare_launch()
    await debuggee.inferior.prepare(debuggee.program, streams, debuggee.scratch)


async def stop_at_entry(debuggee: Debuggee) -> None:
    async def entered(halt: Halt) -> Stop:
        await debuggee.sites.delete(hook.sites)
        return Stop("entry", halt.thread, "At the start of main")

    hook = Hook(entered)
    await debuggee.sites.insert(hook, ["-f --qualified main"])


async def connect(debuggee: Debuggee, lifecycle: Lifecycle, address: str) -> bool:
    """To a gdbserver, whose `address` is a host and a port. Tells whether the server says it started the program."""
    mi, inferior = debuggee.mi, debuggee.inferior
    await lifecycle.load_symbols()
    inferior.is_local = False
    try:
        await inferior.resume(lambda: mi.send(f"-target-select remote {address}"))
    except DebuggerError as error:
        raise UserError(
            f"Can't debug through {address}: {str(error).rstrip('.')}. Start the server there first, as "
            "`gdbserver :PORT PROGRAM` or `gdbserver --attach :PORT PID`, and check `serverAddress`."
        ) from None
    await inferior.until_halted()
    return 'received: "0"' in (await mi.pipeline([console("maintenance packet qAttached")]))[0].console
