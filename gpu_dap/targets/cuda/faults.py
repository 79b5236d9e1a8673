"""Finds the lane behind a device fault.

The hardware reports a bad access for a whole warp, some instructions late. The faulting instruction is
known, so each lane's address can be read from its registers and tried.
"""

from __future__ import annotations

import re
from dataclasses import replace

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import evaluate
from gpu_dap.mi.records import Fields
from gpu_dap.model.lanes import Frame, Lane, Place
from gpu_dap.model.ranges import in_blocks
from gpu_dap.model.stops import Fault
from gpu_dap.targets.cuda import lines, sass
from gpu_dap.targets.cuda.diagnosis import Diagnosis
from gpu_dap.targets.cuda.snapshot import CudaSnapshot, is_runtime
from gpu_dap.targets.host.stacks import frame_before

_MAX_ACCESSES = 16
_MAX_WINDOWS = 64
_BAD_ADDRESS = re.compile(r"address|target block not present", re.IGNORECASE)
_OVERFLOW = "Recurse less deeply, or give each thread more stack with cudaDeviceSetLimit(cudaLimitStackSize, …)."


async def diagnose(now: CudaSnapshot, record: Fields, reported: Lane) -> Diagnosis:
    name = record.get("exception_name") or record.get("signal-meaning", "Device fault")
    fault = Fault(name, name, reported, on_device=True)
    if "Assert" in name:
        failed = replace(fault, description=f"An assertion failed in {reported.position}", suspects=(reported,))
        # The lane stands after the call that reports it.
        return Diagnosis(failed, frozenset([reported]), (await frame_before(now.mi, now.stacks, reported, sass.SIZE),))
    warp = await now.device.warp_of(reported)
    if not warp:
        return Diagnosis(fault)
    recorded = parsing.address(record.get("pc", ""))
    listing = await now.places.listing(Place(reported), recorded or warp.address)
    everyone = tuple(warp.lanes(warp.active | warp.divergent))
    frames = await _frames_at(now, record, reported, recorded)
    # For a warp that has waited at a fence, the GPU may not say which access it was.
    accesses = [at for at in sorted(listing, reverse=True) if at < warp.address and listing[at].space]
    for address in [recorded] * (recorded in listing) or accesses[:_MAX_ACCESSES]:
        code, index, is_straight = _code_around(listing, address, warp.address)
        # Lanes that wait elsewhere may have diverged after the instruction, but only past a branch.
        lanes = list(warp.lanes(warp.active) if is_straight else everyone)
        access, suspects = await _suspects(now, lanes, code, index, name)
        if recorded or any(at is not None for at in suspects.values()):
            access = sass.tried_store(listing, address) or access
            if code[index].space == "local" and "Misaligned" not in name and _is_in_own_frame(code[index]):
                fault = replace(fault, name="Stack overflow", details=_OVERFLOW)
            verdict = _verdict(replace(fault, instruction=access.text), access, suspects or dict.fromkeys(lanes))
            return Diagnosis(verdict, frozenset(lanes), frames or await lines.frames_at(now, reported, address))
    if "Stack Overflow" in name and reported in (active := list(warp.lanes(warp.active))):
        others = f", and {len(active) - 1} other lanes of its warp" * (len(active) > 1)
        description = f"Stack overflow in {reported.position}{others}"
        return Diagnosis(replace(fault, description=description, suspects=tuple(active), details=_OVERFLOW))
    cause = (
        "The GPU did not record the instruction" if listing else "The code can't be disassembled (is nvdisasm on PATH?)"
    )
    description = f"{name} by one of {len(everyone)} candidates, in the warp of {reported.position}"
    description = description if len(everyone) > 1 else f"{name} by {reported.position}"
    who = f"any of the warp's {len(everyone)} lanes may be to blame," if len(everyone) > 1 else "it may be"
    details = f"{cause}, so {who} on this line or an earlier one."
    return Diagnosis(
        replace(fault, description=description, suspects=everyone, details=details), frozenset(everyone), frames
    )


async def _suspects(
    now: CudaSnapshot, lanes: list[Lane], code: list[sass.Instruction], index: int, fault: str
) -> tuple[sass.Instruction, dict[Lane, int | None]]:
    """The access that was bad, and the lanes that may have made it, with their addresses where those are known."""
    candidates: dict[Lane, int | None] = {}
    for access in code[index].accesses if code[index].space and _BAD_ADDRESS.search(fault) else ():
        own = [*code[:index], access, *code[index + 1 :]]
        suspects = await _bad_ones(now, await addresses_accessed(now, lanes, own, index), access, "Misaligned" in fault)
        if any(at is not None for at in suspects.values()):
            return access, suspects
        if access.space == "global" and suspects:
            suspects = dict.fromkeys(await _bad_by_half(now, list(suspects), own, index, fault)) or suspects
        candidates |= suspects
    return code[index], candidates


def _is_in_own_frame(instruction: sass.Instruction) -> bool:
    """R1 is the stack pointer."""
    return bool(re.search(r"\[R1(?:\+0x\w{1,3})?\]", instruction.text))


def _verdict(fault: Fault, instruction: sass.Instruction, suspects: dict[Lane, int | None]) -> Fault:
    first, address = next(iter(suspects.items()))
    access = f"{instruction.width}-byte " * bool(instruction.width) + instruction.kind
    access = access if instruction.space or _BAD_ADDRESS.search(fault.name) else "instruction"
    space = f" {instruction.space}" if instruction.space in ("shared", "local") else ""
    where = "" if address is None else f" at{space} address {address:#x}"
    together = in_blocks((lane.group, lane.local) for lane in suspects)
    description = f"{fault.name}: {access}{where} by {first.position}"
    details = fault.details
    if len(suspects) > 1 and None not in suspects.values():
        description += f", one of {len(suspects)} lanes of its warp with a bad address"
        known = sorted(each or 0 for each in suspects.values())
        details = f"Lanes with a bad address: {together}, from {known[0]:#x} to {known[-1]:#x}"
    elif len(suspects) > 1:
        description = f"{fault.name}: {access} by one of {len(suspects)} candidates in {together}"
        is_readable = all(each.address_terms for each in instruction.accesses)
        cause = "The registers no longer tell" if is_readable else "gpu-dap can't tell from this instruction"
        details = f"{cause} which of these candidates it was."
        address = None
    return replace(
        fault,
        description=description,
        thread=first,
        address=address,
        suspects=tuple(suspects),
        details=details,
    )


def _code_around(
    listing: dict[int, sass.Instruction], address: int, reached: int
) -> tuple[list[sass.Instruction], int, bool]:
    """The instructions up to those that may have run since, the faulting one's index, and if none branches."""
    before = [listing[at] for at in range(address - sass.LOOK_BACK * sass.SIZE, address, sass.SIZE) if at in listing]
    ran = sass.between(listing, address, reached)
    since = [listing[at] for at in ran if at != address]
    if reached not in listing or any(instruction.opcode in ("CALL", "BRX", "JMX") for instruction in since):
        since.append(sass.ANYTHING)
    is_straight = not any(instruction.leaves or instruction is sass.ANYTHING for instruction in since)
    return [*before, listing[address], *since], len(before), is_straight


async def _histories(
    now: CudaSnapshot, lanes: list[Lane], code: list[sass.Instruction], index: int
) -> dict[Lane, sass.History]:
    """Of the lanes that executed the instruction."""
    names = sass.registers_needed(code, index)
    answers = await now.places.at_each([Place(lane) for lane in lanes], [evaluate(f"${name}") for name in names])
    found = {}
    for lane, results in zip(lanes, answers, strict=True):
        texts = [result.fields.get("value", "") for result in results] if isinstance(results, list) else []
        values = zip(names, texts, strict=False)
        found[lane] = sass.History(
            code, {name: int(text) & 0xFFFFFFFF for name, text in values if text.lstrip("-").isdecimal()}
        )
    return {lane: history for lane, history in found.items() if history.executed(index)}


async def _bad_by_half(
    now: CudaSnapshot, lanes: list[Lane], code: list[sass.Instruction], index: int, fault: str
) -> list[Lane]:
    """A load often overwrites half of its own address. These lanes' is bad whatever that half was."""
    bad, windows = [], await now.memory.windows()
    for lane, history in (await _histories(now, lanes, code, index)).items():
        low, high, distance = history.halves(index)
        if "Misaligned" in fault:
            is_bad = low is not None and (low + distance) % code[index].width != 0
        elif high is not None:
            is_bad = bool(windows) and windows.isdisjoint([high - 1, high, high + 1])
        elif low is not None and 0 < len(windows) <= _MAX_WINDOWS:
            is_bad = not any(
                [await now.memory.can_read(None, "global", (each << 32 | low) + distance) for each in windows]
            )
        else:
            is_bad = False
        bad += [lane] * is_bad
    return bad


async def addresses_accessed(
    now: CudaSnapshot, lanes: list[Lane], code: list[sass.Instruction], index: int
) -> dict[Lane, int | None]:
    addresses = {lane: history.address(index) for lane, history in (await _histories(now, lanes, code, index)).items()}
    if code[index].opcode == "ATOM" and None in addresses.values():
        return await _atomic_arguments(now, list(addresses))
    return addresses


async def _atomic_arguments(now: CudaSnapshot, lanes: list[Lane]) -> dict[Lane, int | None]:
    """With -G, an atomic is a routine that overwrites its address; the toolkit's wrapper still has it."""
    stack = await now.stacks.stack(lanes[0])
    if len(stack) < 2 or stack[0].line or not is_runtime(stack[1]):
        return dict.fromkeys(lanes)
    answers = await now.places.at_each([Place(lane, 1) for lane in lanes], [evaluate("address")])
    texts = (results[0].fields.get("value", "") if isinstance(results, list) else "" for results in answers)
    return {
        lane: parsing.address(text) if text.startswith("0x") else None for lane, text in zip(lanes, texts, strict=True)
    }


async def _bad_ones(
    now: CudaSnapshot, addresses: dict[Lane, int | None], instruction: sass.Instruction, misaligned: bool
) -> dict[Lane, int | None]:
    """The lanes whose address is bad, and those whose address is unknown."""
    bad: dict[Lane, int | None] = {}
    for lane, address in addresses.items():
        if address is None:
            bad[lane] = address
        elif misaligned:
            bad |= {lane: address} if address % instruction.width else {}
        elif not await now.memory.can_read(Place(lane), instruction.space or "", address, instruction.width):
            bad[lane] = address
    return bad


async def _frames_at(now: CudaSnapshot, record: Fields, lane: Lane, address: int) -> tuple[Frame, ...]:
    """The source position of the faulting instruction, then the one that it was inlined at."""
    if "line" not in record:
        return ()
    # cuda-gdb 12.4 leaves it out.
    function = record.get("function") or (await now.places.symbol(Place(lane), address)).name
    positions = [(record.get("inline_function", function), record["filename"], record["line"])]
    if "inline_line" in record:
        positions.append((function, record["inline_filename"], record["inline_line"]))
    files = [entry.get("fullname", "") for entry in (await now.mi.send("-file-list-exec-source-files"))["files"]]
    known = [frame.file for frame in await now.stacks.stack(lane) if frame.file] + files
    return tuple(
        Frame(
            0,
            str(name),
            address,
            next((path for path in known if path.endswith(f"/{file}")), file),
            int(line),
        )
        for name, file, line in positions
    )
