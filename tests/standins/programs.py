"""The programs that the stand-ins run. Each follows its source file line by line."""

import re
from pathlib import Path

import numpy

from tests.standins.machine import GROUP_APERTURE, HEAP, LANE_APERTURE, WAITING, WITHIN, Function
from tests.standins.values import FLOAT, INT, LONG, SIZE, Type, array, pointer, record, reference

ROOT = Path(__file__).parent.parent.parent
HIP_LANES, SYCL_LANES = ROOT / "examples/hip/lanes.hip", ROOT / "tests/programs/lanes.cpp"
SYCL_WINDOW, HIP_SPACES = ROOT / "examples/sycl/window.cpp", ROOT / "tests/programs/spaces.hip"
OFFSETS = ROOT / "tests/programs/offsets.cl"
POINT = record("Point", x=FLOAT, y=FLOAT, tag=INT)


def find_line(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


class Program:
    """`main` is the host thread's code. It tells the debugger of events through `system`."""

    get_item = Function("sycl::_V1::detail::Builder::getElement", "/opt/include/sycl/helpers.hpp", range(200, 203))

    def __init__(self, system):
        self.system, self.machine = system, system.machine
        self.functions, self.wrappers = [], {}
        # The runtime's function that is told of a kernel.
        self.naming = self.define(system.naming, None, range(9, 10), on_gpu=False, library=system.runtime_library)

    def define(self, *arguments, **more):
        self.functions.append(Function(*arguments, **more))
        return self.functions[-1]

    def call(self, host, function, **registers):
        host.enter(function)
        host.registers = {f"${name}": value for name, value in registers.items()}
        yield host.go_to(function.lines[0])
        host.leave()

    def launch(self, host, *launch):
        yield from self.wait(host, (yield from self.begin(host, *launch)))

    def begin(self, host, kernel, size, group_size, code, offset=(0, 0, 0)):
        outermost = self.wrappers.get(kernel, kernel)

        def wave_code(wave):
            if outermost is not kernel:
                yield wave.go_to(outermost.lines[0])
                wave.enter(self.get_item)
                for line in self.get_item.lines:
                    yield wave.go_to(line)
                wave.leave()
                yield WITHIN
                yield wave.go_to(outermost.lines[1])
                wave.enter(kernel)
            yield from code(wave)
            yield wave.go_to(kernel.lines[-1])

        yield from self.system.load_kernel(host, outermost)
        waves = self.machine.dispatch(kernel, size, group_size, offset, self.system.width)
        self.system.pass_arguments(waves[0].group.dispatch)
        for wave in waves:
            wave.enter(outermost)
            wave.code = wave_code(wave)
            self.system.thread_created(wave)
        return waves

    def wait(self, host, waves):
        host.enter(Function("wait", None, range(1), on_gpu=False, library=self.system.runtime_library))
        while any(wave.number in self.machine.threads for wave in waves):
            yield WAITING
        host.leave()

    def wrap(self, kernel, name, symbol):
        """A SYCL kernel begins in the headers."""
        file, first = "/opt/intel/oneapi/include/sycl/handler.hpp", 1600 + 10 * len(self.wrappers)
        self.wrappers[kernel] = self.define(f"typeinfo name for {name}", file, range(first, first + 2), symbol=symbol)


class Lanes(Program):
    """examples/hip/lanes.hip, and its twin in SYCL."""

    source = HIP_LANES
    barrier = Function("__syncthreads", "/opt/rocm/include/hip/amd_detail/amd_device_functions.h", range(700, 701))

    def __init__(self, system):
        super().__init__(system)
        lines = enumerate(self.source.read_text().splitlines(), 1)
        at = self.at = {mark[1]: number for number, line in lines if (mark := re.search(r"// ([A-Z]+)$", line))}
        file, ints = str(self.source), pointer(INT, system.pointer_space)
        self.twice = self.define("twice", file, range(at["TWICE"], at["TWICE"] + 1), {"value": INT}, 1, base=160)
        inside = {"tile": array(INT, 1024), "gid": INT, "local": array(INT, 4), "p": POINT, "result": INT}
        self.kernels = {
            "diverge": self.kernel("diverge", at["TILE"] - 3, at["JOINED"] + 1, {"in": ints, "out": ints}, inside),
            "fault": self.kernel(
                "fault", at["FAULT"] - 2, at["FAULT"] + 2, {"out": ints}, {"gid": INT, "target": ints}
            ),
            "spin": self.kernel("spin", at["SPIN"] - 1, at["SPIN"] + 1, {"flag": ints}, {"turns": LONG}),
        }
        self.host = self.define("main", file, range(at["MAIN"], at["PRINT"] + 2), {"argc": INT}, 1, on_gpu=False)

    def kernel(self, name, first, last, arguments, variables):
        lines, file = range(first, last + 1), str(self.source)
        kept = {"in_group": tuple(variables.keys() & {"tile"}), "in_registers": ("result",)}
        return self.define(
            name, file, lines, arguments | variables, len(arguments), symbol=f"_Z{len(name)}{name}Pi", **kept
        )

    def main(self, host, arguments):
        mode, groups, items = arguments[0], int(arguments[1]), int(arguments[2])
        host.enter(self.host)
        host.set("argc", len(arguments) + 1)
        yield host.go_to(self.at["MAIN"])
        yield from self.system.start_runtime()
        self.input = self.machine.allocate(100 + numpy.arange(groups * items))
        self.output = self.machine.allocate(numpy.zeros(groups * items))
        yield host.go_to(self.at["WAIT"])
        launch = host, self.kernels[mode], (groups * items, 1, 1), (items, 1, 1), getattr(self, mode)
        yield from self.rounds(launch, arguments[3:])
        yield host.go_to(self.at["PRINT"])
        self.system.print(f"out[0] = {self.machine.integers(self.output)[0]}\n")

    def rounds(self, launch, arguments):
        """Beyond the source, a number after theirs has them overlap: each begins that many lines after the last."""
        count, *gap = map(int, arguments or [1])
        waves = []
        for _ in range(count):
            waves += yield from self.begin(*launch)
            yield from [WAITING] * gap[0] if gap else self.wait(launch[0], waves)
        yield from self.wait(launch[0], waves)

    def ids(self, wave):
        return wave.group.position[0] * wave.group.dispatch.group_size[0] + wave.ranks

    def diverge(self, wave):
        at, tile = self.at, wave.group.memory.view("i4")

        def add(amount):
            wave.set("result", wave.get("result") + amount)

        def even():
            yield wave.go_to(at["EVEN"])
            argument = wave.get("local")
            wave.enter(self.twice)
            wave.set("value", argument)
            yield wave.go_to(at["TWICE"])
            doubled = 2 * wave.get("value")
            wave.leave()
            yield WITHIN
            add(doubled)
            yield wave.go_to(at["EVEN"] + 1)
            add(wave.get("p", 2))

        def odd():
            yield wave.go_to(at["ODD"])
            add(-wave.get("local", 1))
            yield wave.go_to(at["ODD"] + 1)
            add(-wave.get("p", 2))

        wave.set("in", self.input, dtype="u8")
        wave.set("out", self.output, dtype="u8")
        yield wave.go_to(at["TILE"] - 3)
        wave.set("gid", self.ids(wave))
        yield wave.go_to(at["TILE"] - 2)
        wave.set("local", *(wave.get("gid") + step for step in range(4)))
        yield wave.go_to(at["TILE"] - 1)
        wave.set("p", wave.get("gid") * 0.5, -1, dtype="f4")
        wave.set("p", 2, first=2)
        yield wave.go_to(at["TILE"])
        tile[wave.ranks[wave.active]] = self.machine.integers(self.input)[wave.get("gid")[wave.active]]
        yield wave.go_to(at["BARRIER"])
        yield from wave.barrier(self.barrier)
        yield wave.go_to(at["AFTER"])
        wave.set("result", tile[wave.group.dispatch.group_size[0] - 1 - wave.ranks])
        yield wave.go_to(at["AFTER"] + 1)
        yield from wave.branch(wave.get("gid") % 2 == 0, even, odd)
        yield wave.go_to(at["JOINED"])
        self.machine.integers(self.output)[wave.get("gid")[wave.active]] = wave.get("result")[wave.active]

    def fault(self, wave):
        wave.set("out", self.output, dtype="u8")
        yield wave.go_to(self.at["FAULT"] - 2)
        wave.set("gid", self.ids(wave))
        yield wave.go_to(self.at["FAULT"] - 1)
        wave.set("target", numpy.where(self.ids(wave) == 53, 0x10, self.output + 4 * self.ids(wave)), dtype="u8")
        yield wave.go_to(self.at["FAULT"])
        if (wave.column("target", "u8")[wave.active] < HEAP).any():
            wave.go_to(self.at["FAULT"] + (not self.system.has_precise_memory), WITHIN)
            yield "SIGSEGV"
        yield wave.go_to(self.at["FAULT"] + 1)

    def spin(self, wave):
        wave.set("flag", self.input, dtype="u8")
        yield wave.go_to(self.at["SPIN"] - 1)
        wave.set("turns", 0, dtype="i8")
        yield wave.go_to(self.at["SPIN"])
        while self.machine.integers(self.input)[0] != -1:
            wave.column("turns", "i8")[:] += 1
            wave.go_to(self.at["SPIN"], WITHIN)
            yield WAITING


class Spaces(Program):
    """tests/programs/spaces.hip."""

    def __init__(self, system):
        super().__init__(system)
        file, space, scaler = str(HIP_SPACES), system.pointer_space, record("Scaler", factor=INT)
        self.inner, self.outer, self.start = (find_line(HIP_SPACES, f"// {mark}") for mark in ("APPLY", "CALL", "MAIN"))
        arguments = {"this": pointer(scaler, space), "row": pointer(INT, space), "sum": reference(INT, space)}
        self.apply = self.define("Scaler::apply", file, range(self.inner, self.inner + 1), arguments, 3, base=160)
        shared = {"first": array(INT, 32), "second": array(INT, 32)}
        variables = shared | {"scaler": scaler, "sum": INT}
        self.kernel = self.define("spaces", file, range(self.outer, self.outer + 2), variables, in_group=tuple(shared))
        self.host = self.define("main", file, range(self.start, self.start + 4), on_gpu=False)

    def main(self, host, arguments):
        host.enter(self.host)
        yield host.go_to(self.start)
        yield from self.launch(host, self.kernel, (32, 1, 1), (32, 1, 1), self.spaces)

    def spaces(self, wave):
        wave.group.memory.view("i4")[:64] = [*range(32), *range(100, 132)]
        wave.set("scaler", 3 * wave.ranks)
        wave.set("sum", wave.ranks)
        yield wave.go_to(self.outer)
        wave.enter(self.apply)
        wave.set("this", LANE_APERTURE + self.kernel.offset("scaler"), dtype="u8")
        wave.set("row", GROUP_APERTURE + 4 * 32, dtype="u8")
        wave.set("sum", LANE_APERTURE + self.kernel.offset("sum"), dtype="u8")
        yield wave.go_to(self.inner)
        wave.leave()


class Offsets(Program):
    """tests/programs/offsets.cl."""

    def __init__(self, system):
        super().__init__(system)
        self.last, variables = find_line(OFFSETS, "// STORE"), {"x": INT, "y": INT}
        self.kernel = self.define("cells", str(OFFSETS), range(self.last - 1, self.last + 2), variables, symbol="cells")
        self.host = self.define("main", "/src/host.c", range(30, 31), on_gpu=False)

    def main(self, host, arguments):
        host.enter(self.host)
        yield host.go_to(30)
        yield from self.system.start_runtime()
        for offset in ((0, 0), (100, 20), (104, 21)):
            yield from self.launch(host, self.kernel, (8, 2, 1), (4, 2, 1), self.cells, offset)

    def cells(self, wave):
        yield wave.go_to(self.last - 1)
        ids = numpy.array([wave.global_id(lane) for lane in range(wave.width)]) + wave.group.dispatch.offset
        wave.set("x", ids[:, 0])
        wave.set("y", ids[:, 1])
        yield wave.go_to(self.last)


class SyclLanes(Lanes):
    source = SYCL_LANES
    barrier = Function("sycl::_V1::group_barrier", "/opt/intel/oneapi/include/sycl/group_barrier.hpp", range(70, 71))

    def kernel(self, name, first, last, arguments, variables):
        item = {"item": Type("sycl::_V1::nd_item<1>", 0)}
        function = super().kernel(name, first, last, item, arguments | variables)
        function.name = (
            "main::{lambda(sycl::_V1::handler&)#1}::operator()::{lambda(sycl::_V1::nd_item<1>)#1}::operator()"
        )
        self.wrap(function, name, f"_ZTS{len(name)}{name}")
        return function


class Window(Program):
    """examples/sycl/window.cpp. Its range {2, 3} is 3 x 2 to the hardware."""

    def __init__(self, system):
        super().__init__(system)
        self.first = find_line(SYCL_WINDOW, "int old")
        index, extent = (record(f"sycl::_V1::{name}<2>", common_array=array(SIZE, 2)) for name in ("id", "range"))
        item = record("sycl::_V1::item<2, true>", MImpl=record("ItemBase", MExtent=extent, MIndex=index, MOffset=index))
        accessor = record(
            "sycl::_V1::accessor<int, 2, (sycl::_V1::access::mode)1026, (sycl::_V1::access::target)2014>",
            impl=record("AccessorImplDevice", Offset=index, AccessRange=extent, MemRange=extent),
            MData=pointer(INT),
        )
        variables, file = {"item": item, "window": accessor, "old": INT}, str(SYCL_WINDOW)
        self.kernel = self.define("operator()", file, range(self.first, self.first + 3), variables, 1)
        self.host = self.define("main", file, range(8, 23), on_gpu=False)
        name = "main::{lambda(sycl::_V1::handler&)#1}::operator()(sycl::_V1::handler&) const::Doubler"
        self.wrap(self.kernel, name, "_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE_clES2_E7Doubler")

    def main(self, host, arguments):
        host.enter(self.host)
        yield host.go_to(8)
        yield from self.system.start_runtime()
        self.cells = self.machine.allocate(numpy.arange(60))
        # Beyond the source, the arguments are the number of rows and the offset, in the hardware's order.
        rows, *offset = map(int, arguments or [2, 0, 0])
        yield from self.launch(host, self.kernel, (3, rows, 1), (3, rows, 1), self.double, offset)

    def double(self, wave):
        row, column = divmod(wave.ranks, 3)
        cells, mine = self.machine.integers(self.cells), (11 + 10 * row + column) % 60
        wave.set("item", 2, 3, row, column, 0, 0, dtype="u8")
        wave.set("window", 1, 1, 2, 3, 6, 10, self.cells + 4 * 11, dtype="u8")
        yield wave.go_to(self.first)
        wave.set("old", cells[mine])
        yield wave.go_to(self.first + 1)
        cells[mine[wave.active]] = 2 * wave.get("old")[wave.active]


class Scale(Program):
    """The program of the recorded transcript, whose one CPU thread has eight lanes inside `scale`."""

    source = "/src/kernels/scale.c"

    def __init__(self, system):
        super().__init__(system)
        variables = {"factor": INT, "i": INT, "gid": INT, "val": INT}
        self.scale = self.define("scale", self.source, range(7, 10), variables, 1, on_gpu=False)
        self.host = self.define("main", self.source, range(14, 18), on_gpu=False)

    def main(self, host, arguments):
        host.enter(self.host)
        for line, factor in ((14, 2), (15, 3), (16, 4)):
            yield host.go_to(line)
            host.enter(self.scale)
            host.set_width(8)
            for name, value in {"factor": factor, "i": 0, "gid": host.ranks, "val": 10 + host.ranks}.items():
                host.set(name, value)
            yield host.go_to(7)
            host.set("val", host.get("val") * host.get("factor"))
            yield host.go_to(8)
            yield host.go_to(9)
            host.leave()
            host.set_width(0)
        yield host.go_to(17)
