"""A stand-in for ROCgdb, written from its manual, source and tests."""

import argparse
import contextlib
import itertools
import pickle
import re
import struct
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

from tests.standins import code_objects
from tests.standins.debugger import Debugger
from tests.standins.machine import CODE_OBJECT, GROUP_APERTURE, HOST_DATA, LANE_APERTURE, PRIVATE, PRIVATE_SIZE
from tests.standins.mi import Refused, take_option
from tests.standins.programs import Lanes, Offsets, Spaces, Window
from tests.standins.values import INT, SIZE, UNSIGNED, Value, record

_DIM3 = record("dim3", x=UNSIGNED, y=UNSIGNED, z=UNSIGNED)
_NOTE_START = 64 + 56


def listed(numbers):
    return ",".join(map(str, numbers))


def ranges(lanes):
    """`0 2-4 10`"""
    runs = [[lane for _, lane in run] for _, run in itertools.groupby(enumerate(lanes), lambda pair: pair[1] - pair[0])]
    return " ".join(str(run[0]) + f"-{run[-1]}" * (len(run) > 1) for run in runs)


class Rocgdb(Debugger):
    programs: ClassVar = {"lanes": Lanes, "spaces": Spaces, "offsets": Offsets, "window": Window}
    gpu, runtime_library = "amdgcn:gfx1100", "/opt/rocm/lib/libamdhip64.so.7"
    group_space, lane_field, naming = "local", "lane-id", "hipLaunchKernel"

    def __init__(self, options):
        super().__init__()
        self.width, self.lacks, self.abi = options.width, options.without, options.code_object_version
        # Only the newest compilers say that a pointer is generic. Any other is taken for a global one.
        self.pointer_space = "generic" * options.typed_pointers
        self.follows_lane = "lanes" not in self.lacks
        self.settings |= {"amdgpu precise-memory": "off", "debug amd-dbgapi": "off"}
        if not {"builtins", "lanes"} & set(self.lacks):
            self.languages = self.languages | {"hip": ("threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize")}
        if "lanes" in self.lacks:
            self.global_options = tuple(option for option in self.global_options if option != "--lane")
            self.mi_lane_info = self.mi_dispatch_info = self.cli_lane = None

    @property
    def has_precise_memory(self):
        return self.settings["amdgpu precise-memory"] == "on"

    def start_runtime(self):
        return ()

    def start_process(self):
        super().start_process()
        if "gpu" in self.lacks:
            self.say("warning: amd-dbgapi: unable to enable GPU debugging due to a restriction error\n", "&")

    def resolve(self, point):
        """Newer releases don't move a breakpoint on to a later function."""
        line = point.location.rpartition(":")[2]
        sites = super().resolve(point)
        is_free = "pending-lines" in self.lacks or not line.isdecimal()
        return [site for site in sites if is_free or site.function.lines[0] - 1 <= int(line)]

    def window(self, thread, lane, space, address, count):
        if space == "generic" and address >= GROUP_APERTURE:
            space, address = "private_lane" if address >= LANE_APERTURE else "local", address % GROUP_APERTURE
        return super().window(thread, lane, space, address, count)

    def load_kernel(self, host, kernel):
        """The handle is an object of the host's with the kernel's symbol. Each launch here loads a code object."""
        self.host_symbols[HOST_DATA] = kernel.symbol
        if "launch-call" not in self.lacks:
            yield from self.program.call(host, self.program.naming, rdi=HOST_DATA)
        if "gpu" in self.lacks:
            return
        self.machine.has_device_code = True
        name = f"file://{self.path}#offset=8192&size=30720"
        if isinstance(self.program, Offsets):
            code = code_objects.cells(self.abi)
            self.machine.store(CODE_OBJECT, bytes(len(code)) if "metadata" in self.lacks else code)
            name = f"memory://{self.process.pid}#offset={CODE_OBJECT:#x}&size={len(code)}"
            if "memory-object" in self.lacks:
                (file := Path(self.path).with_name("code object")).write_bytes(bytes(64) + code + bytes(8))
                name = f"file://{quote(str(file))}#offset=64&size={len(code)}"
        text = {"from": hex(kernel.address(0)), "to": hex(kernel.address(999))}
        self.notify("=library-loaded", id=name, **{"target-name": name, "thread-group": "i1"}, ranges=[text])
        self.rebind()

    def pass_arguments(self, dispatch):
        if any(dispatch.offset) and (wrapper := self.program.wrappers.get(dispatch.kernel)):
            wrapper.symbol += "_with_offset"
        before = b"\xee" * code_objects.OFFSET_AT[self.abi]
        self.machine.store(dispatch.arguments, before + struct.pack("<3Q", *dispatch.offset))

    def wave_ended(self, wave):
        self.notify("=thread-exited", id=wave.number, **{"group-id": "i1"})

    def step_aborted(self, wave):
        self.say("Command aborted, thread exited.\n")
        self.notify("*stopped")

    def choose_lane(self, lane):
        if not 0 <= lane < max(self.stopped_thread().width, 1):
            raise Refused(f"Lane {lane} does not exist on this thread.")
        self.thread.lane, self.level = lane, 0

    @contextlib.contextmanager
    def lane_option(self, command, lane):
        """The wave's current lane is not put back afterwards."""
        if lane >= 0:
            self.choose_lane(lane)
        yield

    def lane_id(self, thread):
        return {"lane-id": thread.lane} if thread.group and "lanes" not in self.lacks else {}

    def stop_fields(self, thread):
        hit = thread.hit_lanes if self.lane_id(thread) else None
        thread.lane = hit[0] if hit else thread.lane
        return {"hit-lanes": ranges(hit) if hit and "hit-lanes" not in self.lacks else None} | self.lane_id(thread)

    def private_address(self, scope, offset):
        return ("private_lane", offset) if scope.thread.group else ("", PRIVATE + offset % PRIVATE_SIZE)

    def owner(self, value):
        if value.space != "private_lane":
            return super().owner(value)
        return {"thread-id": value.memory.thread.number, "lane-id": value.memory.lane}

    def builtin(self, scope, name):
        wave = scope.thread
        if name == "$_lane" and "lanes" not in self.lacks:
            return Value.of(INT, scope.lane)
        if not wave or not wave.group:
            return None
        if name == "$exec":
            return Value.of(SIZE, sum(1 << lane for lane in wave.active_lanes))
        if name in ("$_wave_id", "$_lane_workgroup_pos"):
            pattern, lane = (r"\(.*", None) if name == "$_wave_id" else (r"\[.*", scope.lane)
            return Value.string(re.search(pattern, self.wave_id(wave, lane))[0])
        if "builtins" in self.lacks or "lanes" in self.lacks:
            return None
        dispatch = wave.group.dispatch
        vectors = {
            "threadIdx": wave.local_id(scope.lane),
            "blockIdx": wave.group.position,
            "blockDim": dispatch.group_size,
            "gridDim": [size // part for size, part in zip(dispatch.size, dispatch.group_size, strict=True)],
        }
        if name in vectors:
            return Value.vector(_DIM3, vectors[name])
        return Value.of(UNSIGNED, wave.width) if name == "warpSize" else None

    def wave_id(self, wave, lane=None):
        """Waves that began before an attach may have no coordinates."""
        known = "coordinates" not in self.lacks
        head = f"1:2:{wave.group.dispatch.number if known else '?'}:{wave.number - 1}"
        group = listed(wave.group.position if known else "???")
        if lane is None:
            return f"AMDGPU Wave {head} ({group})/{wave.rank if known else '?'}"
        return f"AMDGPU Lane {head}/{lane} ({group})[{listed(wave.local_id(lane) if known else '???')}]"

    def describe_thread(self, thread):
        if thread.group:
            names = {"target-id": self.wave_id(thread), "name": thread.group.dispatch.kernel.name}
        else:
            names = {"target-id": "Thread 0x7ffff6a6e880 (LWP 1)", "name": self.path and Path(self.path).name}
        return super().describe_thread(thread) | names

    def mi_lane_info(self, arguments):
        if arguments[1:]:
            raise Refused("Invalid MI command")
        if not self.thread:
            raise Refused("No thread selected.")
        wave, lanes = self.stopped_thread(), []
        for lane in range(wave.width):
            state = "A" if wave.active[lane] else "I" if wave.used[lane] else "U"
            frame = self.describe_frame(wave, 0, level=0, lane=lane) if state == "A" else None
            lanes.append({"id": lane, "state": state, "target-id": self.wave_id(wave, lane), "frame": frame})
        return {"lanes": lanes or None}

    def entry_of(self, kernel):
        outermost = self.program.wrappers.get(kernel, kernel) if self.program else kernel
        return outermost.address(outermost.lines[0] - 1)

    def mi_dispatch_info(self, arguments):
        running = dict.fromkeys(thread.group.dispatch for thread in self.machine.threads.values() if thread.group)
        return {
            "dispatches": [
                {
                    "id": f"1.{dispatch.number}",
                    "target-id": f"AMDGPU Dispatch 1:2:{dispatch.number} (PKID 3)",
                    "grid": f"[{listed(dispatch.size[: dispatch.dimensions])}]",
                    "workgroup": f"[{listed(dispatch.group_size[: dispatch.dimensions])}]",
                    "kernel-args": hex(dispatch.arguments),
                    "address-spaces": f"Shared({dispatch.kernel.group_memory}), Private({PRIVATE_SIZE})",
                    "kernel-function": hex(self.entry_of(dispatch.kernel)),
                }
                for dispatch in running
            ]
        }

    def mi_thread_select(self, arguments):
        has_lanes = "lanes" not in self.lacks
        lane = take_option(arguments, "-l") if has_lanes else None
        if len(arguments) != 1:
            raise Refused(f"-thread-select: USAGE: {'[-l lanenum] ' * has_lanes}threadnum.")
        self.thread, self.level = self.find_thread(arguments[0]), 0
        if lane:
            self.choose_lane(int(lane))
        frame = self.describe_frame(self.thread, 0, level=0)
        return {"new-thread-id": self.thread.number} | self.lane_id(self.thread) | {"frame": frame}

    def cli_thread(self, text):
        self.thread, self.level = self.find_thread(text), 0
        self.announce_selection(**self.lane_id(self.thread))

    def cli_lane(self, text):
        self.choose_lane(int(text))
        if not self.thread.active[self.thread.lane]:
            self.say("warning: Current lane is inactive.\n", "&")
        self.announce_selection(**self.lane_id(self.thread))

    def cli_show(self, text):
        value = self.mi_gdb_show(text.split())["value"]
        state = "enabled" if self.has_precise_memory else "disabled"
        self.say(f"AMDGPU precise memory access reporting is {value} (currently {state}).\n")

    def cli_gcore(self, path):
        """An ELF core file whose AMDGPU note holds the model."""
        state = pickle.dumps((self.machine, self.stopped_thread(), self.last_signal))
        note = struct.pack("<3I8s", 7, len(state), 33, b"AMDGPU") + state + bytes(-len(state) % 4)
        header = struct.pack("<16s2HI3QI6H", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
        Path(path).write_bytes(header + struct.pack("<2I6Q", 4, 0, _NOTE_START, 0, 0, len(note), 0, 4) + note)

    def stop(self, thread, **why):
        self.last_signal = why.get("signal-name")
        super().stop(thread, **why)

    def mi_target_select(self, arguments):
        """As after a fault outside the debugger, at which the runtime aborts the host."""
        self.machine, wave, died = pickle.loads(Path(arguments[1]).read_bytes()[_NOTE_START + 20 :])
        self.say("Program terminated with signal SIGABRT, Aborted.\n")
        self.thread = wave if died else self.machine.threads[1]
        if died:
            self.say(f"Thread {wave.number} ({self.wave_id(wave)}) stopped because of {died}.\n")
        return {"frame": self.describe_frame(self.thread, 0, level=0)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--typed-pointers", action="store_true")
    features = ["lanes", "builtins", "hit-lanes", "coordinates", "pending-lines", "gpu", "launch-call", "metadata"]
    features += ["memory-object"]
    parser.add_argument("--code-object-version", type=int, default=5)
    parser.add_argument("--without", action="append", default=[], choices=features)
    Rocgdb(parser.parse_known_args()[0]).serve()
