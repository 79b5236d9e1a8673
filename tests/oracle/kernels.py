"""Seeded kernels that print what they hold, in OpenCL C, SYCL and CUDA.

Before each *point* (a plain line, a barrier, a sub-group operation, a call or a return), a lane prints a record:
`R LANE TICK DEPTH LINE name=numbers… | expression numbers…`, and the point itself follows on the next line.
"""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

MACROS = "#define SCALE 3\n#define TWICE(x) ((x) + (x))\n"
STRUCT = "typedef struct { int count; float share; } Pair;\n"
_SCALARS = ["int", "int", "unsigned int", "short", "unsigned char", "long", "float", "double"]
_NAMES = ["a", "b", "c", "d", "e", "f", "g", "h"]


class Language(NamedTuple):
    helper: str
    print: str
    barrier: str
    # Of `{}`, an int.
    collectives: tuple[str, ...]
    maths: str
    vector: str
    components: tuple[str, str]
    # What a helper needs for barriers, as a parameter and as an argument.
    context: tuple[str, str] = ("", "")


OPENCL = Language(
    "",
    "printf",
    "barrier(CLK_LOCAL_MEM_FENCE)",
    ("sub_group_reduce_add({})", "sub_group_broadcast({}, 0)", "sub_group_scan_inclusive_max({})"),
    "",
    "(int2)({}, {})",
    ("x", "s1"),
)
SYCL = Language(
    "",
    "sycl::ext::oneapi::experimental::printf",
    "sycl::group_barrier(item.get_group())",
    (
        "sycl::reduce_over_group(item.get_sub_group(), {}, sycl::plus<int>())",
        "sycl::group_broadcast(item.get_sub_group(), {})",
    ),
    "sycl::",
    "int2({}, {})",
    ("x()", "y()"),
    (", sycl::nd_item<2> item", ", item"),
)
CUDA = Language(
    "__device__ ",
    "printf",
    "__syncthreads()",
    ("__shfl_sync(__activemask(), {}, 0)",),
    "",
    "make_int2({}, {})",
    ("x", "y"),
)


@dataclass(eq=False)
class Variable:
    name: str
    kind: str
    # One that is never touched again, so that the compiler has no reason to keep it.
    is_frozen: bool = False


@dataclass
class Point:
    kind: str
    expressions: list[str]
    # For each name in scope, a number that tells it from its namesakes.
    variables: dict[str, int]
    # The names that a block around it declares further on.
    hidden: set[str] = field(default_factory=set)


class Kernel:
    """`lines` hold its helpers, then `opening`, its body and `closing`. `points` are by their index in `lines`."""

    def __init__(self, seed, language, opening, closing):
        self._choose, self._language, self._seed = random.Random(seed), language, seed
        self.lines, self.points = [], {}
        self._has_barriers, self._has_collectives = seed % 4 in (1, 3), seed % 4 >= 2
        self._scopes, self._open_points, self._made = [], [], []
        # Each helper's name, and whether all lanes must call it together.
        self._helpers = []
        for index in range(2):
            self._helper(f"helper{seed}_{index}", together=index == 0)
        self.lines += [*opening, "    int ticks = 0, *clock = &ticks, depth = 0;"]
        self._block([], 2, together=True, size=6)
        self.lines += closing

    def _helper(self, name, together):
        parameters = [Variable("a", "int"), Variable("b", "float")]
        context = self._language.context[0]
        self.lines.append(
            f"{self._language.helper}int {name}(int *clock, int lane, int depth, int a, float b{context}) {{"
        )
        self._block(parameters, 1, together, size=3, returns=True)
        self.lines.append("}")
        self._helpers.append((name, together))

    def _say(self, text):
        self.lines.append("    " * len(self._scopes) + text)

    def _visible(self):
        return list({each.name: each for scope in self._scopes for each in scope}.values())

    def _live(self):
        return [each for each in self._visible() if not each.is_frozen]

    def _parts(self, variable):
        members = {"int2": self._language.components, "Pair": ("count", "share")}.get(variable.kind)
        if members:
            return [f"{variable.name}.{member}" for member in members]
        return [f"{variable.name}[{index}]" for index in range(3)] if variable.kind == "array" else [variable.name]

    def _term(self, without=""):
        parts = [part for each in self._live() if each.name != without for part in self._parts(each)]
        return self._choose.choice([*parts, *parts, "lane"])

    def _number(self, without=""):
        """From 0 to 100, and rarely the same in two lanes."""
        factor, addend = self._choose.randint(2, 9), self._choose.randint(0, 50)
        return f"((int){self._term(without)} * {factor} + lane * 7 + {addend}) % 101"

    def _expression(self):
        first, second, maths = self._term(), self._term(), self._language.maths
        return self._choose.choice(
            [
                f"{first} * SCALE - {second}",
                f"TWICE({first}) / 3",
                f"{first} - 50 < {second} - 40u",
                f"(lane & 1 ? {first} : {second}) / 2",
                f"{maths}fabs({first} - 50.5f)",
                f"{maths}min((int){first}, (int){second}) - 60",
                f"{maths}max({first} * 1.0f + 0.0, 20.5)",
                f"{maths}sqrt((float){first})",
                f"{maths}floor({first} / 8.0f) > 4",
            ]
        )

    def _point(self, kind, text):
        expressions = [self._expression() for _ in range(2)]
        shown = [(each.name, self._parts(each)) for each in self._live()]
        formats = " ".join(f"{name}={','.join(['%.9g'] * len(parts))}" for name, parts in shown)
        values = "".join(
            f", (double)({text})" for text in [*(part for _, parts in shown for part in parts), *expressions]
        )
        heading = "lane, ++*clock, depth, __LINE__ + 1"
        self._say(f'{self._language.print}("R %d %d %d %d {formats} | %.9g %.9g\\n", {heading}{values});')
        self._made += [each for each in self._visible() if each not in self._made]
        point = Point(kind, expressions, {each.name: self._made.index(each) for each in self._visible()})
        self.points[len(self.lines)] = point
        for points in self._open_points:
            points.append(point)
        self._say(text)

    def _free_name(self):
        return self._choose.choice([name for name in _NAMES if all(each.name != name for each in self._scopes[-1])])

    def _add(self, name, kind):
        self._scopes[-1].append(Variable(name, kind))
        for point in self._open_points[-1]:
            point.hidden.add(name)

    def _declare(self):
        name, kind = self._free_name(), self._choose.choice([*_SCALARS, "int2", "array", "Pair"])
        first, second = self._number(name), self._number(name)
        if kind in _SCALARS and self._choose.random() < 0.3:
            self._say(f"{kind} {name};")
            # Until it has a value, it hides its namesake and can't be printed.
            self._scopes[-1].append(Variable(name, kind, is_frozen=True))
            self._point("line", "*clock += 0;")
            self._scopes[-1].pop()
            self._say(f"{name} = {first};")
        else:
            self._say(
                {
                    "int2": f"int2 {name} = {self._language.vector.format(first, second)};",
                    "array": f"int {name}[3] = {{{first}, {second}, 7}};",
                    "Pair": f"Pair {name} = {{{first}, {second} * 0.5f}};",
                }.get(kind, f"{kind} {name} = {first}{' * 0.5f' * (kind in ('float', 'double'))};")
            )
        self._add(name, kind)

    def _with_result(self, kind, value):
        name = self._free_name()
        self._point(kind, f"int {name} = {value(name)} % 101;")
        self._add(name, "int")

    def _block(self, variables, depth, together, size, returns=False):
        """In a block that lanes run `together`, they all come to each line equally often."""
        self._scopes.append(list(variables))
        self._open_points.append([])
        self._declare()
        for _ in range(size):
            self._statement(depth, together)
        self._point(*(("return", f"return {self._number()};") if returns else ("line", "*clock += 0;")))
        self._scopes.pop()
        self._open_points.pop()

    def _statement(self, depth, together):
        choose, language = self._choose, self._language
        helpers = [name for name, needs_all in self._helpers if together or not needs_all]
        has_room = len(self._scopes[-1]) < len(_NAMES)
        kinds = ["assign", "line", *["declare"] * has_room, *["call"] * (has_room and bool(helpers))]
        kinds += ["if", "for", "while", "switch"] * bool(depth) + ["barrier"] * 3 * (together and self._has_barriers)
        kinds += ["collective"] * 3 * (together and self._has_collectives and has_room)
        match choose.choice(kinds):
            case "declare":
                self._declare()
            case "assign" if targets := [each for each in self._live() if each.kind != "counter"]:
                self._say(f"{choose.choice(self._parts(choose.choice(targets)))} = {self._number()};")
            case "barrier":
                self._point("barrier", f"{language.barrier};")
                choose.choice(self._scopes[-1]).is_frozen |= choose.random() < 0.5
            case "collective":
                self._with_result(
                    "collective", lambda name: choose.choice(language.collectives).format(self._number(name))
                )
            case "call":
                call = f"{choose.choice(helpers)}(clock, lane, depth + 1, {{}}, lane * 0.5f{language.context[1]})"
                self._with_result("call", lambda name: call.format(self._number(name)))
            case "if":
                self._nested(f"if ({self._number()} > 40) {{", [], depth, together=False)
            case "switch":
                self._say("switch (lane % 6) { case 0: *clock += 0; break; case 2: *clock *= 1; break; case 3: break;")
                self._nested("case 1: case 4: case 5: {", [], depth, together=False)
                self._say("}")
            case "for":
                counter = choose.choice("ij")
                head = f"for (int {counter} = 0; {counter} < 2; {counter}++) {{"
                self._nested(head, [Variable(counter, "counter")], depth, together)
            case "while":
                self._say("{")
                self._scopes.append([Variable("left", "counter")])
                self._say("int left = lane % 3;")
                self._nested("while (left-- > 0) {", [], depth, together=False)
                self._scopes.pop()
                self._say("}")
            case _:
                self._point("line", "*clock += 0;")

    def _nested(self, head, variables, depth, together):
        self._say(head)
        self._block(variables, depth - 1, together, size=3)
        self._say("}")


def opencl(seed):
    """The text for the example's host, and the kernel with the number of lines before it."""
    opening = [
        "kernel void oracle(global float *in, global float *out, int width, int height) {",
        "    int lane = get_global_linear_id();",
    ]
    return _joined(MACROS + STRUCT, Kernel(seed, OPENCL, opening, ["}"]), "")


def sycl(seed, size, group):
    (width, height), (columns, rows) = size, group
    opening = [
        "int main() {",
        f"  sycl::nd_range<2> grid{{{{{height}, {width}}}, {{{rows}, {columns}}}}};",
        "  sycl::queue{}.parallel_for(grid, [](sycl::nd_item<2> item) {",
        "    int lane = item.get_global_linear_id();",
    ]
    before = f"#include <sycl/sycl.hpp>\nusing sycl::int2;\n{MACROS}{STRUCT}"
    return _joined(before, Kernel(seed, SYCL, opening, ["  }).wait();", "}"]), "")


def cuda(seed, size, group):
    opening = ["__global__ void oracle() {", "    int lane = blockIdx.x * blockDim.x + threadIdx.x;"]
    main = f"int main() {{ oracle<<<{size // group}, {group}>>>(); return cudaDeviceSynchronize(); }}\n"
    return _joined(f"#include <cstdio>\n{MACROS}{STRUCT}", Kernel(seed, CUDA, opening, ["}"]), main)


def _joined(before, kernel, after):
    """The text, and the points by their line numbers."""
    first = before.count("\n") + 1
    return before + "\n".join(kernel.lines) + "\n" + after, {first + at: point for at, point in kernel.points.items()}
