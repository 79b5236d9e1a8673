"""Instructions around an address, as many as an editor asks for."""

from __future__ import annotations

from dataclasses import dataclass

from gpu_dap.control.snapshot import Snapshot
from gpu_dap.mi import parsing
from gpu_dap.model.lanes import Place

_LONGEST_INSTRUCTION = 16


@dataclass(frozen=True)
class Line:
    address: int
    # Empty where there is no code.
    text: str = ""
    symbol: str = ""
    file: str | None = None
    line: int = 0


async def _listing(now: Snapshot, place: Place, where: str) -> list[Line]:
    result = (await now.places.at(place, [f"-data-disassemble {where} -- 4"]))[0]
    return [
        Line(
            parsing.address(entry["address"]),
            entry["inst"],
            entry.get("func-name", ""),
            group.get("fullname"),
            int(group.get("line", 0)),
        )
        for group in (result["asm_insns"] if result.ok else [])
        for entry in group.get("line_asm_insn", [group] if "inst" in group else [])
    ]


async def disassemble(now: Snapshot, focus: Place, address: int, wanted: range) -> list[Line]:
    """The instructions whose positions, counted from the one at `address`, are in `wanted`.

    Only the function around the address is decoded: x86 can't be read backwards, and what follows a
    kernel is not code. Placeholders stand for the rest.
    """
    place = await now.memory.place_for_code(focus, address)
    lines = await _listing(now, place, f"-a {address:#x}")
    if not lines and wanted.stop > 0:
        lines = await _listing(now, place, f"-s {address:#x} -e {address + wanted.stop * _LONGEST_INSTRUCTION:#x}")
    lines = sorted(lines, key=lambda line: line.address) or [Line(address)]
    here = max((index for index, line in enumerate(lines) if line.address <= address), default=0)

    def at(index: int) -> Line:
        if index < 0:
            return Line(max(0, lines[0].address + index))
        return (
            lines[index] if index < len(lines) else Line(lines[-1].address + _LONGEST_INSTRUCTION + index - len(lines))
        )

    return [at(here + position) for position in wanted]
