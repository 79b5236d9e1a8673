"""Puts our routines into the program, and four of them in the way of the runtime's functions."""

from __future__ import annotations

import struct
from collections.abc import Collection
from dataclasses import dataclass

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.mi.commands import console
from gpu_dap.mi.records import DebuggerError
from gpu_dap.model.config import CHECK_NAMES, CheckName
from gpu_dap.model.lanes import HostThread
from gpu_dap.targets.cpu.checking.compiler import CODE_SPACE, Compiled, Routine, compiled
from gpu_dap.targets.cpu.checking.instrumenting import CALLED_BY_KERNELS
from gpu_dap.targets.cpu.checking.routines import allocations, groups, parsing, parts
from gpu_dap.targets.cpu.checking.routines.language import FIELDS
from gpu_dap.targets.cpu.checking.routines.state import Shared
from gpu_dap.targets.cpu.hooks import CpuHooks
from gpu_dap.targets.cpu.stamps import packed
from gpu_dap.targets.host.assembler import moved_away
from gpu_dap.targets.host.hooks import EXECUTABLE

# It does nothing but to give a name, so the routines call it in order to halt.
BELL = "_ZNK5Intel6OpenCL9Framework9USMBuffer11GetTypeNameEv"
_STORE, _KERNEL = "5Intel6OpenCL9Framework28GenericMemObjectBackingStore", "5Intel6OpenCL13DeviceBackend6Kernel"
# Both are by the fields of `Shared` through which the routines reach them.
_CALLED = {
    "bell": BELL,
    "calloc": "__libc_calloc",
    "free": "__libc_free",
    "mmap": "mmap",
    "munmap": "munmap",
    "data_of_store": f"_ZNK{_STORE}10GetRawDataEv",
    "size_of_store": f"_ZNK{_STORE}14GetRawDataSizeEv",
    "parameters_of": f"_ZNK{_KERNEL}15GetKernelParamsEv",
    "sub_buffers_table": "_ZTVN5Intel6OpenCL9CPUDevice21CPUDevMemorySubObjectE",
    "parse_text": "_ZN4llvm11parseIRFileENS_9StringRefERNS_12SMDiagnosticERNS_11LLVMContextENS_15ParserCallbacksE",
}
_REPLACED: dict[Routine, str] = {
    allocations.construct_store: f"_ZN{_STORE}C2EmPK16_cl_image_formatjPKmS7_PvmmbS8_jP25IOCLDevRawMemoryAllocator",
    allocations.delete_store: f"_ZN{_STORE}D0Ev",
    groups.run_group: f"_ZThn8_NK{_KERNEL}8RunGroupEPKvPKmPv",
    parts.extract_arguments: "_ZN5Intel6OpenCL9CPUDevice17DispatcherCommand20ExtractNDRangeParamsEPvPKN4llvm"
    "14KernelArgumentEPKjjPNSt3__16vectorIP22_cl_mem_obj_descriptorNSA_9allocatorISD_EEEEPNSB_IcNSE_IcEEEE",
}
# `movabs` and `jmp *%rax`, as rax holds no argument.
_JUMP_IN = struct.Struct("<2sQ2s")
_MOVED_SIZE = 128


def all_routines() -> Compiled:
    return compiled(*CALLED_BY_KERNELS, *_REPLACED, allocations.allocate, allocations.release, parsing.replace_module)


@dataclass(frozen=True)
class Installed:
    code: range
    addresses: dict[Routine, int]


async def install(debuggee: Debuggee, hooks: CpuHooks, thread: HostThread, checks: Collection[CheckName]) -> Installed:
    """Before the runtime has made a buffer. They stay for good: after a detach they tell nobody."""
    routines = all_routines()
    fields = {name: await hooks.address_of(symbol) for name, symbol in _CALLED.items()}
    entries = {routine: await hooks.address_of(symbol) for routine, symbol in _REPLACED.items()}
    start = await hooks.allocate(thread, CODE_SPACE + Shared.SIZE, EXECUTABLE)
    addresses, data = {routine: start + offset for routine, offset in routines.offsets.items()}, start + CODE_SPACE
    await hooks.write(start, routines.code)
    for index, (routine, entry) in enumerate(entries.items(), 1):
        fields[routine.__name__] = moved = data - index * _MOVED_SIZE
        if not (original := moved_away(await hooks.read(entry, 32), entry, _JUMP_IN.size)):
            raise DebuggerError(f"The start of `{_REPLACED[routine]}` can't be moved.")
        await hooks.write(moved, original)
    fields["wanted"] = sum(1 << CHECK_NAMES.index(name) for name in {*checks})
    fields["allocator"] = table = data + FIELDS["allocator_table"][0]
    # After its two destructors.
    await hooks.write(table + 16, packed([addresses[allocations.allocate], addresses[allocations.release]]))
    for name, value in fields.items():
        await hooks.write(data + FIELDS[name][0], packed([value]))
    for routine, entry in entries.items():
        await hooks.write(entry, _JUMP_IN.pack(b"\x48\xb8", addresses[routine], b"\xff\xe0"))
    file = debuggee.mi.machine.scratch / f"checks-{start:x}.o"
    await debuggee.mi.machine.write(file, routines.file)
    # The table for unwinding is only read from the file, but it must have an address of its own.
    sections = f"-s .text {start:#x} -s .eh_frame {start + len(routines.code) + 7 & -8:#x}"
    await debuggee.mi.send(console(f"add-symbol-file {file} {sections}"))
    return Installed(range(start, data), addresses)
