"""The `cuda` target."""

from __future__ import annotations

import os
import re
import shutil
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import anyio

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger, DebuggerGone
from gpu_dap.mi.records import DebuggerError, Fields, Output, Record
from gpu_dap.model import builtins, expressions
from gpu_dap.model.breakpoints import Binding, Breakpoint, Data, SourceLine
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Crowd, Frame, HostThread, Lane, LaneState, Launch, Place, Thread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Cause, Fault, Halt, StepKind
from gpu_dap.targets import parsing, stepping, toolchains
from gpu_dap.targets.base import Hit, Observer, Scope, Target
from gpu_dap.targets.checks import Check, first_line
from gpu_dap.targets.cuda import arrivals, faults, sass, tables
from gpu_dap.targets.cuda.barriers import Barriers
from gpu_dap.targets.cuda.conditions import DelegatedConditions
from gpu_dap.targets.cuda.device import Device, focus_command
from gpu_dap.targets.cuda.late_faults import LateFaults
from gpu_dap.targets.cuda.memory import DeviceMemory, address_in, without_spaces
from gpu_dap.targets.cuda.nvrtc import RuntimeCompiler
from gpu_dap.targets.cuda.stepping import step_by_line
from gpu_dap.targets.cuda.tables import Warp
from gpu_dap.targets.cuda.watches import DeviceWatches
from gpu_dap.targets.cuda.witnesses import Witnesses
from gpu_dap.targets.hooks import Hooks
from gpu_dap.targets.program import Program

_FRAMEWORKS = frozenset(["numba", "triton", "cupy", "torch", "pycuda", "cuda", "jax", "warp"])
_TOOLKIT_SOURCE = re.compile(
    r"/(?:cuda[^/]*|targets/[\w-]+-linux|nvidia/[^/]+)/include/|/site-packages/(?:numba|triton)"
)
_STATIC_RUNTIME = re.compile(r"cuda[A-Z]|__cudart|libcudart_static|cudart::")
_API_ERROR = "CUDA API ERROR"
_FAULT_CODES = re.compile(
    r"Illegal_?(?:Address|Instruction)|Misaligned_?Address|Launch_?Fail|Invalid_?(?:Address_?Space|Pc\b)", re.I
)


def has_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


class CudaTarget(Target):
    name = "cuda"
    debugger_name = "cuda-gdb"
    install_hint = "Install the CUDA Toolkit or run `gpu-dap setup cuda-core`"
    never_bound_hint = (
        "A kernel needs `nvcc -G` or `-lineinfo`, a template must be instantiated, and the line must have code. "
        "If the file has moved since it was built, set `sourceFileMap`."
    )
    signature = "cuda-focus-switch"
    kernel_suffix = ".cu"
    save_core_command = "gcore --no-cpu --cuda-core-file"
    evaluates_lanes_alike = True

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        super().__init__(mi, config, program, scratch, observer)
        self.device = Device(mi)
        self.memory = DeviceMemory(self)
        self.conditions = DelegatedConditions(mi)
        self.witnesses = Witnesses(self)
        self._hooks = Hooks(self)
        self._watches = DeviceWatches(self)
        self._late_faults = LateFaults(self)
        self._barriers = Barriers(self)
        self._stops_on_api_errors = self._halts_at_launches = self._has_faulted = False
        self._diagnosis: faults.Diagnosis | None = None

    @classmethod
    def claims(cls, program: Program) -> bool:
        if program.core:
            return program.core_machine == "EM_CUDA"
        if program.is_python and not program.links("libcuda."):
            return (
                "pyopencl" not in program.modules
                and has_driver()
                and (bool(_FRAMEWORKS & program.modules) or bool(cls.find_debugger(program)))
            )
        return ".nv_fatbin" in program.sections or program.links("libcuda.", "libcudart", "libnvrtc")

    @classmethod
    def find_debugger(cls, program: Program) -> str | None:
        homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
        toolkit = shutil.which("cuda-gdb") or shutil.which(
            "cuda-gdb", path=":".join(f"{home}/bin" for home in homes if home)
        )
        ours = toolchains.CUDA_CORE.tool("cuda-gdb")
        # A live program needs the debugger that matches its driver; a core, the newest.
        return (ours or toolkit) if program.core else (toolkit or ours)

    @classmethod
    def checks(cls) -> list[Check]:
        card = first_line("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        return [
            *super().checks(),
            Check("NVIDIA GPU and driver", card, "Install NVIDIA's driver. GPU core files open without one."),
        ]

    @classmethod
    def temporary_folder(cls, config: Config, program: Program, scratch: str) -> str:
        """The driver finds cuda-gdb's pipes through the program's own TMPDIR."""
        if config.process_id:
            own = re.search(rb"(?:^|\0)TMPDIR=([^\0]+)", Path(f"/proc/{config.process_id}/environ").read_bytes())
            return os.fsdecode(own[1]) if own else "/tmp"
        return scratch if program.core else program.variable("TMPDIR") or "/tmp"

    @classmethod
    def arguments(cls, config: Config) -> list[str]:
        # Attaching by an MI command crashes cuda-gdb 13.0, and the program with it.
        return ["-p", str(config.process_id)] if config.process_id else []

    async def configure(self) -> None:
        await super().configure()
        # A failing call may be the only sign of a fault, so each one halts and is looked at.
        await self.mi.pipeline([console("set cuda driver_logs off"), console("set cuda api_failures stop")])
        if not self.program.core and (self.program.is_python or self.program.links("libnvrtc")):
            await RuntimeCompiler(self, self._hooks).install()

    def environment(self) -> dict[str, str]:
        # CuPy would otherwise load a kernel built without debug information, or cache ours.
        return {"CUPY_CACHE_IN_MEMORY": "1"} if self.program.is_python else {}

    async def load(self, streams: Sequence[str]) -> None:
        if not has_driver():
            self.observer.say(
                "No NVIDIA driver was found, so kernels can't run here and only host code will stop. "
                "Debug on a machine with a GPU, or open a GPU core file with `coreDumpPath`."
            )
        await super().load(streams)

    async def attach(self, pid: int) -> Halt:
        """cuda-gdb has been attaching since it started, and doesn't always announce that it is done."""
        with anyio.move_on_after(60):
            while "running" in [thread["state"] for thread in (await self.mi.send("-thread-info"))["threads"]]:
                await anyio.sleep(0.1)
        if not await self.host_threads():
            raise self._attach_failure(pid, "cuda-gdb was refused.")
        return await self.interpret(self.inferior.take_halt() if self.inferior.unread_halt else {})

    async def open_core(self, path: str) -> Halt:
        if self.program.core_machine != "EM_CUDA":
            return await super().open_core(path)
        try:
            result = await self.mi.send(f"-target-select cudacore {self._core_argument(path)}")
        except (DebuggerError, DebuggerGone) as error:
            raise UserError(
                f"cuda-gdb can't open {path}. The file is damaged, or comes from a newer CUDA than this debugger: "
                f"run `gpu-dap setup cuda-core` for a recent one. ({str(error)[:300]})"
            ) from None
        self.inferior.pid = None
        # Only the table of lanes tells of a failed assertion.
        lanes = tables.rows((await self.mi.pipeline(["-cuda-info-lanes"]))[0])
        meaning = result.fields.get("exception_name") or next(
            (row["exception"] for row in lanes if row["exception"] != "None"), None
        )
        fault = {"reason": "signal-received", "signal-name": "CUDA_EXCEPTION", "signal-meaning": meaning}
        return await self.interpret(result.fields | (fault if meaning else {}))

    async def save_core(self, path: str) -> None:
        if not await self.launches():
            raise UserError("No kernel is running, so there is no GPU state to save. Stop in a kernel first.")
        await super().save_core(path)

    async def set_api_errors(self, stop: bool) -> None:
        self._stops_on_api_errors = stop

    def on_output(self, output: Output) -> None:
        if re.search(
            r"[Ii]ncompatible|CUDBG_ERROR_(?:INCOMPATIBLE_API|INITIALIZATION_FAILURE)|initialization failed",
            output.text,
        ):
            self.observer.say(
                f"cuda-gdb can't debug this GPU: {output.text.strip()} Use the cuda-gdb of a toolkit at least as "
                "new as the driver (`debuggerPath`).",
                once=True,
            )

    # Acting at a place

    def selection(self, place: Place) -> list[str]:
        if not place.lane:
            return super().selection(place)
        return [focus_command(place.lane), f"-stack-select-frame {place.level}"]

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        (results,) = await self.at_each([place], commands)
        if isinstance(results, UserError):
            raise results
        return results

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]:
        """`--thread` always means the host, and leaves the focus in doubt, so select and then act."""
        if any(_changes_program(command) for command in commands):
            # After a refused switch the commands would act on whichever lane has the focus.
            for place in places:
                await self.select(place)
        results = await self.mi.pipeline([line for place in places for line in (*self.selection(place), *commands)])
        size = 2 + len(commands)
        answers: list[list[Record] | UserError] = []
        for index, place in enumerate(places):
            thread, frame, *rest = results[index * size : (index + 1) * size]
            refusal = frame.message if thread.ok else f"{place.thread.name} is not running now."
            answers.append(rest if thread.ok and frame.ok else DebuggerError(refusal))
        return answers

    async def selected(self, before: Place, output: str) -> Place:
        focus, frame = await self.mi.pipeline(["-cuda-focus-query kernel block thread", "-stack-info-frame"])
        if focus.ok and (lane := await self.device.focused(focus["CudaFocus"])):
            return Place(lane, int(frame["frame"]["level"]))
        return await super().selected(before, output)

    # Running

    async def resume(self, place: Place | None, command: str) -> None:
        stepped = place.lane if place and command != stepping.CONTINUE else None
        await self.witnesses.arm(stepped, alone=bool(stepped) and command != StepKind.OUT.value)
        await super().resume(place, command)

    async def arm(self, stepping_at: Place | None) -> None:
        # While cuda-gdb steps a warp the host stands still, and only a waiting SIGINT is noticed.
        self.inferior.interrupt_signal = signal.SIGINT if stepping_at and stepping_at.lane else signal.SIGSTOP
        await self._late_faults.arm()
        wanted = bool(self.config.break_on_launch or self._watches or self._late_faults.wanted)
        if wanted != self._halts_at_launches:
            self._halts_at_launches = wanted
            await self.mi.send(console(f"set cuda break_on_launch {'application' if wanted else 'none'}"))

    def forget(self) -> None:
        super().forget()
        self.device.forget()
        self.memory.forget()
        self._diagnosis = None

    async def interpret(self, record: Fields) -> Halt:
        halt = await super().interpret(record)
        if halt.cause is not Cause.EXIT:
            await self.witnesses.on_halt()
        if record.get("signal-name") == _API_ERROR and not self._stops_on_api_errors and not self.is_device_fault(halt):
            return replace(halt, cause=Cause.INTERNAL)
        lane = halt.thread if isinstance(halt.thread, Lane) else None
        self._barriers.stepped = lane if halt.cause is Cause.STEP else None
        if isinstance(halt.thread, HostThread):
            await self.conditions.on_host_halt(halt)
            if serve := self._hooks.serving(record.get("bkptno")):
                await serve(halt.thread)
        if not lane or halt.cause is not Cause.BREAKPOINT:
            return halt
        is_launch = "bkptno" not in record
        await self._late_faults.on_halt(halt, is_launch)
        if is_launch and self._watches:
            await self._watches.stores.cover(lane)
        # The kernels of Thrust and CUB are not what the user came for.
        wanted = self.config.break_on_launch and not self.is_runtime(halt.frame)
        return replace(halt, cause=Cause.LAUNCH if wanted else Cause.INTERNAL) if is_launch else halt

    async def step(self, go: stepping.Go, thread: Thread, kind: StepKind) -> Halt | None:
        if isinstance(thread, Lane) and kind in (StepKind.OVER, StepKind.INTO):
            return await step_by_line(self, go, thread, kind)
        return await super().step(go, thread, kind)

    async def thread_of(self, record: Fields) -> Thread:
        lane = await self.device.focused(record["CudaFocus"]) if "CudaFocus" in record else None
        if lane and "frame" in record and "line" not in record["frame"] and not await self._has_lines(lane):
            self.observer.say(
                f"The kernel {lane.launch.kernel} has no line information. Build it with `nvcc -G` for lines and "
                "variables, or with `-lineinfo` for lines alone.",
                once=True,
            )
        return lane or await super().thread_of(record)

    async def _has_lines(self, lane: Lane) -> bool:
        return any(frame.line for frame in await self.stack(lane))

    async def fault(self, halt: Halt) -> Fault:
        meaning = halt.record.get("signal-meaning", "")
        if not self.is_device_fault(halt):
            is_api_error = halt.record.get("signal-name") == _API_ERROR
            return Fault("CUDA API error", meaning, halt.thread) if is_api_error else await super().fault(halt)
        self._has_faulted = True
        if isinstance(halt.thread, HostThread):
            description = f"A fault on the GPU, by an unknown lane. {meaning}"
            return Fault("Device fault", description, halt.thread, details=self._late_faults.cure)
        self._diagnosis = await faults.diagnose(self, halt.record, halt.thread)
        return self._diagnosis.fault

    def is_device_fault(self, halt: Halt) -> bool:
        name = str(halt.record.get("signal-name"))
        # After a fault, every call fails with the same code.
        is_first_sign = (
            name == _API_ERROR and not self._has_faulted and _FAULT_CODES.search(halt.record["signal-meaning"])
        )
        return name.startswith("CUDA_EXCEPTION") or bool(is_first_sign)

    # Breakpoints

    async def add_breakpoint(self, point: Breakpoint) -> None:
        await super().add_breakpoint(point)
        expression = builtins.expand_maths(point.condition.expression)
        if expression and not point.condition.filter and not point.needs_every_lane:
            await self.conditions.add(point, expression)
            await self.breakpoints.refresh(point)

    async def check_watchable(self, data: Data) -> None:
        if await self.memory.holds(address := await self.memory.resolved(data.address)):
            self._watches.check(replace(data, address=address))
        else:
            await super().check_watchable(data)

    async def add_watchpoint(self, point: Breakpoint, data: Data) -> None:
        point.location = data = replace(data, address=await self.memory.resolved(data.address))
        if not await self.memory.holds(data.address):
            await super().add_watchpoint(point, data)
            return
        await self._watches.add(point, data)

    async def remove_breakpoint(self, point: Breakpoint) -> None:
        self.witnesses.drop(point)
        await self.conditions.remove(point)
        if point in self._watches:
            await self._watches.remove(point)
        await super().remove_breakpoint(point)

    def binding(self, point: Breakpoint) -> Binding:
        location = point.location
        if any(site.rejects_condition for site in point.all_sites) and not any(
            site.enabled for site in point.all_sites
        ):
            return Binding(
                False,
                getattr(location, "line", None),
                f"cuda-gdb can't evaluate `{point.condition.expression}` at {location}, so the breakpoint is off. "
                "Use names that are in scope there.",
            )
        # Until its module loads, a kernel's line binds to a host stub or to some later line.
        binding = super().binding(point)
        if isinstance(location, SourceLine) and binding.line != location.line and not point.reached_line:
            binding = super().binding(replace(point, sites={}))
        if binding.pending:
            cure = "A kernel needs `nvcc -G` or `-lineinfo`, and a template must be instantiated."
            return replace(binding, message=f"{binding.message} {cure}")
        return binding

    async def hits(self, halt: Halt, only_its_warp: bool) -> list[Hit]:
        lane = halt.thread if isinstance(halt.thread, Lane) else None
        hits = await self._watches.hits(halt)
        if not lane:
            hosts = await super().hits(halt, only_its_warp)
            hits += [hit for hit in hosts if not self.conditions.fails(hit.breakpoint, halt)]
        for point in self.breakpoints:
            is_here = any(site.enabled and site.address == halt.frame.address for site in point.all_sites)
            arrived = lane if is_here else None
            if arrived and arrived.launch.grid not in point.grids:
                point.note_grid(arrived.launch.grid)
                self.observer.breakpoints_changed()
            if point.foreign:
                hits += [Hit(point, [arrived])] if arrived and halt.cause in (Cause.BREAKPOINT, Cause.STEP) else []
            elif hit := await arrivals.hit(self, point, halt, only_its_warp):
                hits.append(hit)
        return hits

    # Threads

    async def host_threads(self) -> list[HostThread]:
        return [] if self.program.core_machine == "EM_CUDA" else await super().host_threads()

    async def launches(self) -> list[Launch]:
        return list((await self.device.launches()).values())

    async def crowds(self, exact: bool) -> list[Crowd]:
        crowds = []
        for count, lanes in (await self.device.standing(exact)).values():
            if frames := await self.frames(next(iter(lanes))):
                crowds.append(Crowd(frames[0], count, lanes.__iter__))
        return crowds

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        warps = await self.device.warps_of([(lane.launch, lane.group)])
        own = await self.device.warp_of(lane)
        return [
            other
            for warp in warps
            if scope == "group" or warp == own
            for other in warp.lanes(warp.active | warp.divergent)
        ]

    async def running_groups(self, launch: Launch) -> list[tuple[Lane, Frame]]:
        firsts: dict[Vec3, Warp] = {}
        for warp in await self.device.warps():
            if warp.launch == launch:
                firsts.setdefault(warp.block, warp)
        examples = {warp.address: warp for warp in firsts.values()}
        frames = {address: (await self.frames(warp.first_active))[0] for address, warp in examples.items()}
        return [(warp.first_active, frames[warp.address]) for warp in firsts.values()]

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        await self.device.warps_of((lane.launch, lane.group) for lane in lanes)
        states = {}
        for lane in lanes:
            if (warp := await self.device.warp_of(lane)) and warp.holds(lane, warp.active | warp.divergent):
                states[lane] = LaneState.ACTIVE if warp.holds(lane, warp.active) else LaneState.INACTIVE
                if await self._barriers.distance(lane):
                    states[lane] = LaneState.AT_BARRIER
        return states

    async def listing(self, place: Place, address: int) -> dict[int, sass.Instruction]:
        """The function around the address. Empty if it can't be disassembled."""
        result = (await self.at(place, [f"-data-disassemble -a {address:#x} -- 0"]))[0]
        entries = result["asm_insns"] if result.ok else []
        return {parsing.address(entry["address"]): sass.Instruction.parse(entry["inst"]) for entry in entries}

    async def frames(self, thread: Thread) -> list[Frame]:
        shown = await super().frames(thread)
        if (
            isinstance(thread, Lane)
            and shown
            and not self._diagnosis
            and (back := await self._barriers.distance(thread))
        ):
            return [await self.frame_before(thread, back), *shown[1:]]
        if not self._diagnosis or thread not in self._diagnosis.lanes or not shown:
            return shown
        return self._diagnosis.as_at_fault(shown, await self.stack(thread), self.is_users)

    def is_runtime(self, frame: Frame) -> bool:
        library = frame.library_name
        if not frame.file and _STATIC_RUNTIME.match(frame.function):
            return True
        return bool(_TOOLKIT_SOURCE.search(os.path.normpath(frame.file or "."))) or library.startswith("libcuda")

    # Values

    async def reachable(self, place: Place, pointer: str) -> str:
        return pointer if place.lane else await self.memory.reach_from_host(place, pointer)

    async def place_for_code(self, focus: Place, address: int) -> Place:
        symbol = (await self.mi.pipeline([console(f"info symbol {address:#x}")]))[0].console
        if "section .text." in symbol:
            return (
                focus
                if focus.lane
                else Place(next((warp.first_active for warp in await self.device.warps()), focus.thread))
            )
        return (
            Place(next(iter(await self.host_threads()), focus.thread)) if focus.lane and "section" in symbol else focus
        )

    def plain_type(self, type_name: str) -> str:
        return without_spaces(type_name)

    def address_of(self, place: Place, pointer: str, pointer_type: str) -> MemoryAddress:
        return address_in(place, pointer, pointer_type)

    async def read_memory(self, address: MemoryAddress, count: int) -> bytes:
        address = await self.memory.resolved(address)
        if await self.memory.holds(address):
            return await self.memory.read(address, count)
        return await super().read_memory(address, count)

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        if not await self.memory.holds(address):
            return await super().read_bulk(address, count)
        data = await self.read_memory(address, count)
        if len(data) < count:
            raise DebuggerError(f"Cannot access device memory at address {address.offset + len(data):#x}")
        return data

    async def write_memory(self, address: MemoryAddress, data: bytes) -> None:
        address = await self.memory.resolved(address)
        if await self.memory.holds(address):
            await self.memory.write(address, data)
        else:
            await super().write_memory(address, data)


def _changes_program(command: str) -> bool:
    return command.startswith(("-exec-", "-var-assign")) or (
        command.startswith("-data-evaluate-expression") and expressions.writes(command.partition('"')[2])
    )
