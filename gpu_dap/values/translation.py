"""From the user's expression to one that the debugger evaluates truly, without running the program."""

from __future__ import annotations

import math
import re

from gpu_dap.model import builtins, expressions, names
from gpu_dap.model.errors import UserError
from gpu_dap.model.expressions import closing, following, operand, preceding
from gpu_dap.model.grid import vec3
from gpu_dap.model.lanes import Dialect
from gpu_dap.values import sycl, views
from gpu_dap.values.reader import Reader
from gpu_dap.values.tree import Elements, Source

_INDEX_TYPES = ("sycl::id", "sycl::range", "sycl::nd_item", *sycl.PARTS)
_SYNONYMS = {"get_group_id": "get_group", "get_id": "get_group_id"}
_KEYWORDS = frozenset(["sizeof", "alignof", "unsigned", "const", "int", "long", "char", "float", "double", "short"])


async def translate(reader: Reader, expression: str) -> str:
    unavailable = await reader.target.unavailable(reader.place)
    for name in sorted(expressions.names(expression) & unavailable.keys()):
        if not re.match(rf"\s*{name}\s*=[^=]", expression):
            raise UserError(f"`{name}` is unavailable: {unavailable[name]}.")
    text = await _rewrite(reader, reader.target.expand(reader.place, builtins.expand_maths(expression)))
    lane = reader.place.lane
    return expressions.without_logical_operators(text) if lane and lane.launch.dialect is Dialect.OPENCL else text


async def _rewrite(reader: Reader, expression: str) -> str:
    parts = expressions.tokens(expression)
    output: list[str] = []
    index = 0
    while index < len(parts):
        if not expressions.is_name(parts, index) or parts[index] in _KEYWORDS or preceding(parts, index) == "@":
            output.append(parts[index])
            index += 1
            continue
        before = preceding(parts, index)
        text, end = await _chain(reader, parts, index)
        after = "".join(parts[following(parts, end - 1) :][:1])
        if before == "*" or after in ("+", "-"):
            text = await reader.target.reachable(reader.place, text)
        if reader.in_sycl and (before or after) and before not in ("&", "sizeof") and after not in ("=", "::", "<"):
            text = await _as_number(reader, text)
        output.append(text)
        index = end
    return "".join(output)


async def _chain(reader: Reader, parts: list[str], start: int) -> tuple[str, int]:
    """A name with the subscripts, members and calls that follow it, and the index after them."""
    text, end = parts[start], start + 1
    while (index := following(parts, end - 1)) < len(parts):
        token, member = parts[index], following(parts, index)
        if token == "[":
            text, end = await _subscript(reader, text, parts, index)
        elif token == "(":
            end = closing(parts, index) + 1
            if reader.in_sycl and (await reader.type_of(text)).startswith("sycl::private_memory<"):
                text = f"{text}.Val"
            else:
                text += f"({await _rewrite(reader, ''.join(parts[index + 1 : end - 1]))})"
        elif token in (".", "->", "::") and member < len(parts) and parts[member].isidentifier():
            bracket = following(parts, member)
            end = member + 1
            if token == "->":
                text = await reader.target.reachable(reader.place, text)
            if token != "::" and parts[bracket : bracket + 1] == ["("]:
                argument = await _rewrite(reader, "".join(parts[bracket + 1 : closing(parts, bracket)]))
                if value := await _getter(
                    reader, text if token == "." else f"(*{text})", parts[member], argument.strip()
                ):
                    text, end = value, closing(parts, bracket) + 1
                    continue
            text += token + parts[member]
        else:
            break
    return text, end


async def _subscript(reader: Reader, base: str, parts: list[str], index: int) -> tuple[str, int]:
    view = await reader.view(Source("", base)) if not base.startswith("{") else None
    elements = view.contents if view and isinstance(view.contents, Elements) else None
    if view and not elements and "sycl::" in view.summary:
        raise UserError(f"`{base}` has no elements here: {view.summary}.")
    indices: list[str] = []
    while parts[index : index + 1] == ["["] and len(indices) < (len(elements.shape) if elements else 1):
        end = closing(parts, index)
        indices += await _indices(reader, "".join(parts[index + 1 : end]))
        index = following(parts, end)
    if not elements:
        return f"{await reader.target.reachable(reader.place, base)}[{indices[0]}]", end + 1
    missing = len(elements.shape) - len(indices)
    if missing not in (0, 1):
        raise UserError(f"`{base}` has {len(elements.shape)} dimensions, and is given {len(indices)} subscripts.")
    for text, size in zip(indices, elements.shape, strict=False):
        if text.strip().isdecimal() and int(text) >= size and not elements.open_ended:
            raise UserError(f"The subscript {text} is outside `{base}`, whose range is {list(elements.shape)}.")
    terms = "+".join(f"({text})*{stride}" for text, stride in zip(indices, elements.strides, strict=False))
    index_text = f"{elements.offset}+{terms}"
    if all(text.isdecimal() for text in indices):
        index_text = str(
            elements.offset + sum(int(text) * step for text, step in zip(indices, elements.strides, strict=False))
        )
    element = f"{operand(elements.data)}[{index_text}]"
    return f"({element}@{elements.shape[-1]})" if missing else element, end + 1


async def _indices(reader: Reader, subscript: str) -> list[str]:
    """An id or an item gives a subscript for each of its dimensions."""
    text = (await _rewrite(reader, subscript)).strip()
    if re.fullmatch(r"\{.*\}", text):
        return expressions.split(text[1:-1], ",")
    if reader.in_sycl and not text.isdecimal() and (found := await _parts(reader, text)):
        return [str(value) for value in next(iter(found.values()))]
    return [text]


async def _parts(reader: Reader, expression: str) -> dict[str, list[int]] | None:
    kind = await reader.exact_type(expression)
    if names.tidy(names.template(kind)[0]) not in _INDEX_TYPES:
        return None
    return await sycl.parts(views.Subject.of(reader, Source("", expression), kind))


async def _as_number(reader: Reader, expression: str) -> str:
    """A one-dimensional id or item converts to its number."""
    if re.match(r"sycl::(id|item)<1\b", await reader.type_of(expression)) and (
        found := await _parts(reader, expression)
    ):
        return f"{next(iter(found.values()))[0]}UL"
    return expression


async def _getter(reader: Reader, base: str, method: str, argument: str) -> str | None:
    """The value of a getter that the compiler has inlined, or that can't be called in a kernel."""
    if reader.in_sycl and (found := await _parts(reader, base)):
        linear = re.fullmatch(r"get_(\w*?)_?linear_id", method)
        kind = f"{linear[1]}_" if linear and linear[1] else ""
        getter = f"get_{kind}id" if linear else method
        values = found.get(getter) or found.get(_SYNONYMS.get(getter, ""))
        if values and linear:
            sizes = found[f"get_{kind}range"]
            return f"{sum(value * math.prod(sizes[axis + 1 :]) for axis, value in enumerate(values))}UL"
        if values:
            return builtins.pick(vec3(values), argument) if argument else "{" + ", ".join(map(str, values)) + "}"
        return f"{math.prod(found['get'])}UL" if method == "size" and "get" in found else None
    if method in ("size", "get_range") and not argument:
        view = await reader.view(Source("", base))
        if view and isinstance(view.contents, Elements) and not view.contents.open_ended:
            shape = view.contents.shape
            return f"{math.prod(shape)}UL" if method == "size" else "{" + ", ".join(map(str, shape)) + "}"
    return None
