"""Which rows pass a condition, and their order."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_dap.expressions.conditions import Condition, parse_condition
from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.scalars import value_of_literal
from gpu_dap.expressions.tree import Binary, Call, Group, Literal, Logical, Name, Node, Prefix, ungrouped
from gpu_dap.model.errors import UserError
from gpu_dap.model.filters import ANY, Filter
from gpu_dap.session.tables.columns import Column, Mask, Numbers
from gpu_dap.session.tables.rows import Rows, Writer


def _is_whole(*operands: Any) -> bool:
    return all(np.asarray(each).dtype.kind != "f" for each in operands)


def _divided(left: Any, right: Any) -> Any:
    return (left - np.fmod(left, right)) // right if _is_whole(left, right) else np.divide(left, right)


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divided,
    "%": np.fmod,
    "&": operator.and_,
    "|": operator.or_,
}
_PREFIXES: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "!": np.logical_not}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "abs": abs,
    "fabs": abs,
}


def column_named(rows: Rows, text: str) -> Column:
    if (column := rows.columns.get(text)) or (column := _column_of(rows, parse(text))):
        return column
    raise UserError(f"`{text[:200]}` is no column of this trace. {_its_columns(rows)}")


def _column_of(rows: Rows, node: Node) -> Column | None:
    return next((column for text, column in rows.columns.items() if ungrouped(parse(text)) == ungrouped(node)), None)


def _its_columns(rows: Rows) -> str:
    return f"It has {', '.join(f'`{text}`' for text in rows.columns) or 'only the lanes'}."


class _Evaluation:
    """Numbers keep their sign whatever their types, and a constant is rounded to the column that it meets."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        # A row that has no number where one is needed doesn't pass.
        self._has_value = np.ones(len(rows), bool)

    def truth(self, node: Node) -> Mask:
        try:
            with np.errstate(all="ignore"):
                holds = self._value(node) != 0
        except (OverflowError, TypeError):
            raise UserError(f"The operators in `{str(node)[:200]}` don't suit the types of its values.") from None
        passes: Mask = self._has_value & holds
        return passes

    def _operand(self, node: Node) -> Any:
        value = self._value(node)
        is_narrow = isinstance(value, np.ndarray | np.generic) and _is_whole(value) and value.dtype != "u8"
        return value.astype("i8", copy=False) if is_narrow else value

    def _value(self, node: Node) -> Any:
        if column := _column_of(self._rows, node):
            self._has_value &= column.is_number
            return column.numbers
        match node:
            case Group(inner):
                return self._value(inner)
            case Literal(text) if (number := value_of_literal(text)) is not None:
                return number
            case Prefix(sign, operand) if sign in _PREFIXES:
                return _PREFIXES[sign](self._operand(operand))
            case Call(Name(name), (argument,)) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._operand(argument))
            case Logical(sign, terms):
                return functools.reduce(np.logical_and if sign == "&&" else np.logical_or, map(self._value, terms))
            case Binary(left, "==" | "!=" as sign, Literal(text)) if text[0] == '"':
                column = column_named(self._rows, str(left))
                is_same = np.zeros(len(self._rows), bool)
                is_same[[row for row, shown in column.texts.items() if shown in (text, text[1:-1])]] = True
                return is_same == (sign == "==")
            case Binary(left, sign, right) if sign in _OPERATORS:
                operands = self._operand(left), self._operand(right)
                if sign in ("/", "%") and _is_whole(*operands):
                    self._has_value &= operands[1] != 0
                return _OPERATORS[sign](*operands)
        raise UserError(
            f"`{str(node)[:200]}` is no column of this trace. {_its_columns(self._rows)} "
            f"A condition on them may use numbers, {' '.join(_OPERATORS)} && || !, and {', '.join(_FUNCTIONS)}."
        )


def _within(values: Numbers, span: range) -> Mask:
    return (values >= span.start) & (values < span.stop)


def _in_filter(rows: Rows, wanted: Filter) -> Mask:
    def step(axis: int) -> Numbers:
        return rows.by_writer(lambda writer: writer.grid.group_size[axis])

    passes = np.ones(len(rows), bool)
    for axis, (item, group, local) in enumerate(zip(wanted.item, wanted.group, wanted.local, strict=True)):
        if item != ANY:
            passes &= _within(rows.ids[axis], item)
        if group != ANY:
            passes &= _within(rows.relative(axis) // step(axis), group)
        if local != ANY:
            passes &= _within(rows.relative(axis) % step(axis), local)
    return passes if wanted.linear == ANY else passes & _within(rows.linear(), wanted.linear)


def passing(rows: Rows, condition: Condition) -> Mask:
    wanted = condition.filter

    def admits(writer: Writer) -> bool:
        has_launch = not wanted or bool(writer.launch and wanted.admits_launch(writer.launch))
        return has_launch and condition.admits_rank(writer.process.rank)

    passes: Mask = _in_filter(rows, wanted or Filter()) & rows.by_writer(admits)
    return passes & _Evaluation(rows).truth(condition.expression) if condition.expression else passes


def chosen(rows: Rows, condition: str, sort: str | None, descending: bool) -> Numbers:
    """The numbers of the rows. NaN is the greatest value, and what is no number comes last either way."""
    column = column_named(rows, sort) if sort else None
    order = rows.by_lane
    if condition.strip():
        order = order[passing(rows, parse_condition(condition))[order]]
    if not column:
        return order[::-1] if descending else order
    is_number = column.is_number[order]
    others = sorted(order[~is_number].tolist(), key=column.texts.__getitem__, reverse=descending)
    # Reversed twice, so that equal values stay in the lanes' order.
    way = slice(None, None, -1 if descending else 1)
    order = order[is_number][way]
    return np.concatenate([order[np.argsort(column.numbers[order], kind="stable")][way], np.array(others, "i4")])
