"""The Target protocol. Its defaults debug host code; a vendor's subclass adds the lanes."""

from __future__ import annotations

import os
import re
import shutil
import signal
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal, Protocol

import anyio

from gpu_dap.mi.commands import console, evaluate, file_name, with_options
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields, Output, Record
from gpu_dap.model.breakpoints import Binding, Breakpoint, Data, Function, SourceLine
from gpu_dap.model.config import Config
from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Vec3
from gpu_dap.model.lanes import Crowd, Dialect, Frame, HostThread, Lane, LaneState, Launch, Place, Thread
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.model.stops import Cause, Fault, Halt, StepKind
from gpu_dap.targets import parsing, stepping
from gpu_dap.targets.breakpoints import BreakpointSet, specifications
from gpu_dap.targets.checks import Check, tool
from gpu_dap.targets.hardware_watches import HardwareWatches
from gpu_dap.targets.process import Inferior
from gpu_dap.targets.program import Program

MAX_FRAMES = 1000
Scope = Literal["warp", "group"]

_SETTINGS = (
    "-fix-breakpoint-script-output",
    "-gdb-set print frame-arguments none",
    "-gdb-set print static-members off",
    "-gdb-set print thread-events off",
    "-gdb-set print inferior-events off",
    "-gdb-set print object on",
    "-gdb-set print max-depth 6",
    "-gdb-set max-value-size 1048576",
    "-gdb-set unwindonsignal on",
    # Looking at a value never runs the program's code; see `calling`.
    "-gdb-set may-call-functions off",
    "-gdb-set charset UTF-8",
    console("handle SIGSTOP stop print nopass"),
    console("handle SIGCONT nostop noprint pass"),
)
_CAUSES = {
    "breakpoint-hit": Cause.BREAKPOINT,
    "watchpoint-trigger": Cause.WATCHPOINT,
    "end-stepping-range": Cause.STEP,
    "function-finished": Cause.STEP,
    "location-reached": Cause.STEP,
    "signal-received": Cause.SIGNAL,
    "exited": Cause.EXIT,
    "exited-normally": Cause.EXIT,
    "exited-signalled": Cause.EXIT,
}
_RUNTIME_SOURCE = re.compile(r"/include/(?:sycl|CL)/")


class Observer(Protocol):
    """The session, as a target sees it."""

    def say(self, text: str, *, once: bool = False) -> None: ...

    def breakpoints_changed(self) -> None: ...


@dataclass(frozen=True)
class Hit:
    """The threads that stand at a breakpoint and pass its filter. Their condition is still to check."""

    breakpoint: Breakpoint
    threads: Iterable[Thread]
    # For a data breakpoint: what changed, and where.
    note: str = ""
    # About how many threads there are, where they may be many.
    estimate: int = 0


class Target:
    name: ClassVar[str]
    debugger_name: ClassVar[str]
    install_hint: ClassVar[str]
    never_bound_hint: ClassVar[str] = (
        "Choose a line with a statement, in code that is built with -g and that the program loads. "
        "If the file has moved since, set `sourceFileMap`."
    )
    kernel_suffix: ClassVar[str] = ".cl"
    save_core_command: ClassVar[str] = "gcore"
    # An MI command that only this target's debugger has.
    signature: ClassVar[str | None] = None
    # Whether an expression needs no rewriting for each lane, so that many lanes can be asked at once.
    evaluates_lanes_alike: ClassVar[bool] = False
    # Whether kernels work on the host's own copy of a buffer.
    shares_host_memory: ClassVar[bool] = False

    def __init__(self, mi: Debugger, config: Config, program: Program, scratch: Path, observer: Observer) -> None:
        self.mi, self.config, self.program, self.scratch, self.observer = mi, config, program, scratch, observer
        self.inferior = Inferior(mi)
        self.breakpoints = BreakpointSet(mi, observer.breakpoints_changed)
        self.closed = self.is_calling = False
        # Whether to run slowly, where that is needed in order to name the lane behind a fault.
        self.precise_faults = False
        self._stacks: dict[Thread, list[Frame]] = {}
        self._entry_breakpoint: str | None = None
        self._hardware_watches = HardwareWatches(self)

    # Choosing and starting the debugger

    @classmethod
    def claims(cls, program: Program) -> bool:
        raise NotImplementedError

    @classmethod
    def find_debugger(cls, program: Program) -> str | None:
        return shutil.which(cls.debugger_name)

    @classmethod
    def checks(cls) -> list[Check]:
        return [tool(cls.debugger_name, cls.find_debugger(Program("")), f"{cls.install_hint}.")]

    @classmethod
    def temporary_folder(cls, config: Config, program: Program, scratch: str) -> str:
        """The debugger's TMPDIR. What it leaves in `scratch` goes when the session does."""
        return scratch

    @classmethod
    def arguments(cls, config: Config) -> list[str]:
        return []

    async def configure(self) -> None:
        await self.mi.pipeline(_SETTINGS)
        if self.signature:
            answer = await self.mi.send(f"-info-gdb-mi-command {self.signature}")
            if answer["command"]["exists"] != "true":
                raise UserError(
                    f"The target `{self.name}` needs {self.debugger_name}, and this debugger is another. "
                    f"{self.install_hint}, and correct or remove `debuggerPath`."
                )

    async def load(self, streams: Sequence[str]) -> None:
        """Make ready to run the program, with these files as its standard streams."""
        await self.load_symbols()
        self.program.env |= self.environment()
        await self.inferior.prepare(self.program, streams, self.scratch)
        if self.config.stop_at_entry:
            await self.break_at_entry()

    async def break_at_entry(self) -> None:
        self._entry_breakpoint = (await self.mi.send("-break-insert -t -f --qualified main"))["bkpt"]["number"]

    async def load_symbols(self) -> None:
        if not self.program.path:
            return
        await self.mi.send(f"-file-exec-and-symbols {file_name(self.program.path)}")
        if not self.program.has_debug_information and not self.program.is_python:
            self.observer.say(
                f"{os.path.basename(self.program.path)} has no debug information, so its host code shows "
                "no lines or variables. Build it with -g."
            )

    def environment(self) -> dict[str, str]:
        """Variables that the program needs in order to be debugged."""
        return {}

    async def attach(self, pid: int) -> Halt:
        self.inferior.resuming()
        result = (await self.mi.pipeline([f"-target-attach {pid}"]))[0]
        if not result.ok:
            self.inferior.executing = False
            raise self._attach_failure(pid, result.message)
        await self.inferior.until_halted()
        return await self.interpret(self.inferior.take_halt())

    def _attach_failure(self, pid: int, cause: str) -> UserError:
        return UserError(
            f"Can't attach to process {pid}: {cause} No other debugger may be attached to it, and "
            "/proc/sys/kernel/yama/ptrace_scope must allow it."
        )

    async def open_core(self, path: str) -> Halt:
        await self.load_symbols()
        result = await self.mi.send(f"-target-select core {self._core_argument(path)}")
        died = re.search(r"terminated with signal (\w+), (.*)\.", result.console)
        record = {"reason": "signal-received", "signal-name": died[1], "signal-meaning": died[2]} if died else {}
        self.inferior.pid = None
        return await self.interpret(result.fields | record | {"thread-id": "1"})

    def _core_argument(self, path: str) -> str:
        """Debuggers differ in how `target` unquotes a name, so give them one that needs no quoting."""
        link = self.scratch / "core"
        link.symlink_to(path)
        return str(link)

    async def save_core(self, path: str) -> None:
        written = self.scratch / "saved.core"
        await self.restore()
        await self.mi.send(console(f"{self.save_core_command} {written}"))
        written.chmod(0o600)
        shutil.move(written, path)

    async def detach(self) -> None:
        """Leave the program running, with nothing of ours in it."""
        await self.inferior.halt()
        await self.settle()
        await self.restore()
        await self.inferior.collect_interrupt()
        await self.mi.send("-target-detach")
        self.inferior.after_detach()

    async def set_api_errors(self, stop: bool) -> None:
        """Whether a failing call of the vendor's API is a fault."""

    # What the debugger says by itself

    def on_record(self, record: Record) -> None:
        if record.name.startswith("breakpoint-"):
            self.breakpoints.on_record(record)
        else:
            self.inferior.on_record(record)

    def on_output(self, output: Output) -> None:
        """Its chatter repeats what the editor already shows; `logFile` keeps it."""

    # Acting at a place

    def selection(self, place: Place) -> list[str]:
        """Commands that leave `place` selected."""
        assert isinstance(place.thread, HostThread)
        return [f"-thread-select {place.thread.number}", f"-stack-select-frame {place.level}"]

    async def at(self, place: Place, commands: Sequence[str]) -> list[Record]:
        """Run commands at `place` and nowhere else. Error results are returned."""
        assert isinstance(place.thread, HostThread)
        options = f"--thread {place.thread.number} --frame {place.level}"
        return await self.mi.pipeline([with_options(command, options) for command in commands])

    async def at_each(self, places: Sequence[Place], commands: Sequence[str]) -> list[list[Record] | UserError]:
        results: list[list[Record] | UserError] = []
        for place in places:
            try:
                results.append(await self.at(place, commands))
            except DebuggerError as error:
                results.append(error)
        return results

    async def select(self, place: Place) -> None:
        for result in await self.mi.pipeline(self.selection(place)):
            result.check()

    async def selected(self, before: Place, output: str) -> Place:
        """Where a typed command, run at `before`, has left the selection."""
        threads, frame = await self.mi.pipeline(["-thread-list-ids", "-stack-info-frame"])
        thread = await self.thread_of({"thread-id": threads["current-thread-id"]})
        return Place(thread, int(frame["frame"]["level"]))

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """Let expressions call the program's functions, in that thread alone."""
        await self.mi.pipeline(["-gdb-set may-call-functions on", "-gdb-set scheduler-locking on"])
        self.is_calling = True
        try:
            yield
        finally:
            self.is_calling = False
            with anyio.CancelScope(shield=True):
                await self.mi.pipeline(["-gdb-set may-call-functions off", "-gdb-set scheduler-locking off"])

    async def value(self, place: Place, expression: str) -> str:
        return str((await self.at(place, [evaluate(expression)]))[0]["value"])

    # Running

    async def resume(self, place: Place | None, command: str) -> None:
        await self.restore()
        await self.arm(place)
        self.inferior.resuming()
        try:
            if place and command != stepping.CONTINUE:
                await self.resume_at(place, command)
            else:
                await self.mi.send(command)
        except DebuggerError:
            self.inferior.executing = False
            raise
        finally:
            self.forget()

    async def resume_at(self, place: Place, command: str) -> None:
        (await self.at(place, [command]))[0].check()

    async def arm(self, stepping_at: Place | None) -> None:
        """The last chance to change the program before it runs."""

    async def settle(self) -> None:
        """Undo `arm`, after a halt and before anything is looked at."""

    async def restore(self) -> None:
        """Undo whatever was changed in the program in order to look at it."""

    def forget(self) -> None:
        """Drop all that was true only of the last halt."""
        self._stacks.clear()

    async def interpret(self, record: Fields) -> Halt:
        reason = record.get("reason", "")
        cause = _CAUSES.get(
            reason[0] if isinstance(reason, list) else reason, Cause.OTHER if reason else Cause.INTERNAL
        )
        frame = parsing.frame(record.get("frame", {}))
        if cause is Cause.EXIT:
            number = getattr(signal, record.get("signal-name", ""), None)
            self.inferior.exit_code = 128 + number if number else int(record.get("exit-code", "0"), 8)
            return Halt(cause, HostThread(1), frame, record)
        if cause is Cause.SIGNAL and self.inferior.is_our_interrupt(record.get("signal-name", "")):
            cause = Cause.INTERRUPT
        if self._entry_breakpoint and record.get("bkptno") == self._entry_breakpoint:
            cause = Cause.ENTRY
        return Halt(cause, await self.thread_of(record), frame, record)

    async def thread_of(self, record: Fields) -> Thread:
        return HostThread(int(record.get("thread-id", 1)))

    async def step(self, go: stepping.Go, thread: Thread, kind: StepKind) -> Halt | None:
        """Returns None with the step done, or the halt to show instead if the thread has ended."""
        return await stepping.step(self, go, thread, kind)

    async def fault(self, halt: Halt) -> Fault:
        name = halt.record.get("signal-name", "signal")
        address = None
        if name in ("SIGSEGV", "SIGBUS"):
            result = await self.at(Place(halt.thread), [evaluate("$_siginfo._sifields._sigfault.si_addr")])
            address = parsing.address(result[0]["value"]) if result[0].ok else None
        meaning = halt.record.get("signal-meaning", name)
        where = "" if address is None else f" at address {address:#x}"
        suspects = (halt.thread,) if isinstance(halt.thread, Lane) else ()
        return Fault(name, f"{meaning}{where}", halt.thread, address=address, suspects=suspects)

    def is_device_fault(self, halt: Halt) -> bool:
        return isinstance(halt.thread, Lane)

    # Breakpoints

    async def add_breakpoint(self, point: Breakpoint) -> None:
        if isinstance(point.location, Data):
            await self.add_watchpoint(point, point.location)
        else:
            await self.breakpoints.insert(point, specifications(point.location))

    async def check_watchable(self, data: Data) -> None:
        """Raise, with the reason, if a data breakpoint there would never fire."""
        self._hardware_watches.check(data)

    async def add_watchpoint(self, point: Breakpoint, data: Data) -> None:
        await self.check_watchable(data)
        await self._hardware_watches.add(point, data)

    async def frame_before(self, thread: Thread, distance: int) -> Frame:
        """The user's frame, on the line of the instruction `distance` bytes back: a store may end its line."""
        stack = await self.stack(thread)
        frame = next((frame for frame in stack if self.is_users(frame)), stack[0])
        said = (await self.mi.pipeline([console(f"info line *{frame.address - distance:#x}")]))[0].console
        store = re.match(r'Line (\d+) of "(.*?)"', said)
        is_own = store and os.path.basename(store[2]) == os.path.basename(frame.file or "")
        return replace(frame, line=int(store[1])) if store and is_own else frame

    async def remove_breakpoint(self, point: Breakpoint) -> None:
        await self.breakpoints.remove(point)

    def binding(self, point: Breakpoint) -> Binding:
        location = point.location
        if isinstance(location, Data):
            return Binding(True)
        sites = [site for site in point.all_sites if site.enabled]
        if not isinstance(location, SourceLine):
            if sites:
                return Binding(True, sites[0].line or None)
            kind = "function" if isinstance(location, Function) else "address"
            return Binding(False, message=f"No {kind} `{location}` is loaded yet.", pending=True)
        if not sites:
            return Binding(
                False,
                location.line,
                f"No code for {location} is loaded yet. It binds when its kernel or library is built or loaded.",
                pending=True,
            )
        line = point.reached_line or min((site.line for site in sites), key=lambda line: abs(line - location.line))
        moved = f"Line {location.line} has no code, so the breakpoint is on line {line}."
        return Binding(True, line, None if line == location.line else moved)

    async def hits(self, halt: Halt, only_its_warp: bool) -> list[Hit]:
        """Who has reached which of the user's breakpoints at this halt."""
        if halt.cause is Cause.WATCHPOINT:
            fired = halt.record.get("wpt", {})
            watch = self.breakpoints.numbered((fired[0] if isinstance(fired, list) else fired).get("number"))
            if watch and isinstance(watch.location, Data):
                note = await self._hardware_watches.describe_change(watch, watch.location, halt.thread)
                return [Hit(watch, [halt.thread] * passes_filter(watch, halt.thread), note)]
            return [Hit(watch, [halt.thread])] if watch else []
        # A thread that was interrupted right on a breakpoint is stepped over it when it goes on.
        reached = halt.cause in (Cause.BREAKPOINT, Cause.INTERRUPT)
        points = self.breakpoints.at(halt.frame.address) if reached else []
        return [Hit(point, [halt.thread]) for point in points if passes_filter(point, halt.thread)]

    # Threads

    async def host_threads(self) -> list[HostThread]:
        threads = (await self.mi.send("-thread-info"))["threads"]
        return [HostThread(int(thread["id"]), thread.get("name", "")) for thread in threads]

    async def launches(self) -> list[Launch]:
        """The launches that are running now."""
        return []

    async def crowds(self, exact: bool) -> list[Crowd]:
        """The running lanes, by where they stand. Unless `exact`, some may be left out to bound the work."""
        return []

    async def neighbours(self, lane: Lane, scope: Scope) -> list[Lane]:
        """The running lanes of the lane's warp or group, itself among them."""
        return [lane]

    async def running_groups(self, launch: Launch) -> list[tuple[Lane, Frame]]:
        """The first running lane of each running group, and where it stands."""
        firsts: dict[Vec3, tuple[Lane, Frame]] = {}
        for crowd in await self.crowds(exact=False):
            for lane in crowd.lanes():
                if lane.launch == launch:
                    firsts.setdefault(lane.group, (lane, crowd.frame))
        return sorted(firsts.values(), key=lambda first: launch.grid.linear(first[0].item))

    async def states(self, lanes: Sequence[Lane]) -> dict[Lane, LaneState]:
        """The state of each lane that is running now; the others are left out."""
        return {}

    async def stack(self, thread: Thread) -> list[Frame]:
        """Every frame that the debugger has. Empty for a thread that isn't running."""
        if thread not in self._stacks:
            await self.fetch_stacks([thread])
        return self._stacks[thread]

    async def fetch_stacks(self, threads: Sequence[Thread]) -> None:
        """Many stacks in one batch, for `stack` to give out."""
        missing = [thread for thread in threads if thread not in self._stacks]
        answers = await self.at_each([Place(thread) for thread in missing], [f"-stack-list-frames 0 {MAX_FRAMES - 1}"])
        for thread, results in zip(missing, answers, strict=True):
            listed = results[0].rows() if isinstance(results, list) and results[0].ok else []
            self._stacks[thread] = [parsing.frame(fields) for fields in listed]

    async def frames(self, thread: Thread) -> list[Frame]:
        """The frames to show, with the runtime's folded away."""
        stack = await self.stack(thread)
        if isinstance(thread, Lane):
            return [frame for frame in stack if self.is_users(frame)] or stack
        return [frame for frame in stack if not self.is_runtime(frame)] or stack

    def is_runtime(self, frame: Frame) -> bool:
        library = frame.library_name
        return bool(_RUNTIME_SOURCE.search(frame.file or "")) or library.startswith(("libsycl.", "libur_"))

    def is_users(self, frame: Frame) -> bool:
        return bool(frame.line) and not self.is_runtime(frame)

    # Values

    def dialect(self, frame: Frame) -> Dialect | None:
        """The kernel language of the frame's source file, for when no lane is at hand."""
        suffixes = {".cu": Dialect.CUDA, ".cuh": Dialect.CUDA, ".hip": Dialect.HIP, ".cl": Dialect.OPENCL}
        return suffixes.get(os.path.splitext(frame.file or "")[1])

    def expand(self, place: Place, expression: str) -> str:
        """Replace the language's built-ins that this debugger lacks."""
        return expression

    async def unavailable(self, place: Place) -> dict[str, str]:
        """The variables for which the debugger would show a value that isn't theirs, and why."""
        return {}

    def was_set(self, place: Place, name: str) -> None:
        """The user has given a variable a value."""

    def is_hidden(self, variable: str) -> bool:
        return False

    async def reachable(self, place: Place, pointer: str) -> str:
        """An expression for the same pointer, through which the debugger reads the true bytes."""
        return pointer

    def plain_type(self, type_name: str) -> str:
        return type_name

    def address_of(self, place: Place, pointer: str, pointer_type: str) -> MemoryAddress:
        """The address in a pointer's value, as the debugger prints it."""
        return MemoryAddress(parsing.address(pointer))

    async def read_memory(self, address: MemoryAddress, count: int) -> bytes:
        """As many of the bytes as can be read, from the first."""
        result = (await self.mi.pipeline([f"-data-read-memory-bytes {address.offset:#x} {count}"]))[0]
        blocks = result["memory"] if result.ok else []
        readable = blocks and parsing.address(blocks[0]["begin"]) == address.offset
        return bytes.fromhex(blocks[0]["contents"]) if readable else b""

    async def read_bulk(self, address: MemoryAddress, count: int) -> bytes:
        """All of the bytes, by way of a file, which is far faster than MI for many."""
        if not self.inferior.is_local or address.space:
            data = await self.read_memory(address, count)
        else:
            data = await self.dump("memory", f"{address.offset:#x} {address.offset + count:#x}")
        if len(data) < count:
            raise DebuggerError(f"Cannot access memory at address {address.offset + len(data):#x}")
        return data

    async def dump(self, kind: Literal["memory", "value"], what: str) -> bytes:
        """The bytes of an address range or of an expression, at the selected place."""
        file = self.scratch / "dump"
        await self.mi.send(console(f"dump binary {kind} {file} {what}"))
        data = file.read_bytes()
        file.unlink()
        return data

    async def write_memory(self, address: MemoryAddress, data: bytes) -> None:
        await self.mi.send(f"-data-write-memory-bytes {address.offset:#x} {data.hex()}")

    async def place_for_code(self, focus: Place, address: int) -> Place:
        """A place at which the debugger decodes the instructions at `address` as what they are."""
        return focus

    async def registers(self, place: Place) -> dict[str, str]:
        names, values = await self.at(
            place, ["-data-list-register-names", "-data-list-register-values --skip-unavailable x"]
        )
        listed = names["register-names"]
        pairs = ((listed[int(entry["number"])], entry["value"]) for entry in values["register-values"])
        return {name: value for name, value in pairs if name and not value.startswith(("{", "<"))}


def passes_filter(point: Breakpoint, thread: Thread) -> bool:
    wanted = point.condition.filter
    return wanted is None or (isinstance(thread, Lane) and wanted.matches(thread.launch.grid, thread.item))
