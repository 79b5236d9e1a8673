"""The `cpu` target."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_dap.mi.commands import console
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields, Record
from gpu_dap.model import builtins
from gpu_dap.model.breakpoints import Binding, Breakpoint, Function, Instruction, SourceLine
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.lanes import Crowd, Frame, HostThread, Lane, LaneState, Launch, Place, Thread
from gpu_dap.model.stops import Cause, Halt, StepKind
from gpu_dap.targets import kernel_sources, stepping, toolchains
from gpu_dap.targets.base import Hit, Observer, Scope, Target
from gpu_dap.targets.breakpoints import specifications
from gpu_dap.targets.checks import Check, tool
from gpu_dap.targets.cpu import runtime
from gpu_dap.targets.cpu.builds import Builds
from gpu_dap.targets.cpu.code import BODY_PREFIX, ID_VARIABLES, CodeCache
from gpu_dap.targets.cpu.gates import Gates
from gpu_dap.targets.cpu.launches import LaunchWatch
from gpu_dap.targets.cpu.libraries import Libraries
from gpu_dap.targets.cpu.machine_code import CompiledFunction
from gpu_dap.targets.cpu.patches import Patches
from gpu_dap.targets.cpu.stepping import LaneStep
from gpu_dap.targets.cpu.workers import Worker, Workers
from gpu_dap.targets.hooks import Hooks
from gpu_dap.targets.program import Program

_SETUP = "Run `gpu-dap setup opencl` (or `sycl`)"


class CpuTarget(Target):
    name = "cpu"
    debugger_name = "gdb"
    install_hint = _SETUP
    shares_host_memory = True

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        super().__init__(mi, config, program, scratch, observer)
        self.code = CodeCache(mi)
        self.hooks = Hooks(self)
        self.workers = Workers(self, self.code)
        self._patches = Patches(self, self.hooks)
        self._gates = Gates(self, self._patches, self.code)
        self._launches = LaunchWatch(self)
        self._libraries = Libraries(mi)
        self._runtime_loaded = False
        # The one thread that runs while a work-item is stepped.
        self._stepped: HostThread | None = None
        self._locked = False

    @classmethod
    def claims(cls, program: Program) -> bool:
        return True

    @classmethod
    def find_debugger(cls, program: Program) -> str | None:
        toolchain = runtime.toolchain(program)
        return (toolchain and toolchain.tool("gdb")) or shutil.which("gdb")

    @classmethod
    def checks(cls) -> list[Check]:
        found = runtime.toolchain(None)
        icd = found.prefix if found else runtime.system_runtime()
        return [
            *super().checks(),
            Check("OpenCL runtime for CPUs", str(icd) if icd else None, "Run `gpu-dap setup opencl`."),
            tool(
                "SYCL compiler",
                toolchains.SYCL.tool("icpx") or shutil.which("icpx"),
                "Run `gpu-dap setup sycl`.",
            ),
        ]

    async def configure(self) -> None:
        await super().configure()
        if not self.program.core:
            await Builds(self, self.hooks, self.code).install()

    async def load(self, streams: Sequence[str]) -> None:
        await super().load(streams)
        if runtime.is_needed(self.program):
            await self._libraries.be_selective()

    def environment(self) -> dict[str, str]:
        variables = runtime.environment(self.program, self.scratch)
        if (
            runtime.is_needed(self.program)
            and "OCL_ICD_VENDORS" not in variables
            and not self.program.variable("OCL_ICD_VENDORS")
        ):
            raise UserError(f"Intel's OpenCL runtime for CPUs, which runs the kernels, was not found. {_SETUP}.")
        return variables

    def on_record(self, record: Record) -> None:
        if record.name == "library-loaded":
            self._libraries.on_loaded(record)
            self._runtime_loaded |= "libintelocl" in record.text
            if "libpocl" in record.text:
                self.observer.say(
                    f"The program has loaded PoCL, whose kernels have no work-item ids to debug. {_SETUP}, "
                    "and remove OCL_ICD_VENDORS from `env`.",
                    once=True,
                )
        super().on_record(record)

    # Acting at a place

    async def _host_place(self, place: Place) -> Place:
        if not (lane := place.lane):
            return place
        worker = await self._worker(lane)
        await self.workers.aim(worker, lane)
        return Place(worker.thread, self._level(worker, place))

    def _level(self, worker: Worker, place: Place) -> int:
        """The frames inside the barrier's function are those of the item whose turn it is."""
        return place.level if worker.lane == place.thread else max(place.level, worker.barrier_calls[0].frame.level)

    async def _worker(self, lane: Lane) -> Worker:
        if worker := await self.workers.running(lane):
            return worker
        raise DebuggerError(f"{lane.name} is not running now.")

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        return await super().at(await self._host_place(place), commands)

    async def select(self, place: Place) -> None:
        await super().select(await self._host_place(place))

    async def selected(self, before: Place, output: str) -> Place:
        now = await super().selected(before, output)
        worker = await self.workers.running(before.lane) if before.lane else None
        if isinstance(before.thread, HostThread):
            worker = await self.workers.on(before.thread) if self._runtime_loaded else None
        return Place(before.thread, now.level) if worker and now.thread == worker.lane else now

    async def resume_at(self, place: Place, command: str) -> None:
        await super().resume_at(Place(self._stepped or place.thread, place.level), command)

    # Running

    async def resume(self, place: Place | None, command: str) -> None:
        if self._stepped and command == stepping.CONTINUE:
            await self.mi.send(f"-thread-select {self._stepped.number}")
        await super().resume(place, command)

    async def arm(self, stepping_at: Place | None) -> None:
        await self._launches.arm()
        await self._gates.arm(self._stepped)
        if self._stepped or self._locked:
            # Another worker's halt would end the step, and work-groups don't wait for each other.
            self._locked = bool(self._stepped)
            await self.mi.pipeline([f"-gdb-set scheduler-locking {'on' if self._locked else 'off'}"])

    async def settle(self) -> None:
        halt = self.inferior.unread_halt
        if not (halt and str(halt.get("reason")).startswith("exited")):
            await self._patches.take_out(halt)
            if self._runtime_loaded and not self._stepped:
                await self._unbind_released_code()

    async def _unbind_released_code(self) -> None:
        """gdb keeps a breakpoint in a kernel that the program has released, and then can't resume."""
        sites = [(point, site) for point in self.breakpoints if not point.foreign for site in point.all_sites]
        answers = await self.mi.pipeline([console(f"info symbol {site.address:#x}") for _, site in sites])
        gone = {point for (point, _), answer in zip(sites, answers, strict=True) if "No symbol" in answer.console}
        for point in gone:
            if not isinstance(point.location, Instruction):
                self.code.clear()
                self._gates.forget(point)
                await self.remove_breakpoint(point)
                await self.add_breakpoint(point)

    async def restore(self) -> None:
        await self.workers.restore()

    def forget(self) -> None:
        super().forget()
        self.workers.forget()

    async def interpret(self, record: Fields) -> Halt:
        if record.get("reason") == "solib-event":
            await self._libraries.read_new()
            return Halt(Cause.INTERNAL, HostThread(int(record.get("thread-id", 1))), Frame(0, ""), {})
        halt = await super().interpret(record)
        if halt.cause is Cause.EXIT:
            return halt
        thread, number = HostThread(int(record.get("thread-id", 1))), record.get("bkptno")
        if self._patches.is_repeat(thread.number, halt.frame.address):
            self._patches.note_served(thread.number, halt.frame.address)
            return replace(halt, cause=Cause.INTERNAL if halt.cause is Cause.BREAKPOINT else halt.cause, record={})
        if serve := self.hooks.serving(number):
            await serve(thread)
            if number in self._launches.entry_hooks:
                return replace(halt, cause=Cause.LAUNCH)
        return halt

    async def thread_of(self, record: Fields) -> Thread:
        thread = HostThread(int(record.get("thread-id", 1)))
        worker = await self.workers.on(thread) if self._runtime_loaded else None
        return worker.lane if worker and worker.lane else thread

    async def step(self, go: stepping.Go, thread: Thread, kind: StepKind) -> Halt | None:
        if isinstance(thread, HostThread) and isinstance(
            lane := await self.thread_of({"thread-id": thread.number}), Lane
        ):
            # A worker's step is that of the item that it is running.
            thread = lane
        if isinstance(thread, HostThread):
            return await super().step(go, thread, kind)
        worker = await self._worker(thread)
        self._stepped = worker.thread
        try:
            return await LaneStep(self, go, thread, worker).run(kind)
        finally:
            self._stepped = None

    # Breakpoints

    async def add_breakpoint(self, point: Breakpoint) -> None:
        location = point.location
        if isinstance(location, Function) and location.name.isidentifier():
            body = specifications(Function(BODY_PREFIX + location.name))
            await self.breakpoints.insert(point, specifications(location) + body)
        else:
            await super().add_breakpoint(point)
        if self._runtime_loaded and point.condition.filter:
            for worker in await self.workers.all():
                await self._launches.note(worker.launch, worker.stack[-1].address)

    def _is_misbound(self, point: Breakpoint, line: int) -> bool:
        """gdb moves a breakpoint in a kernel's string to the next host line, until the kernel is built."""
        location = point.location
        return (
            isinstance(location, SourceLine)
            and line != location.line
            and kernel_sources.lies_in_string(location.path, location.line)
        )

    def binding(self, point: Breakpoint) -> Binding:
        binding = super().binding(point)
        if binding.verified and not point.reached_line and self._is_misbound(point, binding.line or 0):
            return super().binding(replace(point, sites={}))
        return binding

    async def hits(self, halt: Halt, only_its_warp: bool) -> list[Hit]:
        if not halt.record:
            return []
        number, address = int(halt.record.get("thread-id", 1)), halt.frame.address
        self._patches.note_served(number, address)
        points = self.breakpoints.at(address)
        worker = await self.workers.on(HostThread(number)) if self._runtime_loaded and points else None
        if worker and not worker.calls:
            # A kernel's first and last lines also bind to its wrapper, which runs for the group.
            sites = [
                site for point in points if not point.foreign for site in point.all_sites if site.address == address
            ]
            await self.mi.pipeline([f"-break-disable {site.number}" for site in sites if "." in site.number])
            for point in points:
                await self.breakpoints.refresh(point)
            return [hit for hit in await super().hits(halt, only_its_warp) if hit.breakpoint.foreign]
        if worker and not worker.lane:
            self.observer.say("The work-item's id can't be read here, so no filter can be checked.")
            return [Hit(point, [halt.thread]) for point in points]
        hits = await super().hits(halt, only_its_warp)
        return [hit for hit in hits if worker or not self._is_misbound(hit.breakpoint, halt.frame.line)]

    # Threads

    async def _everyone(self) -> list[Worker]:
        return await self.workers.all() if self._runtime_loaded else []

    async def launches(self) -> list[Launch]:
        return list(dict.fromkeys(worker.launch for worker in await self._everyone()))

    async def crowds(self, exact: bool) -> list[Crowd]:
        standing: dict[Frame, list[Lane]] = defaultdict(list)
        for worker in await self._everyone():
            if worker.lane:
                standing[(await self.frames(worker.lane))[0]].append(worker.lane)
                for lane, frame in (await self.workers.waiting(worker)).items():
                    standing[self._shown([frame, *worker.stack[frame.level + 1 :]], worker)[0]].append(lane)
        return [Crowd(frame, len(lanes), lanes.__iter__) for frame, lanes in standing.items()]

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        worker = await self._worker(lane)
        lanes = [*filter(None, [worker.lane]), *await self.workers.waiting(worker)]
        return sorted(lanes, key=lambda other: lane.launch.grid.linear(other.item))

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        workers = {lane: await self.workers.running(lane) for lane in lanes} if self._runtime_loaded else {}
        return {
            lane: LaneState.ACTIVE if worker.lane == lane else LaneState.AT_BARRIER
            for lane, worker in workers.items()
            if worker
        }

    async def stack(self, thread: Thread) -> list[Frame]:
        if isinstance(thread, HostThread):
            return await super().stack(thread)
        if not (worker := await self.workers.running(thread)):
            return []
        if worker.lane == thread:
            return worker.stack
        frame = (await self.workers.waiting(worker))[thread]
        return [frame, *worker.stack[frame.level + 1 :]]

    async def fetch_stacks(self, threads: Sequence[Thread]) -> None:
        hosts = [thread for thread in threads if isinstance(thread, HostThread)]
        await super().fetch_stacks(hosts)
        while await self._libraries.read_those_in(frame for host in hosts for frame in self._stacks[host]):
            self._stacks.clear()
            await super().fetch_stacks(hosts)

    async def frames(self, thread: Thread) -> list[Frame]:
        stack = await self.stack(thread)
        if isinstance(thread, HostThread) or not stack:
            return await super().frames(thread)
        return self._shown(stack, await self._worker(thread))

    def _shown(self, stack: list[Frame], worker: Worker) -> list[Frame]:
        inside = [frame for frame in stack if frame.level <= worker.calls[-1].frame.level]
        users = [frame for frame in inside if frame.file and not self.is_runtime(frame)] or inside
        return [replace(frame, function=frame.function.removeprefix(BODY_PREFIX)) for frame in users]

    def is_runtime(self, frame: Frame) -> bool:
        library = frame.library_name
        return super().is_runtime(frame) or library.startswith(("libintelocl", "libtbb"))

    def is_users_code(self, code: CompiledFunction) -> bool:
        opening = code.instructions[0]
        return self.is_users(Frame(0, "", file=opening.file, line=opening.line))

    # Values

    def expand(self, place: Place, expression: str) -> str:
        return builtins.expand_work_item_calls(expression, place.lane) if place.lane else expression

    async def unavailable(self, place: Place) -> dict[str, str]:
        if not (lane := place.lane):
            return {}
        worker = await self._worker(lane)
        return await self.workers.unavailable(worker, lane, self._level(worker, place))

    def was_set(self, place: Place, name: str) -> None:
        self.workers.note_set(place, name)

    def is_hidden(self, variable: str) -> bool:
        return variable in ID_VARIABLES
