"""A stand-in's run control: breakpoints, steps and stops, in all-stop mode.

All threads advance together, so many may have something to report at once. As in gdb, one event is
reported, the others wait for the next resume, and any stop ends a step.
"""

import contextlib
import os
import signal
import subprocess
from collections import deque
from dataclasses import dataclass, field

import psutil

from tests.standins import expressions
from tests.standins.machine import LINE, WAITING, Frame, Thread
from tests.standins.mi import Refused

_MEANINGS = {"SIGSEGV": "Segmentation fault", "SIGSTOP": "Stopped (signal)"}


@dataclass(eq=False)
class Breakpoint:
    number: int
    location: str
    temporary: bool = False
    condition: str | None = None
    thread: int | None = None
    lane: int | None = None
    times: int = 0
    enabled: bool = True
    # The built-ins of its own language, and of that which its condition was last parsed in.
    own_builtins: tuple = ()
    builtins: tuple = ()
    sites: list = field(default_factory=list)
    # For a watchpoint: the value watched, and its last bytes.
    watched: object = None
    before: bytes = b""


@dataclass
class Step:
    thread: Thread
    kind: str
    depth: int
    lane: int


class Execution:
    """The part of `Debugger` that runs the program."""

    running, step, process, is_attached = False, None, None, False

    def start_process(self):
        """A real process stands for the program, so that it can be signalled, and its environment looked at."""
        command = [*self.wrapper, self.path] if self.wrapper else ["sleep", "600"]
        self.process = psutil.Popen(command, env=self.environment, stdout=subprocess.PIPE, start_new_session=True)
        arguments = []
        if self.wrapper:
            # The wrapper replaces this pipe, and then itself.
            self.process.stdout.read()
            while not arguments or arguments[0] != self.path:
                arguments = self.process.cmdline()
        self.start_model(arguments[1:])

    def start_model(self, arguments):
        if self.wrapper or self.is_attached:
            self.terminal = os.readlink(f"/proc/{self.process.pid}/fd/1")
        host = self.thread = self.machine.add_thread()
        self.events, host.code = deque(), self.program.main(host, arguments)
        self.notify("=thread-group-started", id="i1", pid=self.process.pid)
        self.thread_created(host)

    def end_process(self):
        if self.process and self.is_attached:
            # For its parent, it ends as the model has.
            with contextlib.suppress(psutil.Error):
                self.process.send_signal(signal.SIGUSR1)
        elif self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def print(self, text):
        if self.terminal:
            with open(os.open(self.terminal, os.O_WRONLY | os.O_NOCTTY), "w") as terminal:
                terminal.write(text)

    def loaded_functions(self):
        return [known for known in self.program.functions if self.machine.has_device_code or not known.on_gpu]

    def resolve(self, point):
        """A line without code binds to the next one with code, among the code that is loaded."""
        loaded = self.loaded_functions()
        file, _, line = point.location.rpartition(":")
        if not file:
            named = (known for known in loaded if point.location in (known.name, known.symbol))
            return [Frame(known, known.lines[0], True) for known in named]
        lines = [
            (number, not known.on_gpu, known)
            for known in loaded
            for number in known.lines
            if f"/{known.file}".endswith(f"/{file}") and number >= int(line)
        ]
        return [Frame(known, number, True) for number, _, known in sorted(lines, key=lambda entry: entry[:2])[:1]]

    def rebind(self):
        for point in self.breakpoints.values():
            if not point.watched:
                point.sites, point.builtins = self.resolve(point), point.own_builtins
                self.notify("=breakpoint-modified", bkpt=self.describe_breakpoint(point))

    def unknown_name(self, point, site):
        used = expressions.names(expressions.parse(point.condition)) if point.condition else ()
        known = [*site.function.variables, *point.builtins]
        return next((name for name in used if name[0] != "$" and name not in known), None)

    def resume(self, step=None):
        if not self.process:
            raise Refused("The program is not being run.")
        if self.thread.number not in self.machine.threads:
            raise Refused("Cannot execute this command without a live selected thread.")
        self.running, self.step = True, step
        self.events = deque(event for event in self.events if event[1] != "step")
        for thread in self.machine.threads.values():
            thread.hit_lanes = None

    def resumed_threads(self):
        return [self.thread] if self.is_locked() else list(self.machine.threads.values())

    def is_locked(self):
        return self.settings["scheduler-locking"] in (("on", "step") if self.step else ("on",))

    def tick(self):
        """Report an event, or else advance each thread by a line. False if all of them are waiting."""
        threads = self.resumed_threads()
        while self.events and self.running and (self.events[0][0] in threads or self.events[0][1] == "aborted"):
            self.report(*self.events.popleft())
        if not self.running:
            return True
        # A signal reaches only a host thread that runs: with the scheduler locked on a wave, nothing stops.
        if not threads[0].group and self.process.status() == psutil.STATUS_STOPPED:
            self.process.send_signal(signal.SIGCONT)
            self.report(threads[0], "SIGSTOP")
            return True
        waiting = {event[0] for event in self.events}
        # The stepped thread goes last, so that any other's event comes before its own.
        threads.sort(key=lambda thread: bool(self.step) and thread is self.step.thread)
        return sum(self.advance(thread) for thread in threads if thread not in waiting and self.running)

    def advance(self, thread):
        outcome = next(thread.code, None)
        if not self.running or outcome == WAITING:
            return False
        stepped = self.step and self.step.thread is thread
        for point in self.breakpoints.values():
            if point.watched and point.watched.bytes != point.before:
                point.before = point.watched.bytes
                self.events.append((thread, point))
        if outcome is None:
            self.thread_ended(thread)
            if stepped and self.process:
                self.events.append((thread, "aborted"))
        elif outcome.startswith("SIG"):
            self.events.append((thread, outcome))
        elif outcome == LINE and self.breakpoints_at(thread):
            self.events.append((thread, "breakpoint"))
        elif stepped and self.step_is_done(outcome):
            self.events.append((thread, "step"))
        return True

    def breakpoints_at(self, thread):
        address = thread.frames[-1].address
        return [
            point
            for point in self.breakpoints.values()
            if point.enabled
            and point.thread in (None, thread.number)
            and any(site.address == address and not self.unknown_name(point, site) for site in point.sites)
        ]

    def step_is_done(self, outcome):
        thread, depth = self.step.thread, len(self.step.thread.frames)
        if self.step.kind == "instruction":
            return True
        if self.follows_lane and not thread.active[self.step.lane]:
            return False
        if self.step.kind == "finish":
            return depth < self.step.depth
        return outcome == LINE and (self.step.kind == "step" or depth <= self.step.depth)

    def lanes_that_pass(self, point, thread):
        lanes = [lane for lane in thread.active_lanes if point.thread is None or point.lane in (None, lane)]
        if not point.condition:
            return lanes
        tree = expressions.parse(point.condition)
        try:
            return [lane for lane in lanes if expressions.evaluate(tree, self.scope(thread, lane, 0)).number]
        except Refused as error:
            self.say(f"Error in testing condition for breakpoint {point.number}:\n{error}\n", "&")
            return lanes

    def report(self, thread, event):
        if event == "aborted":
            self.running = False
            self.step_aborted(thread)
        elif isinstance(event, Breakpoint):
            if event.number in self.breakpoints:
                self.stop(thread, reason="watchpoint-trigger", wpt={"number": event.number, "exp": event.location})
        elif event.startswith("SIG"):
            self.stop(thread, reason="signal-received", **{"signal-name": event, "signal-meaning": _MEANINGS[event]})
        elif event == "breakpoint" and self.report_hit(thread):
            pass
        elif self.step and self.step.thread is thread and (event == "step" or self.step_is_done(LINE)):
            self.stop(thread, reason="function-finished" if self.step.kind == "finish" else "end-stepping-range")

    def report_hit(self, thread):
        passing = {point: self.lanes_that_pass(point, thread) for point in self.breakpoints_at(thread)}
        stopping = [point for point, lanes in passing.items() if lanes]
        for point in stopping:
            point.times += 1
            self.notify("=breakpoint-modified", bkpt=self.describe_breakpoint(point))
        if point := next(iter(stopping), None):
            thread.hit_lanes = passing[point]
            self.stop(thread, reason="breakpoint-hit", disp="del" if point.temporary else "keep", bkptno=point.number)
            if point.temporary:
                del self.breakpoints[point.number]
                self.notify("=breakpoint-deleted", id=point.number)
        return bool(point)

    def stop(self, thread, **why):
        self.running, self.thread, self.level = False, thread, 0
        lanes = self.stop_fields(thread)
        where = {"thread-id": thread.number, "stopped-threads": "all"}
        self.notify("*stopped", **why, frame=self.describe_frame(thread, 0, level=None), **lanes, **where)

    def thread_ended(self, thread):
        del self.machine.threads[thread.number]
        if thread.group:
            self.wave_ended(thread)
        else:
            self.running = False
            self.end_process()
            self.notify("=thread-exited", id=thread.number, **{"group-id": "i1"})
            self.notify("=thread-group-exited", id="i1", **{"exit-code": "0"})
            self.notify("*stopped", reason="exited-normally")
