"""Getting cuda-gdb onto a program, a process or a GPU core file."""

from __future__ import annotations

import os
import re

import anyio

from gpu_dap.control.debuggee import Debuggee
from gpu_dap.control.program import Program
from gpu_dap.control.snapshot import Snapshots
from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import DebuggerGone
from gpu_dap.mi.records import DebuggerError, Fields, Output
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.targets.cuda import tables
from gpu_dap.targets.cuda.missed import fault_record
from gpu_dap.targets.cuda.nvrtc import COMPILER, RuntimeCompiler
from gpu_dap.targets.cuda.origins import CudaOrigins
from gpu_dap.targets.cuda.probes.loading import DRIVER, Loader
from gpu_dap.targets.cuda.snapshot import GPU_CORE, CudaSnapshot
from gpu_dap.targets.cuda.toolkit import COMPLETE, OLDEST, Release
from gpu_dap.targets.host.lanes import list_host_threads
from gpu_dap.targets.host.lifecycle import HostLifecycle, attach_failure

_TOO_OLD = re.compile(r"[Ii]ncompatible|CUDBG_ERROR_(?:INCOMPATIBLE_API|INITIALIZATION_FAILURE)|initialization failed")
_SETTINGS = (
    "driver_logs off",
    # A failing call may be the only sign of a fault, so each one halts and is looked at.
    "api_failures stop",
    # For a register that is no longer live, the cache would give what it held at some earlier halt.
    "ptx_cache off",
)


def has_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


def debugger_arguments(config: Config, program: Program) -> list[str]:
    # Attaching by an MI command crashes cuda-gdb 13.0, and the program with it.
    attaching = ["-p", str(config.process_id)] if config.process_id else []
    return ["-iex", f"set sysroot {os.devnull}"] * _has_idle_driver(program) + attaching


def _has_idle_driver(program: Program) -> bool:
    """cuda-gdb would take it for a running one. So it is to find no library until it has attached."""
    return program.is_followed and program.links(DRIVER)


class CudaLifecycle(HostLifecycle):
    save_core_command = "gcore --no-cpu --cuda-core-file"

    def __init__(
        self,
        debuggee: Debuggee,
        snapshots: Snapshots[CudaSnapshot],
        compiler: RuntimeCompiler,
        loader: Loader,
        origins: CudaOrigins,
    ) -> None:
        super().__init__(debuggee)
        self._snapshots, self._compiler, self._loader = snapshots, compiler, loader
        self._origins = origins
        self._release: Release | None = None
        self._mi.subscribe_to_output(self._on_output)

    @property
    def _is_dated(self) -> bool:
        return bool(self._release and self._release < COMPLETE)

    def _on_output(self, output: Output) -> None:
        if _TOO_OLD.search(output.text):
            self._notices.say(
                f"cuda-gdb can't debug this GPU: {output.text.strip()} Use the cuda-gdb of a toolkit at least as "
                "new as the driver (`debuggerPath`).",
                once=True,
            )

    async def configure(self) -> None:
        self._release = release = Release.named_in((await self._mi.send("-gdb-version")).console)
        if release and release < OLDEST:
            raise UserError(
                f"cuda-gdb {release} is too old: gpu-dap needs {OLDEST} or later. Install a newer CUDA Toolkit, or "
                "for core files run `gpu-dap setup cuda-core`; then correct or remove `debuggerPath`."
            )
        await super().configure()
        await self._mi.pipeline([console(f"set cuda {setting}") for setting in _SETTINGS])
        if not self._program.core and (self._program.is_python or self._program.links("libnvrtc")):
            await self._compiler.install()
        # A program that is left running keeps its own code, and modules are rebuilt through files of ours.
        is_ours = self._debuggee.sees_the_start
        if is_ours:
            await self._origins.install()
        if is_ours and self._mi.machine.is_ours:
            await self._loader.install()
        elif self._debuggee.config.check:
            raise UserError("CUDA kernels can't be checked on another host. Run gpu-dap there, or remove `check`.")

    async def prepare_launch(self) -> None:
        await self._debuggee.libraries.be_selective(DRIVER, COMPILER)
        if not has_driver():
            self._notices.say(
                "No NVIDIA driver was found, so kernels can't run here and only host code will stop. "
                "Debug on a machine with a GPU, or open a GPU core file with `coreDumpPath`.",
                once=True,
            )

    async def attach(self, pid: int) -> None:
        """cuda-gdb has been attaching since it started, and doesn't always announce that it is done."""
        with anyio.move_on_after(60):
            while "running" in [thread["state"] for thread in (await self._mi.send("-thread-info"))["threads"]]:
                await anyio.sleep(0.1)
        if _has_idle_driver(self._program):
            if (await self._mi.send("-gdb-show sysroot"))["value"] == os.devnull:
                await self._mi.send("-gdb-set sysroot target:")
            await self.load_symbols()
            if vdso := re.search(r"AT_SYSINFO_EHDR.*(0x\w+)", (await self._mi.send(console("info auxv"))).console):
                await self._mi.pipeline([console(f"add-symbol-file-from-memory {vdso[1]}")])
        if not await list_host_threads(self._mi):
            raise attach_failure(pid, "cuda-gdb was refused.")
        self._debuggee.inferior.note_halted()

    async def open_core(self, path: str) -> Fields:
        if self._program.core_machine != GPU_CORE:
            return await super().open_core(path)
        try:
            result = await self._mi.send(f"-target-select cudacore {self._core_argument(path)}")
        except (DebuggerError, DebuggerGone) as error:
            raise UserError(
                f"cuda-gdb can't open {path}. The file is damaged, or comes from a newer CUDA than this debugger: "
                f"run `gpu-dap setup cuda-core` for a recent one. ({str(error)[:300]})"
            ) from None
        if self._is_dated:
            self._notices.say(
                f"cuda-gdb {self._release} may fail to read a struct's members in this core file. For one that can, "
                "run `gpu-dap setup cuda-core`, and remove any `debuggerPath`."
            )
        # Only the table of lanes tells of a failed assertion.
        lanes = tables.rows((await self._mi.pipeline(["-cuda-info-lanes"]))[0])
        meaning = result.fields.get("exception_name") or next(
            (row["exception"] for row in lanes if row["exception"] != "None"), None
        )
        return result.fields | (fault_record(meaning) if meaning else {})

    async def save_core(self, path: str) -> None:
        if self._is_dated and "--cuda-core-file" not in (await self._mi.send(console("help gcore"))).console:
            raise UserError(
                f"cuda-gdb {self._release} can't save a GPU core file. Use {COMPLETE} or later, or run the program "
                "alone with CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1."
            )
        if not await self._snapshots.now.device.launches():
            raise UserError("No kernel is running, so there is no GPU state to save. Stop in a kernel first.")
        await super().save_core(path)
