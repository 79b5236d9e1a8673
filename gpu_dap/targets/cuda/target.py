"""The `cuda` target."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import anyio

from gpu_dap.mi.commands import console, evaluate, quote
from gpu_dap.mi.debugger import Debugger, DebuggerGone
from gpu_dap.mi.records import DebuggerError, Fields, Output, Record
from gpu_dap.model import builtins, expressions
from gpu_dap.model.breakpoints import Binding, Breakpoint, Data, SourceLine
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import Filter
from gpu_dap.model.grid import Vec3, vec3
from gpu_dap.model.lanes import Crowd, Frame, HostThread, Lane, LaneState, Launch, Place, Thread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Cause, Fault, Halt
from gpu_dap.targets import parsing, toolchains
from gpu_dap.targets.base import Hit, Observer, Scope, Target
from gpu_dap.targets.checks import Check, first_line
from gpu_dap.targets.cuda import faults
from gpu_dap.targets.cuda.device import Device, focus_command
from gpu_dap.targets.cuda.memory import SPACE, DeviceMemory
from gpu_dap.targets.cuda.tables import Warp
from gpu_dap.targets.program import Program

_FRAMEWORKS = frozenset(["numba", "triton", "cupy", "torch", "pycuda", "cuda", "jax", "warp"])
_TOOLKIT_SOURCE = re.compile(
    r"/(?:cuda[^/]*|targets/[\w-]+-linux|nvidia/[^/]+)/include/|/site-packages/(?:numba|triton)"
)
_API_ERROR = "CUDA API ERROR"
_MAX_NAMED_BLOCKS = 64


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
    save_core_command = "gcore --no-cpu --cuda-core-file"
    evaluates_lanes_alike = True

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        super().__init__(mi, config, program, scratch, observer)
        self.device = Device(mi)
        self.memory = DeviceMemory(self)
        self._diagnosis: faults.Diagnosis | None = None
        # Breakpoints whose condition cuda-gdb checks itself.
        self._delegated: set[Breakpoint] = set()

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
    def arguments(cls, config: Config) -> list[str]:
        # Attaching by an MI command crashes cuda-gdb 13.0, and the program with it.
        return ["-p", str(config.process_id)] if config.process_id else []

    async def configure(self) -> None:
        await super().configure()
        settings = [
            "driver_logs off",
            f"break_on_launch {'application' if self.config.break_on_launch else 'none'}",
        ]
        await self.mi.pipeline([console(f"set cuda {setting}") for setting in settings])

    async def load(self, streams: Sequence[str]) -> None:
        if not has_driver():
            self.observer.say(
                "No NVIDIA driver was found, so kernels can't run here and only host code will stop. "
                "Debug on a machine with a GPU, or open a GPU core file with `coreDumpPath`."
            )
        await super().load(streams)

    async def attach(self, pid: int) -> Halt:
        with anyio.move_on_after(60):
            while self.inferior.pid and not self.inferior.unread_halt and not self.mi.gone:
                await anyio.sleep(0.05)
        if not self.inferior.unread_halt:
            raise self._attach_failure(pid, "cuda-gdb was refused.")
        return await self.interpret(self.inferior.take_halt())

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
        died = re.search(r"terminated with signal (CUDA_\w+), (.*)\.|CUDA Exception: (.*)", result.console)
        meaning = result.fields.get("exception_name") or (died and (died[2] or died[3]))
        signal = {"reason": "signal-received", "signal-name": "CUDA_EXCEPTION", "signal-meaning": meaning}
        return await self.interpret(result.fields | (signal if meaning else {}))

    async def save_core(self, path: str) -> None:
        if not await self.launches():
            raise UserError("No kernel is running, so there is no GPU state to save. Stop in a kernel first.")
        await super().save_core(path)

    async def set_api_errors(self, stop: bool) -> None:
        await self.mi.pipeline([console(f"set cuda api_failures {'stop' if stop else 'ignore'}")])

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

    def forget(self) -> None:
        super().forget()
        self.device.forget()
        self._diagnosis = None

    async def interpret(self, record: Fields) -> Halt:
        halt = await super().interpret(record)
        if halt.cause is Cause.BREAKPOINT and "bkptno" not in record and isinstance(halt.thread, Lane):
            # The kernels of Thrust and CUB are not what the user came for.
            return replace(halt, cause=Cause.INTERNAL if self.is_runtime(halt.frame) else Cause.LAUNCH)
        return halt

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
        name = halt.record.get("signal-name", "")
        if name == _API_ERROR:
            return Fault("CUDA API error", halt.record["signal-meaning"], halt.thread)
        if not name.startswith("CUDA_EXCEPTION"):
            return await super().fault(halt)
        if isinstance(halt.thread, HostThread):
            meaning = halt.record.get("signal-meaning", name)
            cure = "Its warp had exited when the GPU reported it. Build with `nvcc -G`, or use compute-sanitizer."
            return Fault(meaning, f"{meaning} on the GPU, by an unknown lane", halt.thread, details=cure)
        self._diagnosis = await faults.diagnose(self, halt.record, halt.thread)
        return self._diagnosis.fault

    def is_device_fault(self, halt: Halt) -> bool:
        return str(halt.record.get("signal-name")).startswith("CUDA_EXCEPTION")

    # Breakpoints

    async def add_breakpoint(self, point: Breakpoint) -> None:
        await super().add_breakpoint(point)
        expression = builtins.expand_maths(point.condition.expression)
        if expression and not point.condition.filter and not point.needs_every_lane:
            # Given at insertion, a condition on a kernel that isn't loaded yet makes no breakpoint at all.
            await self.mi.pipeline([f"-break-condition --force {number} {quote(expression)}" for number in point.sites])
            await self.breakpoints.refresh(point)
            self._delegated.add(point)

    async def check_watchable(self, data: Data) -> None:
        if await self.memory.holds(data.address):
            raise UserError("cuda-gdb's watchpoints never fire on device memory.")
        await super().check_watchable(data)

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
        """One halt stands for every warp that is at a breakpoint, and resuming passes them all."""
        lane = halt.thread
        hits = [] if isinstance(lane, Lane) else await super().hits(halt, only_its_warp)
        if halt.cause not in (Cause.BREAKPOINT, Cause.LAUNCH, Cause.INTERRUPT) or (only_its_warp and hits):
            return hits
        launches = list((await self.device.launches()).values())
        for point in self.breakpoints:
            addresses = {site.address for site in point.all_sites if site.enabled}
            here = isinstance(lane, Lane) and halt.frame.address in addresses
            if here and isinstance(lane, Lane) and lane.launch.grid not in point.grids:
                point.note_grid(lane.launch.grid)
                self.observer.breakpoints_changed()
            if point in self._delegated or point.foreign:
                hits += [Hit(point, [lane])] if here and halt.cause is Cause.BREAKPOINT else []
                continue
            if only_its_warp:
                warps = [*filter(None, [await self.device.warp_of(lane)])] if here and isinstance(lane, Lane) else []
            else:
                warps = await self._warps_to_search(point.condition.filter, launches) if addresses else []
            if arrived := [warp for warp in warps if warp.address in addresses]:
                hits.append(Hit(point, _matching(point.condition.filter or Filter(), arrived)))
        return hits

    async def _warps_to_search(self, wanted: Filter | None, launches: list[Launch]) -> list[Warp]:
        blocks = []
        for launch in launches:
            grid = launch.grid
            bounds = (wanted or Filter()).bounds(grid)
            if all(bounds):
                first, last = (
                    grid.group_of(vec3(s[0] for s in bounds)),
                    grid.group_of(vec3(s[-1] for s in bounds)),
                )
                spans = [range(low, high + 1)[: _MAX_NAMED_BLOCKS + 1] for low, high in zip(first, last, strict=True)]
                blocks += [
                    (launch, vec3(block[::-1]))
                    for block in itertools.islice(itertools.product(*spans[::-1]), _MAX_NAMED_BLOCKS + 1)
                ]
        return await (self.device.warps() if len(blocks) > _MAX_NAMED_BLOCKS else self.device.warps_of(blocks))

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
            if warp.first_active.launch == launch:
                firsts.setdefault(warp.first_active.group, warp)
        examples = {warp.address: warp.first_active for warp in firsts.values()}
        frames = {address: (await self.frames(lane))[0] for address, lane in examples.items()}
        return [(warp.first_active, frames[warp.address]) for warp in firsts.values()]

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        await self.device.warps_of((lane.launch, lane.group) for lane in lanes)
        states = {}
        for lane in lanes:
            if (warp := await self.device.warp_of(lane)) and warp.holds(lane, warp.active | warp.divergent):
                states[lane] = LaneState.ACTIVE if warp.holds(lane, warp.active) else LaneState.INACTIVE
        return states

    async def frames(self, thread: Thread) -> list[Frame]:
        shown = await super().frames(thread)
        if not self._diagnosis or thread not in self._diagnosis.lanes or not shown:
            return shown
        # The warp has run on past the fault. Show the line that made it.
        culprit = next((frame for frame in self._diagnosis.frames if self.is_users(frame)), None)
        stack = await self.stack(thread)
        name = _bare(culprit.function) if culprit else None
        still_there = next((frame for frame in stack if _bare(frame.function) == name), None)
        if not culprit:
            return shown
        if not still_there:
            return [replace(culprit, has_variables=False), *shown]
        top = replace(still_there, file=culprit.file, line=culprit.line, address=culprit.address)
        return [top, *(frame for frame in shown if frame.level > top.level)]

    def is_runtime(self, frame: Frame) -> bool:
        library = os.path.basename(frame.library or "")
        return bool(_TOOLKIT_SOURCE.search(os.path.normpath(frame.file or "."))) or library.startswith("libcuda")

    # Values

    async def reachable(self, place: Place, pointer: str) -> str:
        if place.lane:
            return pointer
        value, kind = await self.at(place, [evaluate(pointer), console(f"whatis *{expressions.operand(pointer)}")])
        offset = parsing.address(value.fields.get("value", "").partition('"')[0])
        if not (
            kind.ok and offset and not value["value"].startswith("{") and await self.memory.holds(MemoryAddress(offset))
        ):
            return pointer
        return f"((@global {self.plain_type(kind.console.removeprefix('type = ').strip())}*){offset:#x})"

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
        return re.sub(r"\*\s+(?=\*|$)", "*", SPACE.sub(" ", type_name)).strip()

    def address_of(self, place: Place, pointer: str, pointer_type: str) -> MemoryAddress:
        offset = parsing.address(pointer)
        pointee = SPACE.search(pointer_type.rpartition("*")[0].rpartition("*")[2])
        if not place.lane or not pointee or pointee[1] in ("global", "managed_global", "managed"):
            return MemoryAddress(offset)
        # cuda-gdb 13.2 tags such an address in its top bits.
        return MemoryAddress(offset if pointee[1] == "generic" else offset & 0xFFFFFFFF, pointee[1], place)

    async def _resolved(self, address: MemoryAddress) -> MemoryAddress:
        """A generic address is global, or lies in the window of its lane's shared or local memory."""
        if address.space != "generic":
            return address
        if await self.memory.can_read(address.place, "global", address.offset):
            return MemoryAddress(address.offset)
        return address

    async def read_memory(self, address: MemoryAddress, count: int) -> bytes:
        address = await self._resolved(address)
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
        address = await self._resolved(address)
        if await self.memory.holds(address):
            await self.memory.write(address, data)
        else:
            await super().write_memory(address, data)


def _matching(wanted: Filter, warps: list[Warp]) -> Iterator[Lane]:
    for warp in warps:
        grid = warp.first_active.launch.grid
        yield from (lane for lane in warp.lanes(warp.active) if wanted.matches(grid, lane.item))


def _changes_program(command: str) -> bool:
    return command.startswith(("-exec-", "-var-assign")) or (
        command.startswith("-data-evaluate-expression") and expressions.writes(command.partition('"')[2])
    )


def _bare(function: str) -> str:
    return function.partition("(")[0]
