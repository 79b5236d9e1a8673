"""A program that is held by a gdbserver or cuda-gdbserver."""

from __future__ import annotations

from gpu_dap.mi.commands import console
from gpu_dap.model.errors import UserError
from gpu_dap.model.stops import Halt
from gpu_dap.targets.base import Target


async def connect(target: Target, address: str) -> Halt:
    """`address` has been checked to be a host and a port."""
    await target.load_symbols()
    target.inferior.is_local = False
    target.inferior.resuming()
    result = (await target.mi.pipeline([f"-target-select remote {address}"]))[0]
    if not result.ok:
        target.inferior.executing = False
        raise UserError(
            f"Can't debug through {address}: {result.message.rstrip('.')}. Start the server there first, as "
            "`gdbserver :PORT PROGRAM` or `gdbserver --attach :PORT PID`, and check `serverAddress`."
        )
    await target.inferior.until_halted()
    return await target.interpret(target.inferior.take_halt())


async def started_the_program(target: Target) -> bool:
    """False if the server attached to it, or doesn't say."""
    answer = (await target.mi.pipeline([console("maintenance packet qAttached")]))[0]
    return 'received: "0"' in answer.console
