"""A handler of SIGTRAP for the program. It never runs under a debugger, which takes that signal itself. No I/O.

Without one, a thread that comes to a breakpoint waits until that has been taken out, and goes on from its address. The
trap of a step or a watchpoint is ignored. Any other trap, and any in a forked child, has the effect that it had before.
"""

from __future__ import annotations

import signal
import struct

from gpu_dap.targets.host.assembler import Label, Memory
from gpu_dap.targets.host.origins.routines import Routines

TRAP = 0xCC
SIGACTION, MASK_SIZE = 13, 8
# The kernel's `struct sigaction`: the handler, its flags, the code that it returns to, and a mask.
ACTION = struct.Struct("<4Q")
# SA_SIGINFO, SA_RESTORER, SA_ONSTACK, SA_RESTART and SA_NODEFER.
_FLAGS = 0x5C000004
_SIGRETURN, _NANOSLEEP, _GETPID, _GETTID, _TKILL = 15, 35, 39, 186, 200
# In `siginfo_t`: where its code is, and that of a trap instruction.
_CODE, _BY_INSTRUCTION = 8, 0x80
_PC_IN_CONTEXT = 168
_NAP_NANOSECONDS, _NAPS = 2_000_000, 5000


def assemble(start: int, pid: int, old_action: int) -> tuple[bytes, bytes]:
    """Its code, and the action that installs it. `old_action` is the address of the program's own."""
    asm, restorer = Routines(), Label("restorer")
    with asm.routine("handler", 16) as done:
        asm("MOVSXD_R64_RM32", "r12", Memory("rsi", _CODE))
        asm.move("rbx", "rdx")
        with asm.block() as not_ours:
            asm.system_call(_GETPID)
            asm.jump_if("rax", "NE", pid, not_ours)
            asm.jump_if("r12", "LE", 0, not_ours)
            asm.jump_if("r12", "NE", _BY_INSTRUCTION, done)
            _wait_for_removal(asm, not_ours)
            asm("JMP_REL32_64", done)
        asm.system_call(SIGACTION, int(signal.SIGTRAP), old_action, 0, MASK_SIZE)
        asm.system_call(_GETTID)
        asm.system_call(_TKILL, "rax", int(signal.SIGTRAP))
    asm.put(restorer)
    asm.system_call(_SIGRETURN)
    code, labels = asm.assemble(start, {})
    return code, ACTION.pack(start, _FLAGS, labels[restorer], 0)


def _wait_for_removal(asm: Routines, give_up: Label) -> None:
    """The thread's context is in rbx."""
    asm.move("r13", Memory("rbx", _PC_IN_CONTEXT))
    asm.apply("SUB", "r13", 1)
    asm.move("r14", _NAPS)
    with asm.loop() as removed:
        asm("MOVZX_R32_RM8", "eax", Memory("r13"))
        asm.jump_if("rax", "NE", TRAP, removed)
        asm.apply("SUB", "r14", 1)
        asm.jump_if("r14", "E", 0, give_up)
        asm.store("rsp", 0, _NAP_NANOSECONDS)
        asm.system_call(_NANOSLEEP, "rsp", 0)
    asm.move(Memory("rbx", _PC_IN_CONTEXT), "r13")
