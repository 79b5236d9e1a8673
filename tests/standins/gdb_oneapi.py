"""A stand-in for Intel's GDB. Its lanes are held to a real transcript; its GPU is written from the source."""

import argparse
import contextlib
import os
import re
import struct
import sys
from pathlib import Path
from typing import ClassVar

from tests.standins.debugger import Debugger
from tests.standins.machine import HEAP, HOST_DATA, PRIVATE, PRIVATE_SIZE, WAITING
from tests.standins.mi import Named, Refused, Repeated, take_option
from tests.standins.programs import Offsets, Scale, SyclLanes, Window
from tests.standins.values import INT, UNSIGNED, VOID, Type, Value, pointer

_WORK_ITEM = Type("_gdb_workitem", 12, element=UNSIGNED, length=3)
_FEATURES = (
    "frozen-varobjs pending-breakpoints thread-info data-read-memory-bytes breakpoint-notifications ada-task-info "
    "language-option info-gdb-mi-command undefined-command-error-code exec-run-start-option "
    "data-disassemble-a-option simple-values-ref-types simd-lanes"
)


def mask(lanes):
    return hex(sum(1 << lane for lane in lanes))


def listed(numbers):
    return ",".join(map(str, numbers))


class GdbOneapi(Debugger):
    programs: ClassVar = {"lanes": SyclLanes, "window": Window, "scale": Scale, "offsets": Offsets}
    gpu, runtime_library, group_space = "intelgt", "/opt/intel/oneapi/lib/libsycl.so.8", "slm"
    follows_lane = has_precise_memory = False
    pointer_space, naming = "", "zeKernelCreate"

    def __init__(self, options):
        super().__init__()
        self.width, self.lacks = options.width, options.without
        # Hardware threads that have no work.
        self.idle = []
        # The script reads this once, as the debugger starts.
        self.finds_server = "gdbserver" not in self.lacks or "INTELGT_AUTO_ATTACH_GDBSERVER_PATH" in os.environ
        self.locking = {"continue": "off", "eval": "on", "step": "off"}

    # `scheduler-locking` is a list of settings

    def mi_gdb_set(self, arguments):
        match arguments:
            case ["scheduler-locking", kind, value]:
                self.locking[kind] = value
            case ["scheduler-locking", value]:
                self.locking = {kind: "on" if value in ("on", kind) else "off" for kind in self.locking}
            case _:
                super().mi_gdb_set(arguments)

    def mi_gdb_show(self, arguments):
        match arguments:
            case ["scheduler-locking", kind]:
                return {"value": self.locking[kind]}
            case ["scheduler-locking"]:
                options = [{"name": kind, "value": value} for kind, value in self.locking.items()]
                return {"showlist": Repeated("option", options)}
        return super().mi_gdb_show(arguments)

    def is_locked(self):
        return self.locking["step" if self.step else "continue"] == "on"

    # The GPU as a second inferior

    def start_runtime(self):
        """What the bundled script does at its breakpoint on zeContextCreate, which never halts the program."""
        # A variable that a tracer has put on a process's stack can't be seen from outside.
        is_set = self.is_attached or self.process.environ().get("ZET_ENABLE_PROGRAM_DEBUGGING") == "1"
        if not self.finds_server:
            self.give_up("GDBServer-ze executable is not found.")
        if self.environment.get("ZET_ENABLE_PROGRAM_DEBUGGING") != "1" or not is_set:
            self.give_up("Set 'ZET_ENABLE_PROGRAM_DEBUGGING=1' in host process environment.")
        self.notify("=thread-group-added", id="i-1")
        self.notify("=thread-group-added", id="i2")
        self.notify("=thread-group-started", id="i2", pid=1)
        self.idle = list(range(self.machine.last_number + 1, self.machine.last_number + 9))
        self.machine.last_number = self.idle[-1]
        yield WAITING

    def give_up(self, reason):
        self.say("\x1b[31m\n")
        self.say(f"\n{reason}\n")
        self.say("\nERROR: gdbserver-ze failed to start.  Intel GPU debugging is not possible.\n\x1b[0m\n")
        sys.exit()

    def load_kernel(self, host, kernel):
        if self.machine.has_device_code:
            return
        self.machine.has_device_code = True
        self.notify("=library-loaded", id="in-memory-0x5555566d1000-0x5555566e2000", **{"thread-group": "i2"})
        self.rebind()
        description = struct.pack("24xQ", HOST_DATA + 32) + kernel.symbol.encode()
        self.machine.host_data[: len(description)] = list(description)
        yield from self.program.call(host, self.program.naming, rsi=HOST_DATA)

    def pass_arguments(self, dispatch):
        """The implicit ones, in version 0 of their layout or in one that no release has."""
        head = bytes([112, 0, dispatch.dimensions, self.width]) + bytes(8 * ("known-layout" in self.lacks))
        rest = struct.pack("<3I7Q", *dispatch.group_size, *dispatch.size, 0xEEEE, *dispatch.offset)
        self.machine.store(dispatch.arguments, head + rest)

    def inferior_of(self, thread):
        return "i2" if thread.group else "i1"

    def wave_ended(self, wave):
        self.idle.append(wave.number)

    def step_aborted(self, wave):
        self.notify("*stopped", reason="unavailable", **{"thread-id": wave.number, "stopped-threads": "all"})

    def advance(self, thread):
        if self.idle and not thread.group and thread.frames[0].line == getattr(self.program, "at", {}).get("PRINT"):
            # The GPU's inferior may end before the host's does.
            self.idle, self.running = [], False
            self.notify("=thread-group-exited", id="i2", **{"exit-code": "0"})
            self.notify("*stopped", reason="exited-normally")
            return True
        return super().advance(thread)

    def window(self, thread, lane, space, address, count):
        if address >= HEAP and not (thread and thread.group):
            raise Refused(f"Cannot access memory at address {address:#x}")
        return super().window(thread, lane, space, address, count)

    # Lanes

    def choose_lane(self, lane):
        thread = self.thread
        if lane >= 32:
            raise Refused(f"Incorrect SIMD lane number: {lane}.")
        if self.running:
            raise Refused(f"Thread {thread.number} is executing: Cannot set the SIMD lane")
        if not thread.width:
            raise Refused(f"Thread {thread.number} has no SIMD lanes.")
        if lane not in thread.active_lanes:
            raise Refused(f"SIMD lane {lane} is inactive in thread {thread.number}.")
        thread.lane = lane

    @contextlib.contextmanager
    def lane_option(self, command, lane):
        thread, before = self.thread, self.thread and self.thread.lane
        if lane >= 0:
            self.choose_lane(lane)
        try:
            yield
        finally:
            if lane >= 0 and not command.startswith(("-thread-select", "-exec-")):
                thread.lane = before

    def scope(self, thread, lane, level):
        """In place of an inactive lane, the lowest active one is read, without a word."""
        if thread and lane not in thread.active_lanes:
            lane = thread.active_lanes[0]
        return super().scope(thread, lane, level)

    def masks(self, thread):
        if not thread.width:
            return {}
        hit = thread.hit_lanes and mask(thread.hit_lanes)
        return {"execution-mask": mask(thread.active_lanes), "simd-width": thread.width, "hit-lanes-mask": hit}

    def stop_fields(self, thread):
        candidates = thread.hit_lanes or thread.active_lanes
        if thread.lane not in candidates:
            thread.lane = candidates[0]
        return self.masks(thread)

    def private_address(self, scope, offset):
        return "", PRIVATE + scope.lane * PRIVATE_SIZE + offset

    def builtin(self, scope, name):
        thread = scope.thread
        if name in ("$_simd_lane", "$_simd_width"):
            return Value.of(INT, scope.lane if name == "$_simd_lane" else thread.width if thread else 0)
        if not thread or not thread.group:
            return None
        if name == "$_kernel_instance_id" and "instance-id" not in self.lacks:
            return Value.of(pointer(VOID), thread.group.dispatch.arguments)
        vectors = {
            "$_thread_workgroup": thread.group.position,
            "$_workitem_local_id": thread.local_id(scope.lane),
            "$_workitem_global_id": thread.global_id(scope.lane),
            "$_workitem_local_size": thread.group.dispatch.group_size,
            "$_workitem_global_size": thread.group.dispatch.size,
        }
        return Value.vector(_WORK_ITEM, vectors[name]) if name in vectors else None

    def describe_thread(self, thread):
        fields = super().describe_thread(thread) | {"target-id": f"Thread {thread.number}"}
        fields |= {"name": Path(self.path).name, "thread-group": self.inferior_of(thread)} | self.masks(thread)
        if thread.group:
            fields |= {
                "name": f"2.{thread.number} (ZE 0.0.{thread.number // 8}.{thread.number % 8})",
                "thread-workgroup": listed(thread.group.position),
                "kernel-instance-id": None if "instance-id" in self.lacks else hex(thread.group.dispatch.arguments),
            }
        return fields

    def mi_thread_info(self, arguments):
        qualified, stopped = (take_option(arguments, flag, False) for flag in ("--qid", "--stopped"))
        local_ids = "lid" not in self.lacks and take_option(arguments, "--lid", False)
        result = super().mi_thread_info(arguments)
        for fields in result["threads"]:
            thread = self.machine.threads[fields["id"]]
            fields["qualified-id"] = qualified and (f"2.{thread.number}" if thread.group else thread.number)
            if local_ids and thread.group:
                fields["local-ids"] = [listed(thread.local_id(lane)) for lane in thread.used.nonzero()[0]]
        for number in self.idle if not stopped else ():
            if arguments in ([], [str(number)]):
                result["threads"].append({"id": number, "thread-group": "i2", "state": "unavailable"})
        return result

    def one_field(self, name, what):
        if not (found := self.masks(self.stopped_thread()).get(name)):
            raise Refused(f"Thread {self.thread.number} has no {what}.")
        return {name: found}

    def mi_thread_simd_width(self, arguments):
        return self.one_field("simd-width", "SIMD width")

    def mi_thread_execution_mask(self, arguments):
        return self.one_field("execution-mask", "execution mask")

    def mi_thread_hit_lanes_mask(self, arguments):
        return self.one_field("hit-lanes-mask", "hit lanes mask")

    def mi_list_features(self, arguments):
        return {"features": _FEATURES.split()}

    def mi_thread_select(self, arguments):
        if len(arguments) != 1:
            raise Refused("-thread-select: USAGE: threadnum.")
        self.thread, self.level = self.find_thread(self.evaluate(arguments[0]).number), 0
        return {"new-thread-id": self.thread.number, "frame": self.describe_frame(self.thread, 0, level=0)}

    def mi_break_insert(self, arguments):
        lane = take_option(arguments, "-l")
        return super().mi_break_insert(arguments, lane and int(lane))

    def mi_var_create(self, arguments):
        if len(arguments) != 4:
            return super().mi_var_create(arguments)
        name, _, expression, lanes = arguments
        thread, wanted = self.stopped_thread(), int(lanes, 16)
        if wanted >> thread.width:
            raise Refused(f"-var-create: lanes mask {wanted:x} exceeds thread's SIMD width {thread.width}.")
        scopes = [self.scope(thread, lane, self.level) for lane in thread.active_lanes if wanted >> lane & 1]
        return {"vars": Named("var", [self.create_object(f"{name}-{each.lane}", expression, each) for each in scopes])}

    def cli_thread(self, text):
        number, lane = re.fullmatch(r"(\d*):?(\d*)", text).groups()
        self.thread, self.level = self.find_thread(number or self.thread.number), 0
        if lane:
            self.choose_lane(int(lane))
        self.announce_selection()

    def cli_info(self, text):
        if text == "threads":
            self.say("".join(f"{number} Thread {number}\n" for number in self.machine.threads))
        else:
            super().cli_info(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument(
        "--without", action="append", default=[], choices=["lid", "gdbserver", "instance-id", "known-layout"]
    )
    GdbOneapi(parser.parse_known_args()[0]).serve()
