"""Raw memory and disassembly."""

from __future__ import annotations

import base64
import binascii
import re

from pydantic import Field

from gpu_dap.job.process import Process
from gpu_dap.model import names
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import HostThread, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.protocol import messages
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.session.session import Session, router
from gpu_dap.session.view import Selection
from gpu_dap.values.disassembly import disassemble

MAX_READ = 4 << 20
MAX_WRITE = 64 << 10
MAX_INSTRUCTIONS = 2000


_REFERENCE = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19})(?:@([a-z_]*):([0-9]{1,9}))?")


def format_reference(session: Session, selection: Selection, address: MemoryAddress) -> str:
    """Memory of a lane, its group, or one process among several also names the space and a thread: `0x400@shared:7`."""
    if not address.place and not session.live_job().processes.origin(selection.process).prefix:
        return hex(address.offset)
    thread_id = session.view.threads.number((selection.process, (address.place or selection.place).thread))
    return f"{address.offset:#x}@{address.space}:{thread_id}"


def _parts(reference: str) -> re.Match[str]:
    if not (match := _REFERENCE.fullmatch(reference.strip())):
        raise UserError(
            f"`{reference[:100]}` is not a memory reference. Use one from a variable, or an address such as 0x1000."
        )
    return match


def offset_of(reference: str) -> int:
    digits = _parts(reference)[1]
    return int(digits, 16 if "x" in digits.lower() else 10)


def locate(session: Session, reference: str) -> tuple[Process, MemoryAddress]:
    """A bare address is in the process that has the focus."""
    _, space, thread_id = _parts(reference).groups()
    if not thread_id:
        return session.selection(None).process, MemoryAddress(offset_of(reference))
    process, thread = session.thread(int(thread_id))
    return process, MemoryAddress(offset_of(reference), space, Place(thread) if space else None)


class Located(Arguments):
    memory_reference: str
    offset: int = 0

    def locate(self, session: Session) -> tuple[Process, MemoryAddress]:
        process, address = locate(session, self.memory_reference)
        if not 0 <= address.offset + self.offset < 1 << 64:
            raise UserError("The offset leads outside the address space.")
        return process, address + self.offset


class ReadArguments(Located):
    count: int = Field(ge=0, le=MAX_READ)


@router.request("readMemory", supportsReadMemoryRequest=True)
async def read_memory(session: Session, arguments: ReadArguments) -> messages.ReadMemoryBody:
    process, address = arguments.locate(session)
    data = await process.now.memory.read(address, arguments.count) if arguments.count else b""
    text, missing = base64.b64encode(data).decode(), arguments.count - len(data)
    return present(messages.ReadMemoryBody(address=hex(address.offset), data=text, unreadableBytes=missing or None))


class WriteArguments(Located):
    data: str


@router.request("writeMemory", supportsWriteMemoryRequest=True)
async def write_memory(session: Session, arguments: WriteArguments) -> messages.WriteMemoryBody:
    session.check_changeable()
    process, address = arguments.locate(session)
    try:
        data = base64.b64decode(arguments.data, validate=True)
    except (binascii.Error, ValueError):
        raise UserError("`data` must be base64.") from None
    if len(data) > MAX_WRITE:
        raise UserError(f"At most {MAX_WRITE:,} bytes can be written at a time.")
    if data:
        if (readable := len(await process.now.memory.read(address, len(data)))) < len(data):
            raise UserError(f"There is no memory at {address.offset + readable:#x}, so nothing was written.")
        await process.now.memory.write(address, data)
        session.editor.invalidate("variables")
    return {"bytesWritten": len(data)}


class DisassembleArguments(Located):
    instruction_offset: int = Field(0, ge=-MAX_INSTRUCTIONS, le=MAX_INSTRUCTIONS)
    instruction_count: int = Field(ge=0, le=MAX_INSTRUCTIONS)


@router.request("disassemble", supportsDisassembleRequest=True)
async def disassemble_request(session: Session, arguments: DisassembleArguments) -> messages.DisassembleBody:
    (process, address), focus = arguments.locate(session), session.selection(None)
    place = focus.place if focus.process is process else Place(HostThread(1))
    wanted = range(arguments.instruction_offset, arguments.instruction_offset + arguments.instruction_count)
    return {
        "instructions": [
            present(
                messages.Instruction(
                    address=hex(line.address),
                    instruction=line.text or "??",
                    symbol=names.function_name(line.symbol) or None,
                    location=session.sources.describe(line.file) if line.file else None,
                    line=session.sources.line_out(line.line) if line.file else None,
                    presentationHint=None if line.text else "invalid",
                )
            )
            for line in await disassemble(process.now, place, address.offset, wanted)
        ]
    }
