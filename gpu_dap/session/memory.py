"""Raw memory and disassembly."""

from __future__ import annotations

import base64
import binascii
import re

from pydantic import Field

from gpu_dap.model import names
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.protocol.connection import present
from gpu_dap.protocol.dispatch import Arguments
from gpu_dap.protocol.framing import Json
from gpu_dap.session.session import Session, router
from gpu_dap.values.disassembly import disassemble

MAX_READ = 4 << 20
MAX_WRITE = 64 << 10
MAX_INSTRUCTIONS = 2000


def format_reference(session: Session, address: MemoryAddress) -> str:
    """Memory that belongs to a lane or its group also names the space and the lane: `0x400@shared:7`."""
    if not address.place:
        return hex(address.offset)
    return f"{address.offset:#x}@{address.space}:{session.threads.number(address.place.thread)}"


def parse_reference(session: Session, reference: str) -> MemoryAddress:
    match = re.fullmatch(r"(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19})(?:@([a-z_]+):([0-9]{1,9}))?", reference.strip())
    if not match:
        raise UserError(
            f"`{reference[:100]}` is not a memory reference. Use one from a variable, or an address such as 0x1000."
        )
    offset = int(match[1], 16 if "x" in match[1].lower() else 10)
    return MemoryAddress(offset, match[2], Place(session.threads[int(match[3])])) if match[2] else MemoryAddress(offset)


class Located(Arguments):
    memory_reference: str
    offset: int = 0

    def address(self, session: Session) -> MemoryAddress:
        address = parse_reference(session, self.memory_reference) + self.offset
        if not 0 <= address.offset < 1 << 64:
            raise UserError("The offset leads outside the address space.")
        return address


class ReadArguments(Located):
    count: int = Field(ge=0, le=MAX_READ)


@router.request("readMemory", supportsReadMemoryRequest=True)
async def read_memory(session: Session, arguments: ReadArguments) -> Json:
    address = arguments.address(session)
    data = await session.halted_target().read_memory(address, arguments.count) if arguments.count else b""
    return present(
        address=hex(address.offset),
        data=base64.b64encode(data).decode(),
        unreadableBytes=arguments.count - len(data) or None,
    )


class WriteArguments(Located):
    data: str


@router.request("writeMemory", supportsWriteMemoryRequest=True)
async def write_memory(session: Session, arguments: WriteArguments) -> Json:
    target, address = session.changeable_target(), arguments.address(session)
    try:
        data = base64.b64decode(arguments.data, validate=True)
    except (binascii.Error, ValueError):
        raise UserError("`data` must be base64.") from None
    if len(data) > MAX_WRITE:
        raise UserError(f"At most {MAX_WRITE:,} bytes can be written at a time.")
    if data:
        if (readable := len(await target.read_memory(address, len(data)))) < len(data):
            raise UserError(f"There is no memory at {address.offset + readable:#x}, so nothing was written.")
        await target.write_memory(address, data)
        session.values_changed()
    return {"bytesWritten": len(data)}


class DisassembleArguments(Located):
    instruction_offset: int = Field(0, ge=-MAX_INSTRUCTIONS, le=MAX_INSTRUCTIONS)
    instruction_count: int = Field(ge=0, le=MAX_INSTRUCTIONS)


@router.request("disassemble", supportsDisassembleRequest=True)
async def disassemble_request(session: Session, arguments: DisassembleArguments) -> Json:
    target, address = session.halted_target(), arguments.address(session).offset
    wanted = range(arguments.instruction_offset, arguments.instruction_offset + arguments.instruction_count)
    return {
        "instructions": [
            present(
                address=hex(line.address),
                instruction=line.text or "??",
                symbol=names.function_name(line.symbol) or None,
                location=session.sources.describe(line.file) if line.file else None,
                line=session.sources.line_out(line.line) if line.file else None,
                presentationHint=None if line.text else "invalid",
            )
            for line in await disassemble(target, session.place(None), address, wanted)
        ]
    }
