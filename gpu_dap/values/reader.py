"""Reads values at one place, a batch at a time."""

from __future__ import annotations

import itertools
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from gpu_dap.control.snapshot import Snapshot
from gpu_dap.expressions.forms import INSIDES, SUMMARY_LENGTH, cut_short
from gpu_dap.expressions.parser import operand
from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, evaluate, peek
from gpu_dap.mi.records import DebuggerError, Record
from gpu_dap.model import names
from gpu_dap.model.lanes import Dialect, Place
from gpu_dap.model.memory import MemoryAddress
from gpu_dap.values import libraries, types, views
from gpu_dap.values.members import list_members
from gpu_dap.values.tree import (
    POINTER_PAGE,
    Contents,
    Elements,
    Listed,
    Members,
    Printed,
    RawValue,
    Source,
    Variable,
    View,
    raw_child,
)

SUMMARY_ELEMENTS = 8
_SHORT_ARRAY = 16
_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf|nan\(0x\w+\))")
_RUN = rf"{_NUMBER.pattern}(?: <repeats \d+ times>)?"
_NUMBERS = re.compile(rf"\{{{_RUN}(?:, {_RUN})*\}}")
_ROW_TYPE = re.compile(r"([\w ]+?) ?\[\d+\]")
# The debugger prints at most this many of an array's elements.
_PRINTED_ELEMENTS = 200
# It prints bytes as text, whether or not they are characters.
_BINARY_TEXT = re.compile(r'(?:= |\{|, )"(?:[^"\\]|\\.)*\\[0-7]{3}')
_REFERENCE = re.compile(r"@0x\w+")
_CHARACTER = re.compile(r"^(-?\w+) '.*'$")
_MAX_SUMMARY_DEPTH = 2
_object_numbers = itertools.count(1)


# Lets the command that it is given call the program's functions.
Call = Callable[[Callable[[], Awaitable[Record]]], Awaitable[Record]]
# Commands that belong together; the first one's result is the answer.
Question = tuple[str, ...]


def _address_of(expression: str) -> str:
    return f"&{operand(expression)}"


def _definition(expression: str) -> Question:
    return (console(f"ptype/rmt {expression}"),)


def _listed_numbers(array: str) -> list[str]:
    """Empty unless the debugger's text of an array has only numbers, and has them all."""
    if not _NUMBERS.fullmatch(array):
        return []
    if "<" not in array:
        return array[1:-1].split(", ")
    runs = (text.removesuffix(" times>").partition(" <repeats ") for text in array[1:-1].split(", "))
    return [number for number, _, times in runs for number in [number] * int(times or 1)]


class Reader:
    def __init__(self, now: Snapshot, place: Place, hexadecimal: bool = False) -> None:
        self.now, self.place, self._hexadecimal = now, place, hexadecimal
        self._answers: dict[Question, Record] = {}
        self._summary_depth = 0
        # Whether `*`, `->` and `.` are to be looked into, which is needed only where the debugger refuses them.
        self.is_thorough = False

    @property
    def in_sycl(self) -> bool:
        lane = self.place.lane
        return self.now.program.links("libsycl") or (lane is not None and lane.launch.dialect is Dialect.SYCL)

    def object_name(self) -> str:
        return f"v{next(_object_numbers)}"

    async def run(self, commands: Sequence[str]) -> list[Record]:
        """For text that is shown: integers come in the chosen base."""
        if not commands or not self._hexadecimal:
            return await self.now.places.at(self.place, commands) if commands else []
        framed = ["-gdb-set output-radix 16", *commands, "-gdb-set output-radix 10"]
        return (await self.now.places.at(self.place, framed))[1:-1]

    async def ask(self, *questions: Question) -> list[Record]:
        """Read-only commands, each sent once. Asking early for what will be needed saves round trips."""
        if new := [question for question in dict.fromkeys(questions) if question not in self._answers]:
            results = iter(await self.run([command for question in new for command in question]))
            for question in new:
                self._answers[question], *_ = (next(results) for _ in question)
        return [self._answers[question] for question in questions]

    async def change(self, expression: str, call: Call | None = None) -> str:
        """Evaluate something with side effects. One that calls functions needs `call`."""
        self._answers.clear()
        send = partial(self.now.places.act, self.place, evaluate(expression))
        return str((await (call(send) if call else send()))["value"])

    async def text(self, expression: str) -> str:
        return str((await self.run([evaluate(expression)]))[0]["value"])

    async def numbers(self, *expressions: str) -> list[int]:
        results = await self.now.places.at(self.place, [evaluate(text) for text in expressions])
        return [parsing.integer(result["value"]) for result in results]

    async def has(self, expression: str) -> bool:
        return (await self.now.places.at(self.place, [console(f"whatis {expression}")]))[0].ok

    async def type_of(self, expression: str) -> str:
        return names.tidy(await self.exact_type(expression))

    async def exact_type(self, expression: str) -> str:
        """The type of the value, behind typedefs and references; empty if the expression has none."""
        (result,) = await self.ask(_definition(expression))
        return types.value_type(self.now.variables.plain_type(types.defined_as(result.console))) if result.ok else ""

    def _pointer_to(self, expression: str) -> Question:
        """Its type, which costs more to ask for, matters only where it names an address space."""
        pointer = _address_of(expression)
        return (evaluate(pointer),) if self.now.memory.is_shared_with_host else peek(pointer)

    async def address(self, expression: str) -> MemoryAddress | None:
        """Where an object lies, unless it is in a register or nowhere."""
        (made,) = await self.ask(self._pointer_to(expression))
        if not made.ok or "0x" not in made["value"]:
            return None
        kind = made.fields.get("type", "")
        return self.now.memory.address_of(self.place, made["value"], kind, _address_of(expression))

    async def touch(self, expression: str) -> None:
        """Raise unless the object's memory is there."""
        address = await self.address(expression)
        if address and not await self.now.memory.read(address, 1):
            raise DebuggerError(f"Cannot access memory at address {address.offset:#x}")

    async def describe(self, sources: Sequence[Source]) -> list[Variable]:
        """A value that can't be read has the reason as its text, and no type."""
        results = await self.ask(*(peek(source.expression) for source in sources))
        pairs = zip(sources, results, strict=True)
        return [
            await self.complete(RawValue.of(source, result.fields if result.ok else {})) for source, result in pairs
        ]

    async def describe_aggregates(self, typed: Sequence[tuple[Source, str]]) -> list[Variable]:
        """`describe`, in one round trip for the plain arrays and C structs, whose types are known."""
        raw_values: dict[Source, RawValue] = {}
        questions: list[Question] = []
        for source, kind in typed:
            if length := re.fullmatch(r"[^(<\[]*\[(\d+)\][\[\]\d]*", kind):
                raw_values[source] = RawValue(source, kind, f"[{length[1]}]")
                questions.append(self._pointer_to(source.expression))
            elif types.is_c_struct(kind):
                raw_values[source] = RawValue(source, kind, "{...}")
                questions.append(self._pointer_to(source.expression))
            else:
                questions.append(peek(source.expression))
            if source in raw_values and (raw_values[source].length or 0) <= _SHORT_ARRAY:
                questions.append((evaluate(source.expression),))
        await self.ask(*questions)
        return [
            await self.complete(raw_values[source]) if source in raw_values else (await self.describe([source]))[0]
            for source, _ in typed
        ]

    async def plain_numbers(self, run: Sequence[Source], kind: str) -> list[Variable]:
        """Neighbouring elements in a few short answers. Empty unless they are all plain numbers."""
        if self._hexadecimal:
            return []
        if not kind:
            (first,) = await self.ask(peek(run[0].expression))
            if not first.ok or not _NUMBER.fullmatch(first["value"]):
                return []
            kind = types.short(self.now.variables.plain_type(first["type"]))
        parts = [run[start : start + _PRINTED_ELEMENTS] for start in range(0, len(run), _PRINTED_ELEMENTS)]
        answers = await self.ask(*((evaluate(f"{part[0].expression}@{len(part)}"),) for part in parts))
        texts = [text for answer in answers for text in _listed_numbers(answer.fields.get("value", ""))]
        if len(texts) != len(run):
            return []
        return [Variable(source, text, kind) for source, text in zip(run, texts, strict=True)]

    async def raw_members(self, parent: Source) -> list[RawValue]:
        found = await list_members(self.run, self.now.variables.plain_type, self.object_name(), parent)
        return [RawValue.of(*member) for member in found]

    async def members(self, parent: Source, limit: int | None = None) -> list[Variable]:
        return [await self.complete(member) for member in (await self.raw_members(parent))[:limit]]

    async def complete(self, raw: RawValue) -> Variable:
        source = raw.source
        shown_type = types.short(self.now.variables.plain_type(raw.type))
        try:
            if not raw.text and not raw.is_printed:
                # A variable object hides the reason; a plain evaluation gives it.
                return Variable(source, await self.text(source.expression), shown_type)
            if raw.length is not None:
                return await self._array(raw, raw.length, shown_type)
            if raw.is_struct:
                return await self._struct(raw, shown_type)
            return await self._scalar(raw, shown_type)
        except DebuggerError as error:
            return Variable(source, f"<{str(error).splitlines()[0]}>", shown_type if raw.text else "")

    async def _scalar(self, raw: RawValue, shown_type: str) -> Variable:
        source, text = raw.source, self.now.variables.plain_value(re.sub(r"^@0x\w+: ", "", raw.text))
        if _REFERENCE.fullmatch(text):
            # A list of variables gives a reference to a struct so.
            return await self._struct(raw, shown_type)
        kind = types.value_type(shown_type)
        if (
            text.startswith("0x")
            and "*" not in kind
            and not (self._hexadecimal and re.match(r"(unsigned |u)?(int|long|short|char|size_t)", kind))
        ):
            kind = await self.type_of(source.expression)
        if not kind.endswith("*") or not text.startswith("0x"):
            return Variable(source, text, shown_type)
        pointee = kind[:-1].strip()
        address = self.now.memory.address_of(self.place, text, raw.type, source.expression)
        if not address.offset or types.value_type(pointee) == "void":
            return Variable(source, text, shown_type, address=address if address.offset else None)
        pointer = await self.now.memory.reachable(self.place, source.expression)
        if pointer != source.expression or (self.place.lane and not types.is_character(pointee)):
            # The debugger's guess at a symbol or a string there is of the host's memory.
            text = text.partition(" ")[0]
        contents: Contents = Listed(
            (
                Source(
                    f"*{source.name}",
                    f"*{operand(pointer)}",
                    source.spelling and f"*{operand(source.spelling)}",
                ),
            )
        )
        on_device = self.place.lane or pointer != source.expression or self.in_sycl
        if (
            on_device
            and source.name != "this"
            and not pointee.endswith("*")
            and not libraries.view_of(types.value_type(pointee))
        ):
            contents = Elements(pointer, source.spelling, (POINTER_PAGE,), open_ended=True)
        return Variable(source, text, shown_type, contents, address)

    async def _array(self, raw: RawValue, length: int, shown_type: str) -> Variable:
        source = raw.source
        address = await self.address(source.expression)
        if not length and address:
            # Such as `extern __shared__`, whose size only the launch knows.
            elements = Elements(source.expression, source.spelling, (POINTER_PAGE,), open_ended=True)
            return Variable(source, hex(address.offset), shown_type, elements, address)
        elements = Elements(source.expression, source.spelling, (length,))
        if types.is_character(shown_type.partition("[")[0]) and shown_type.count("[") == 1:
            summary = await self.text(
                source.expression if length <= SUMMARY_LENGTH else f"{operand(source.expression)}[0]@{SUMMARY_LENGTH}"
            )
            return Variable(source, summary + "…" * (length > SUMMARY_LENGTH), shown_type, elements, address)
        summary = await self.preview(elements, whole=source.expression)
        if (row := _ROW_TYPE.fullmatch(shown_type)) and _NUMBERS.fullmatch(summary.replace(", …}", "}")):
            elements = replace(elements, number_type=row[1])
        return Variable(source, summary, shown_type, elements, address)

    async def preview(self, elements: Elements, whole: str | None = None) -> str:
        """The first few elements of a row. A short array, which may be in registers, is read `whole`."""
        length = elements.shape[0]
        if not length or len(elements.shape) > 1:
            return "{…}" if length else "{}"
        count = length if whole and length <= _SHORT_ARRAY else min(length, SUMMARY_ELEMENTS)

        async def one_by_one() -> list[str]:
            return [_CHARACTER.sub(r"\1", item.text) for item in await self.describe(elements.page(range(count)))]

        first = whole if whole and count == length else f"{elements.element(0).expression}@{count}"
        summary = await self._summary(first, one_by_one) if elements.strides[0] == 1 else '"'
        if summary.startswith(('"', "'")) and not await self._holds_text(elements):
            summary = "{" + ", ".join(await one_by_one()) + "}"
        if count == length or summary.endswith("…}"):
            return summary
        return f"{summary[:-1]}, …}}" if summary.endswith("}") else f"{summary}…"

    async def _holds_text(self, elements: Elements) -> bool:
        return elements.strides[0] == 1 and types.is_character(await self.exact_type(elements.element(0).expression))

    async def _summary(self, expression: str, parts: Callable[[], Awaitable[list[str]]]) -> str:
        """The debugger's own, which is quick, unless it shows what a view would hide."""
        (result,) = await self.ask((evaluate(expression),))
        if not result.ok and "max-value-size" not in result.message:
            result.check()
        text = result.fields.get("value", "{…}")
        if _REFERENCE.fullmatch(text):
            # That command doesn't follow one, and cuda-gdb can't always take its address.
            (result,) = await self.ask((console(f"output {operand(expression)}"),))
            text = result.check().console.partition(f"{text}: ")[2] or "{…}"
        text = names.tidy(self.now.variables.plain_value(text))
        if INSIDES.search(text) or (text.startswith("{") and _BINARY_TEXT.search(text)):
            self._summary_depth += 1
            try:
                text = "{" + (", ".join(await parts()) if self._summary_depth <= _MAX_SUMMARY_DEPTH else "…") + "}"
            finally:
                self._summary_depth -= 1
        return cut_short(text)

    async def _struct(self, raw: RawValue, shown_type: str) -> Variable:
        source = raw.source
        if not source.raw and not types.is_c_struct(raw.type) and (view := await self.view(source, raw.type)):
            return Variable(source, view.summary, shown_type, view.contents)
        if raw.is_printed and not source.raw:
            text = raw.text if raw.text not in ("", "{...}") else await self.text(source.expression)
            return Variable(
                source, text[:SUMMARY_LENGTH], shown_type, Printed(source), await self.address(source.expression)
            )

        async def one_by_one() -> list[str]:
            found = await self.members(source, SUMMARY_ELEMENTS + 1)
            texts = [f"{member.source.name} = {member.text}" for member in found[:SUMMARY_ELEMENTS]]
            return texts + ["…"] * (len(found) > SUMMARY_ELEMENTS)

        summary = "{…}" if source.raw else await self._summary(source.expression, one_by_one)
        if not summary.startswith("{") and types.is_c_struct(raw.type):
            return await self._struct(raw._replace(text=summary, is_printed=True), shown_type)
        return Variable(source, summary, shown_type, Members(source), await self.address(source.expression))

    async def view(self, source: Source, type_name: str = "") -> View | None:
        """How to show a library's type. One whose layout we don't know is shown as it is."""
        kind = types.value_type(self.now.variables.plain_type(type_name))
        if not libraries.view_of(kind) or "<" not in kind:
            (definition,) = await self.ask(_definition(source.expression))
            kind = libraries.qualified(await self.exact_type(source.expression), definition.console)
        if not (show := libraries.view_of(kind)):
            return None
        subject = views.Subject.of(self, source, kind)
        try:
            view = await show(subject)
        except DebuggerError as error:
            if "Cannot access memory" not in str(error) and "optimized out" not in str(error):
                return None
            view = views.corrupt(subject.name)
        if isinstance(view.contents, Elements):
            return replace(view, contents=replace(view.contents, extras=(raw_child(source),)))
        if isinstance(view.contents, Listed | None):
            return replace(
                view, contents=Listed((*(view.contents.entries if view.contents else ()), raw_child(source)))
            )
        return view
