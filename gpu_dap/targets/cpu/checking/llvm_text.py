"""A module of LLVM's text, read as far as the checks need, and written again with more instructions. No I/O."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from gpu_dap.model.lanes import Frame
from gpu_dap.model.stops import Line
from gpu_dap.targets.cpu.code import is_runtime

PRIVATE, GLOBAL, CONSTANT, LOCAL, GENERIC = range(5)
# While we have the text, a pointer's type is one word. LLVM itself writes only ASCII.
_POINTER = "ptr§"

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_LOCAL_NAME, _GLOBAL_NAME = re.compile(f"%{_NAME}"), re.compile(f"@{_NAME}")
_INSTRUCTION = re.compile(rf"  (?:(%{_NAME}) = )?(?:(?:must|no)?tail )?([a-z]+) ?(.*?)((?:, ![\w.]+ !\d+)*)")
_CALL = re.compile(rf"(.*?) (@{_NAME})\((.*)\)[^)]*")
_VARIABLE = re.compile(rf"(@{_NAME}) = [^\"]*?addrspace\((\d)\)[\w ]* (?:global|constant) (.*)")
_DECLARE = re.compile(r" +#dbg_declare\(\S+ (\S+), !(\d+),")
_CONSTANT_OPERATIONS = {"getelementptr", "addrspacecast", "bitcast", "inttoptr", "ptrtoint", "splat", "add", "sub"}
_CASTS = ("addrspacecast", "bitcast")
_FLOAT_SIZES = {"half": 2, "float": 4, "double": 8}


def split(text: str, separator: str) -> list[str]:
    """Outside brackets and quotes."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(rf'"[^"]*"|[][(){{}}<>]|{separator}', text):
        depth += (token[0] in "[({<") - (token[0] in "])}>")
        if token[0] == separator and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    return [*parts, text[start:]] if text else []


def size_of(kind: str) -> str:
    """As a constant of LLVM's, for any type."""
    return f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"


class Shape(NamedTuple):
    """Of a number, a pointer, or a vector of them."""

    element: str
    # 0 for a scalar.
    length: int
    element_size: int

    @property
    def size(self) -> int:
        return self.element_size * max(self.length, 1)

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_SIZES


@functools.cache
def shape_of(kind: str) -> Shape | None:
    vector = re.fullmatch(r"<(\d+) x (\S+)>", kind)
    element = vector[2] if vector else kind
    bits = re.fullmatch(r"i(\d+)", element)
    size = -(-int(bits[1]) // 8) if bits else 8 if element.startswith("ptr") else _FLOAT_SIZES.get(element)
    return Shape(element, int(vector[1]) if vector else 0, size) if size else None


class Operand(NamedTuple):
    kind: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Operand:
        """Attributes between the two are dropped."""
        words = split(text.strip(), " ")
        operation = (at for at, word in enumerate(words) if word in _CONSTANT_OPERATIONS)
        return cls(words[0], " ".join(words[next(operation, -1) :]))

    @classmethod
    def listed(cls, text: str) -> list[Operand]:
        return [cls.parse(each) for each in split(text, ",")]

    def __str__(self) -> str:
        return f"{self.kind} {self.value}"

    @property
    def space(self) -> int | None:
        """None unless it is a pointer."""
        return int(self.kind.removeprefix(_POINTER)) if self.kind.startswith(_POINTER) else {"ptr": 0}.get(self.kind)


def pointer_type(space: int) -> str:
    return f"{_POINTER}{space}"


@dataclass(eq=False)
class Instruction:
    text: str
    # Empty for a line that is none, such as a label.
    opcode: str = ""
    result: str = ""
    rest: str = ""
    # The number of its `!dbg` node.
    location: str = ""
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> Instruction:
        if not (parts := _INSTRUCTION.fullmatch(text)):
            return cls(text)
        location = re.search(r"!dbg !(\d+)", parts[4])
        return cls(text, parts[2], parts[1] or "", parts[3], location[1] if location else "")

    @functools.cached_property
    def parts(self) -> list[str]:
        """Without the flags that come first, such as `volatile`."""
        flags = r"(?:(?:volatile|atomic|inbounds|nu?sw|nuw|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc) )*"
        return split(re.sub(f"^{flags}", "", self.rest), ",")

    def operand(self, index: int) -> Operand:
        """A cast's `to`, and an atomic's order, are dropped."""
        ends = r" (?:to [^ )]+|(?:syncscope\S+ )?(?:unordered|monotonic|acquire|release|seq_cst))$"
        return Operand.parse(re.sub(ends, "", self.parts[index]))

    @functools.cached_property
    def call(self) -> Call | None:
        """None also for one through a pointer."""
        if self.opcode != "call" or not (parts := _CALL.fullmatch(self.rest)):
            return None
        return Call(parts[2], split(parts[1], " ")[-1], Operand.listed(parts[3]))


class Call(NamedTuple):
    callee: str
    result_kind: str
    arguments: list[Operand]


class Root(NamedTuple):
    """What a pointer is computed from within its function."""

    pointer: Operand
    # The instruction that gives it, if one does.
    definition: Instruction | None
    # Whether there is a subscript or arithmetic on the way, and not only members and casts.
    is_indexed: bool


class Function:
    def __init__(self, heading: str, lines: list[str]) -> None:
        self.heading = heading
        name = _GLOBAL_NAME.search(heading)
        assert name
        self.name = name[0]
        self.parameters = Operand.listed(split(heading[name.end() :], " ")[0][1:-1])
        self.is_kernel = "spir_kernel" in heading[: name.start()].split()
        self.subprogram = found[1] if (found := re.search(r" !dbg !(\d+)", heading)) else ""
        self.body = [Instruction.parse(line) for line in lines]
        self.definitions = {each.result: each for each in self.body if each.result}
        self.users: dict[str, list[Instruction]] = defaultdict(list)
        for each in self.body:
            for used in _LOCAL_NAME.findall(each.rest):
                self.users[used].append(each)

    @property
    def start(self) -> Instruction:
        """The first instruction after its variables."""
        return next(each for each in self.body if each.opcode not in ("", "alloca"))

    @property
    def globals_used(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.body for name in _GLOBAL_NAME.findall(each.rest)))

    def declarations(self) -> Iterator[tuple[Instruction, str, str]]:
        """Each record that declares a variable, with its address and the number of its node."""
        for each in self.body:
            if not each.opcode and (found := _DECLARE.match(each.text)):
                yield each, found[1], found[2]

    def uncast(self, pointer: Operand) -> Operand:
        definition = self.definitions.get(pointer.value)
        return self.uncast(definition.operand(0)) if definition and definition.opcode in _CASTS else pointer

    def root(self, pointer: Operand) -> Root:
        pointer = self.uncast(pointer)
        definition = self.definitions.get(pointer.value)
        if definition and definition.opcode == "getelementptr":
            root = self.root(definition.operand(1))
            return root._replace(is_indexed=root.is_indexed or is_indexing(definition))
        if pointer.value.endswith(")") and (inner := re.search(rf"(ptr\S*) (@{_NAME})", pointer.value)):
            return Root(Operand(inner[1], inner[2]), None, "getelementptr" in pointer.value)
        return Root(pointer, definition, False)

    def uses(self, name: str) -> Iterator[tuple[Instruction, str]]:
        """The users of a pointer and of its casts, each with the name that it uses."""
        for user in self.users[name]:
            yield from self.uses(user.result) if user.opcode in _CASTS else [(user, name)]

    def is_plain(self, variable: Instruction) -> bool:
        """A number or a pointer, whose address goes nowhere."""
        shape = variable.opcode == "alloca" and shape_of(variable.parts[0])
        return bool(shape and not shape.length) and all(is_address_of(*use) for use in self.uses(variable.result))


def is_address_of(user: Instruction, name: str) -> bool:
    return user.opcode == "load" or (user.opcode == "store" and user.operand(0).value != name)


def is_indexing(element: Instruction) -> bool:
    """For a `getelementptr`. A member's number is a constant of 32 bits."""
    first, *later = (each.strip() for each in element.parts[2:] or ["i32 0"])
    return not first.endswith(" 0") or not all(re.fullmatch(r"i32 \d+|i64 0", each) for each in later)


class Variable(NamedTuple):
    space: int
    kind: str
    name: str


class Module:
    def __init__(self, text: str) -> None:
        self._pieces: list[str | Function] = []
        self._nodes: dict[str, str] = {}
        self._attributes: dict[str, str] = {}
        self._variables: list[re.Match[str]] = []
        self._lines: dict[str, Line | None] = {}
        self.functions: dict[str, Function] = {}
        self.declared: set[str] = set()
        lines = iter(re.sub(r"\bptr addrspace\((\d+)\)", rf"{_POINTER}\1", text).split("\n"))
        for line in lines:
            if line.startswith("define "):
                self._pieces.append(function := Function(line, list(iter(lines.__next__, "}"))))
                self.functions[function.name] = function
            else:
                self._pieces.append(line)
                self._note(line)

    def _note(self, line: str) -> None:
        name, _, rest = line.partition(" = ")
        if line.startswith("!"):
            self._nodes[name[1:]] = rest
        elif line.startswith("attributes "):
            self._attributes[name.split()[1]] = rest
        elif line.startswith("declare "):
            self.declared.update(_GLOBAL_NAME.findall(line)[:1])
        elif variable := _VARIABLE.match(line):
            self._variables.append(variable)

    def declare(self, name: str, result: str, parameters: str) -> None:
        if name not in self.declared:
            self.declared.add(name)
            self._pieces.append(f"declare spir_func {result} {name}({parameters})")

    def __str__(self) -> str:
        lines: list[str] = []
        for piece in self._pieces:
            if isinstance(piece, str):
                lines.append(piece)
            else:
                body = (line for each in piece.body for line in (*each.before, each.text, *each.after))
                lines += [piece.heading, *body, "}"]
        return re.sub(rf"{_POINTER}(\d+)", r"ptr addrspace(\1)", "\n".join(lines))

    def is_debuggable(self, function: Function) -> bool:
        groups = (self._attributes[name] for name in re.findall(r"(?<= )#\d+", function.heading))
        return bool(function.subprogram) and any("optnone" in group for group in groups)

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        found = {}
        for each in self._variables:
            described = re.search(r", !dbg !(\d+)", each[3])
            name = self.name_of(self.link(described[1], "var")) if described else ""
            found[each[1]] = Variable(int(each[2]), split(each[3], " ")[0].rstrip(","), name)
        return found

    @functools.cached_property
    def called_by_users(self) -> set[str]:
        """The user's functions that others of them call. A kernel's own arguments come from the host."""
        users = {name: each for name, each in self.functions.items() if self.users_line(each.subprogram)}
        calls = (each.call for caller in users.values() if not caller.is_kernel for each in caller.body)
        return {call.callee for call in calls if call and call.callee in users}

    # Debug information

    def link(self, node: str, key: str) -> str:
        """The number that a node has under a key: that of another node, or a plain one. Empty if it has none."""
        found = re.search(rf"[( ]{key}: !?(\d+)", self._nodes.get(node, ""))
        return found[1] if found else ""

    def name_of(self, node: str, key: str = "name") -> str:
        found = re.search(rf'[( ]{key}: "([^"]*)"', self._nodes.get(node, ""))
        escaped = (found[1] if found else "").replace("%", "%25").replace("\\\\", "%5C").replace("\\", "%")
        return os.fsdecode(unquote_to_bytes(escaped))

    def users_line(self, node: str) -> Line | None:
        """Of a location or a function; for a library's code that is inlined, that of the call."""
        if node and node not in self._lines:
            file = self.link(node, "file") or self.link(self.link(node, "scope"), "file")
            path = os.path.join(self.name_of(file, "directory"), self.name_of(file, "filename"))
            number = int(self.link(node, "line") or 0)
            is_users = number and not is_runtime(Frame(0, "", file=os.path.normpath(path)))
            self._lines[node] = Line(path, number) if is_users else self.users_line(self.link(node, "inlinedAt"))
        return self._lines.get(node)
