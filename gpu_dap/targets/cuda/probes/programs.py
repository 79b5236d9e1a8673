"""Compiles probes into the interpreter's programs. No I/O."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from gpu_dap.expressions import probes
from gpu_dap.expressions.builtins import size_literal
from gpu_dap.expressions.maths import BIT_FUNCTIONS
from gpu_dap.expressions.probes import Constant, Load, NotCompilable, Operation, Register
from gpu_dap.expressions.scalars import DOUBLE, SIZE, Scalar
from gpu_dap.expressions.tree import COMPARISONS, Binary, Choice, Conversion, Group, Node
from gpu_dap.model.breakpoints import HitCount
from gpu_dap.model.filters import ANY, Filter
from gpu_dap.targets.cuda.probes.functions import PAIR, Functions
from gpu_dap.targets.cuda.probes.guards import STORED_AT, STORED_SIZE
from gpu_dap.targets.cuda.probes.interpreter import CODES, FIRST_INPUT, INSTRUCTION, STACK_DEPTH
from gpu_dap.targets.cuda.probes.table import PROGRAM_BYTES, WORD

_UNSIGNED, _WORD = Scalar("unsigned", 32), Scalar("unsigned", 64)
# The table has room for eight probes that long.
_MAX_INSTRUCTIONS = PROGRAM_BYTES // INSTRUCTION // 8
_COMPOUND = {"base": ("inputs", "u load 64"), "shared store": ("inputs", "u load 64", "shared offset")}


def _operation(name: str, word: int = 0, scalar: Scalar = SIZE) -> Node:
    """A leaf that is one of the interpreter's operations."""
    return Register(f"{name}:{word}", type=scalar)


def special(register: str) -> Node:
    return _operation(register, scalar=_UNSIGNED)


def slot(number: int) -> Node:
    """The address of one of the guard's inputs."""
    return _operation("inputs", (FIRST_INPUT + number) * WORD)


def address_in(number: int) -> Node:
    """An input that is the address of some variables."""
    return _operation("base", (FIRST_INPUT + number) * WORD)


def static(address: int, is_constant: bool = False) -> Node:
    """An address that can be read."""
    return _operation("constants" if is_constant else "constant", address)


def within(value: Node, span: range) -> Node:
    return Binary(Group(Binary(value, "-", size_literal(span.start))), "<", size_literal(len(span)))


def _wide(register: str) -> Node:
    return Conversion(special(register), type=SIZE)


def _item(axis: str) -> Node:
    return Group(Binary(Binary(_wide(f"ctaid.{axis}"), "*", _wide(f"ntid.{axis}")), "+", _wide(f"tid.{axis}")))


def _flattened(coordinates: Sequence[Node], sizes: Sequence[Node]) -> Node:
    index = coordinates[2]
    for axis in (1, 0):
        index = Group(Binary(Binary(index, "*", sizes[axis]), "+", coordinates[axis]))
    return index


def filter_tests(wanted: Filter) -> list[Node]:
    """Those that rule out the most lanes come first."""
    items = [_item(axis) for axis in "xyz"]
    sizes = [Group(Binary(_wide(f"nctaid.{axis}"), "*", _wide(f"ntid.{axis}"))) for axis in "xyz"]
    pairs = [
        *zip((_wide(f"ctaid.{axis}") for axis in "xyz"), wanted.group, strict=True),
        *zip(items, wanted.item, strict=True),
        (_flattened(items, sizes), wanted.linear),
        *zip((_wide(f"tid.{axis}") for axis in "xyz"), wanted.local, strict=True),
        (_operation("launch"), wanted.launch),
    ]
    return [within(value, span) for value, span in pairs if span != ANY]


def warp_tests(grid_id: int, block: Filter, number: int | None) -> list[Node]:
    """For the lanes of one block of one launch, or of one of its warps."""
    rank = _flattened([_wide(f"tid.{axis}") for axis in "xyz"], [_wide(f"ntid.{axis}") for axis in "xyz"])
    own = [] if number is None else [within(rank, range(32 * number, 32 * number + 32))]
    return [*filter_tests(block), Binary(_operation("grid id"), "==", size_literal(grid_id)), *own]


def store_tests(start: int, size: int, is_shared: bool) -> list[Node]:
    """For a store to some of those bytes."""
    address = (
        _operation("shared store", (FIRST_INPUT + STORED_AT) * WORD) if is_shared else probes.load(slot(STORED_AT))
    )
    end = Binary(address, "+", probes.load(slot(STORED_SIZE)))
    return [Binary(address, "<", size_literal(start + size)), Binary(end, ">", size_literal(start))]


def counting(counter: int, wanted: HitCount) -> Node:
    """Counts a hit in the table's word at that offset, and tells whether it is accepted."""
    hits, number = _operation("count", counter), size_literal(wanted.number)
    if wanted.comparison == "%":
        return Binary(Group(Binary(hits, "%", number)), "==", size_literal(0))
    return Binary(hits, {"": ">=", "=": "=="}.get(wanted.comparison, wanted.comparison), number)


def taking(word: int) -> Node:
    """True once for each lane that has its bit in the table's word at that offset."""
    return _operation("take", word)


class Probe(NamedTuple):
    """A lane that passes each of its tests in turn has its `outcome`, which is an operation."""

    tests: tuple[Node, ...]
    outcome: str
    # For a log: what is recorded, and for whom.
    values: tuple[Node, ...] = ()
    owner: int = 0
    # It comes last, since a lane for which the probe gives up is counted by the adapter.
    hit_test: Node | None = None


def program(parts: Sequence[Probe], owner: int) -> bytes:
    """A stop's record belongs to `owner`, and has a bit for each of the parts. Raises `NotCompilable`."""
    code = _Code()
    for bit, probe in enumerate(parts):
        begin = code.add("probe", bit)
        for test in probe.tests:
            code.require(test, 0)
        for depth, value in enumerate(probe.values):
            code.value(probes.number(value), depth)
            code.push(depth)
        if probe.hit_test:
            code.require(probe.hit_test, len(probe.values))
        code.add(probe.outcome, len(probe.values), owner if probe.outcome == "end" else probe.owner)
        code.aim(begin)
    code.add("end", 0, owner)
    if len(code.instructions) > _MAX_INSTRUCTIONS * len(parts):
        raise NotCompilable("so many operations")
    return b"".join(struct.pack("<IIQ", *each) for each in code.instructions)


def _is_known_good(address: Node) -> bool:
    match address:
        case Binary(start, "+", Constant()):
            return _is_known_good(start)
    return isinstance(address, Register)


class _Code:
    def __init__(self) -> None:
        self.instructions: list[list[int]] = []

    def add(self, name: str, number: int = 0, word: int = 0) -> list[int]:
        self.instructions.append([CODES[name], number, word])
        return self.instructions[-1]

    def aim(self, jump: list[int]) -> None:
        """At the next instruction."""
        jump[2] = len(self.instructions) * INSTRUCTION

    def reserve(self, depth: int) -> None:
        if depth > STACK_DEPTH:
            raise NotCompilable("so many levels or values")

    def push(self, depth: int) -> None:
        self.reserve(depth + 1)
        self.add("push")

    def require(self, test: Node, depth: int) -> None:
        self.value(probes.test(test), depth)
        self.add("require")

    def value(self, node: Node, depth: int) -> None:
        """`depth` words of the stack are in use."""
        assert node.type
        match node:
            case Constant(bits):
                self.add("constant", 0, bits)
            case Register(text):
                name, _, word = text.partition(":")
                for each in _COMPOUND.get(name, (name,)):
                    self.add(each, 0, int(word))
            case Load(address):
                self.value(address, depth)
                if not _is_known_good(address):
                    self.add("check", node.type.bits // 8)
                self.add(f"{_sign(node.type)} load {node.type.bits}")
            case Conversion(operand):
                assert operand.type
                self.value(operand, depth)
                self._convert(operand.type, node.type)
            case Choice(condition, then, otherwise):
                self.value(condition, depth)
                unless = self.add("jump unless")
                self.value(then, depth)
                past = self.add("jump")
                self.aim(unless)
                self.value(otherwise, depth)
                self.aim(past)
            case Binary(left, operator, right):
                self._binary(left, operator, right, depth)
            case Operation(name, operands):
                self._operation(name, operands, node.type, depth)

    def _operation(self, name: str, operands: Sequence[Node], result: Scalar, depth: int) -> None:
        given = operands[0].type
        assert given
        if name == "bits" or name in BIT_FUNCTIONS:
            self.value(operands[0], depth)
            self._convert(_WORD, Scalar("unsigned", given.bits))
            if name in CODES:
                self.add(name, given.bits)
            elif name != "bits":
                raise NotCompilable(name)
            self._convert(_WORD, _WORD if result.kind == "floating" else result)
            return
        functions, places = Functions(self), range(depth, depth + PAIR * len(operands), PAIR)
        for place, operand in zip(places, operands, strict=True):
            self.value(operand, place)
            self._convert(given, DOUBLE)
            self.add("low")
            functions.keep(place)
        functions.apply(name, places, places.stop)
        self._convert(DOUBLE, result)

    def _binary(self, left: Node, operator: str, right: Node, depth: int) -> None:
        scalar = left.type
        assert scalar
        is_floating = scalar.kind == "floating"
        working = DOUBLE if is_floating else scalar
        name = "f" * is_floating + operator
        name = name if name in CODES else _sign(scalar) + operator
        self.value(left, depth)
        self._convert(scalar, working)
        if isinstance(right, Constant) and scalar == working:
            self.add(name, scalar.bits, right.bits)
        else:
            self.push(depth)
            self.value(right, depth + 1)
            self._convert(scalar, working)
            self.add("pop", scalar.bits, CODES[name])
        if operator not in COMPARISONS:
            self._convert(DOUBLE if is_floating else Scalar(scalar.kind, 64), scalar)

    def _convert(self, source: Scalar, target: Scalar) -> None:
        if source == target:
            return
        if source.kind == "floating" and source.bits == 32:
            self.add("widen")
        if target.kind == "floating":
            if source.kind != "floating":
                self.add(f"{_sign(source)} to {target.bits}")
            elif target.bits == 32:
                self.add("narrow")
        elif source.kind == "floating":
            # C leaves the result open for a number that doesn't fit.
            limit = 1 << min(63, target.bits - (target.kind == "signed"))
            for name, edge in (("above", -1 - limit * (target.kind == "signed")), ("below", limit)):
                self.add(name, 0, probes.floating_bits(edge))
            self.add("truncate")
        elif target.bits < 64:
            self.add(f"{_sign(target)} extend {target.bits}")


def _sign(scalar: Scalar) -> str:
    return "s" if scalar.kind == "signed" else "u"
