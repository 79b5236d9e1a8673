"""A breakpoint's condition: filters, and then an expression."""

from __future__ import annotations

from dataclasses import dataclass

from gpu_dap.expressions.parser import parse
from gpu_dap.expressions.tree import Binary, Call, Logical, Member, Name, Node, ungrouped, whole_number
from gpu_dap.model.filters import Filter, split_filter

# The field of a filter that each of these tells of.
ID_FIELDS = {
    "blockIdx": "group",
    "threadIdx": "local",
    "get_global_id": "item",
    "get_group_id": "group",
    "get_local_id": "local",
}


@dataclass(frozen=True)
class Condition:
    filter: Filter | None = None
    expression: Node | None = None
    # It is bound only in the processes with these ranks, so no target sees this.
    ranks: tuple[range, ...] | None = None

    def __bool__(self) -> bool:
        return bool(self.filter or self.expression)

    def admits_rank(self, rank: int | None) -> bool:
        return not self.ranks or (rank is not None and any(rank in span for span in self.ranks))

    @property
    def terms(self) -> list[Node]:
        """The parts of the expression that must all hold."""
        return _terms(self.expression) if self.expression else []


def parse_condition(text: str) -> Condition:
    """Tests such as `blockIdx.x == 9 && …` become part of the filter, which targets can check far faster."""
    wanted, ranks, rest = split_filter(text)
    others = []
    for term in _terms(parse(rest)) if rest else []:
        if test := _id_test(ungrouped(term)):
            wanted = (wanted or Filter()).narrowed(*test)
        else:
            others.append(term)
    return Condition(wanted, Logical("&&", tuple(others)) if len(others) > 1 else next(iter(others), None), ranks)


def _terms(node: Node) -> list[Node]:
    inner = ungrouped(node)
    is_conjunction = isinstance(inner, Logical) and inner.operator == "&&"
    return [term for part in inner.children for term in _terms(part)] if is_conjunction else [node]


def _id_test(node: Node) -> tuple[str, int, int] | None:
    """The field of a filter, the axis and the value."""
    if not isinstance(node, Binary) or node.operator != "==" or (value := whole_number(node.right)) is None:
        return None
    match node.left:
        case Member(Name("blockIdx" | "threadIdx" as name), ".", "x" | "y" | "z" as axis):
            return ID_FIELDS[name], "xyz".index(axis), value
        case Call(Name(name), (argument,)) if name.startswith("get_") and name in ID_FIELDS:
            index = whole_number(argument)
            return None if index is None or index > 2 else (ID_FIELDS[name], index, value)
    return None
