"""The function, the templates and the declarations around a line of a source text, by tree-sitter's C++ grammar."""

from __future__ import annotations

import functools
import itertools
import re
from typing import TYPE_CHECKING

from gpu_dap.expressions.parser import syntax_parser
from gpu_dap.expressions.scalars import scalar_named
from gpu_dap.model import names

if TYPE_CHECKING:
    from tree_sitter import Node

# The kernel languages' own words, which the grammar lacks.
_FOREIGN = re.compile(
    r"\b(?:__(?:global|device|host|shared|constant|forceinline|noinline|restrict)__|__launch_bounds__\s*\([^()]*\)"
    r"|(?:__)?(?:kernel|global|local|constant|private)(?=\s+\w))|<<<.*?>>>"
)
FUNCTIONS = ("function_definition", "lambda_expression")


@functools.lru_cache(maxsize=16)
def _root(text: str) -> Node:
    return syntax_parser().parse(_FOREIGN.sub(lambda word: " " + "\n" * word[0].count("\n"), text).encode()).root_node


@functools.lru_cache(maxsize=256)
def around(text: str, line: int) -> list[Node]:
    """What has the line between its first and its last, the outermost first."""
    node = _root(text)
    found = []
    while inner := next((each for each in node.children if each.start_point[0] < line - 1 < each.end_point[0]), None):
        found.append(node := inner)
    return found


def function_around(text: str, line: int) -> range | None:
    """The lines of the innermost function or lambda around the line."""
    node = next((each for each in reversed(around(text, line)) if each.type in FUNCTIONS and not each.has_error), None)
    return range(node.start_point[0] + 1, node.end_point[0] + 2) if node else None


@functools.lru_cache(maxsize=256)
def declared_after(text: str, line: int) -> frozenset[str]:
    """The variables that a block around the line declares further on, and hasn't mentioned so far."""
    found: set[str] = set()
    lines = text.split("\n")
    for outer in around(text, line):
        found = set() if outer.type in FUNCTIONS else found
        if outer.type == "compound_statement":
            later = (each for each in outer.children if each.start_point[0] >= line)
            mentioned = set(re.findall(r"\w+", "\n".join(lines[outer.start_point[0] : line])))
            found |= {name for each in later for name in names_declared(each)} - mentioned
    return frozenset(found)


def names_declared(statement: Node) -> set[str]:
    declarators = statement.children_by_field_name("declarator") if statement.type == "declaration" else []
    return {text_of(_declared(each) or each) for each in declarators}


def template_arguments(text: str, line: int, function: str) -> dict[str, str]:
    """What the parameters of the templates around the line stand for, in the function of that name."""
    found: dict[str, str] = {}
    for template in (each for each in around(text, line) if each.type == "template_declaration"):
        parameters, name = template.child_by_field_name("parameters"), _declared(template.named_children[-1])
        if not parameters or not name or name.type not in ("identifier", "type_identifier", "field_identifier"):
            continue
        pairs = zip(parameters.named_children, names.arguments_of(text_of(name), function), strict=False)
        for parameter, argument in itertools.takewhile(lambda pair: "variadic" not in pair[0].type, pairs):
            kind = parameter.child_by_field_name("type")
            if own := _declared(parameter):
                is_number = kind and scalar_named(text_of(kind))
                found[text_of(own)] = f"(({text_of(kind)})({argument}))" if kind and is_number else argument
    return found


def _declared(node: Node) -> Node | None:
    """The name of a function, a class or a parameter."""
    if node.type == "type_parameter_declaration":
        return next(iter(node.named_children), None)
    inner = node.child_by_field_name("declarator") or node.child_by_field_name("name")
    return (_declared(inner) or inner) if inner and node.type not in ("template_type", "template_function") else None


def text_of(node: Node) -> str:
    return (node.text or b"").decode()
