"""From text to a tree, by way of tree-sitter's C++ grammar.

The grammar is given a copy of the text in which gdb's additions to C, and what only a compiler could tell
apart, are replaced by C of the same length. Each node's text is then taken from the original.
"""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from gpu_dap.expressions import tree
from gpu_dap.expressions.tree import Node
from gpu_dap.model.errors import UserError

if TYPE_CHECKING:
    import tree_sitter

MAX_LENGTH = 16_384
MAX_NESTING = 64
# Of operators, one inside another. It keeps every walk of a tree within Python's stack.
MAX_DEPTH = 150

_BEFORE, _AFTER = b"void f(){return ", b"\n;}"
_QUOTED = rb""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_WORD = rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*"
_SPACES = rb"global|shared|local|generic|parameter|constant|register|managed(?:_global)?|code|uniform_register|slm"
_FOREIGN = re.compile(
    rb"(?P<symbol>'[^'\\]{2,}'(?![\w'])|\b(?:new|delete)\b|\b[a-z_]+\#(?=0x)\w+)|\b\d[\w']*|" + _QUOTED
    + rb"|(?P<space>(?<=[(*\s])@(?:" + _SPACES + rb")\b)|(?P<repeat>@)"
    + rb"|(?P<object>\{[A-Za-z_][\w\s*]*\}(?=\s*[\w$(&]))"
    + rb"|(?P<cast>\((?:(?:u?(?:char|short|int|long)|float|double|half)\d*|\w+_t|(?:un)?signed|bool)\)(?=\s*[-+*&(]))"
    + rb"|(?P<group>\(\s*" + _WORD + rb"\s*\)(?=\s*[-+*&]))",
    re.DOTALL,
)  # fmt: skip
_WORD_OPERATORS = {"and": "&&", "or": "||", "not": "!"}
_NAMES = frozenset(["identifier", "qualified_identifier", "template_function", "this", "primitive_type", "null"])
_LITERALS = frozenset(
    {
        *("number_literal", "char_literal", "string_literal", "concatenated_string", "user_defined_literal"),
        *("true", "false", "alignof_expression", "sizeof_expression"),
    }
)


class _NotC(Exception):
    pass


def _word(text: str) -> Node:
    """No debugger knows the null pointer by name."""
    literal = {"true": "true", "false": "false", "nullptr": "0", "NULL": "0"}.get(text)
    return tree.Literal(literal) if literal else tree.Name(text)


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    """Raises only for an empty text, or one past the limits. Any other that isn't C gives `Unparsed`."""
    text = text.strip()
    if not text:
        raise UserError("The expression is empty.")
    if len(text) > MAX_LENGTH:
        raise UserError(f"The expression is longer than the limit of {MAX_LENGTH:,} characters.")
    if text.isidentifier():
        return _word(text)
    source = _BEFORE + text.encode(errors="replace") + _AFTER
    try:
        _check_brackets(source[len(_BEFORE) : -len(_AFTER)])
        return _Builder(source).build(_syntax(source), 0)
    except _NotC as problem:
        return tree.Unparsed(text, f"`{text[:200]}` {problem}.")


@functools.lru_cache(maxsize=1024)
def operand(text: str) -> str:
    """`text`, in brackets unless a subscript or a member can follow it as it is."""
    is_tight = isinstance(parse(text), tree.Name | tree.Group | tree.Member | tree.Index)
    return text if is_tight else f"({text})"


def _check_brackets(text: bytes) -> None:
    opened: list[str] = []
    for bracket in filter(None, re.findall(_QUOTED + rb"|([][(){}])", text, re.DOTALL)):
        if bracket not in b"([{":
            del opened[-1:]
        elif len(opened) < MAX_NESTING:
            opened.append(bracket.decode())
        else:
            raise UserError(f"The expression nests deeper than the limit of {MAX_NESTING} brackets.")
    if opened:
        raise _NotC(f"has a '{opened[-1]}' that is never closed")


def _as_c(match: re.Match[bytes]) -> bytes:
    size = len(match[0])
    return {
        "symbol": b"_" * size,
        "space": b" " * size,
        "repeat": b"^",
        "object": b"(" + match[0][1:-1] + b")",
        "cast": b"(" + b"int".ljust(size - 2) + b")",
        # `(a)-b` is a difference, as no type that we know is called `a`.
        "group": b"(" + re.sub(rb"\S", b"1", match[0][1:-1]) + b")",
    }.get(match.lastgroup or "", match[0])


@functools.cache
def syntax_parser() -> tree_sitter.Parser:
    import tree_sitter
    import tree_sitter_cpp

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


def _syntax(source: bytes) -> tree_sitter.Node:
    text = bytearray(_BEFORE + _FOREIGN.sub(_as_c, source[len(_BEFORE) :]))
    while True:
        root = syntax_parser().parse(bytes(text)).root_node
        nodes = [root]
        for node in nodes:
            nodes += node.children
        if not (comparisons := [node.start_byte for node in nodes if _is_comparison(node, text)]):
            break
        for start in comparisons:
            # It has the precedence of `<`, and begins no template.
            text[start] = ord(">")
    if wrong := next((node for node in nodes if node.is_error or node.is_missing), None):
        rest = source[max(wrong.start_byte, len(_BEFORE)) : -len(_AFTER)].decode(errors="replace")
        raise _NotC(f"has a syntax error {f'near `{rest[:40]}`' if rest else 'at its end'}")
    statement = next(node for node in nodes if node.type == "return_statement")
    if statement.end_byte != len(source) - 1 or not _parts(statement):
        raise _NotC("is not one expression")
    return _parts(statement)[0]


def _is_comparison(node: tree_sitter.Node, text: bytearray) -> bool:
    """Whether what the grammar took for a template's arguments is part of `a < b && c > -1`."""
    if node.type != "template_argument_list" or not node.parent or node.parent.type == "template_type":
        return False
    is_called = text[node.end_byte :].lstrip().startswith((b"(", b"\n;"))
    return not is_called or bool(re.search(rb"&&|\|\||[=!]=|\?|\b(?:and|or)\b", text[node.start_byte : node.end_byte]))


def _parts(node: tree_sitter.Node) -> list[tree_sitter.Node]:
    return [child for child in node.named_children if child.type != "comment"]


class _Builder:
    def __init__(self, source: bytes) -> None:
        self._source = source

    def _text(self, node: tree_sitter.Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def _operator(self, node: tree_sitter.Node) -> str:
        token = self._text(next(child for child in node.children if not child.is_named))
        return _WORD_OPERATORS.get(token, token)

    def build(self, node: tree_sitter.Node, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise _NotC(f"has more than the limit of {MAX_DEPTH} operators, one inside another")
        parts = _parts(node)

        def part(index: int) -> Node:
            return self.build(parts[index], depth + 1)

        def each(nodes: list[tree_sitter.Node]) -> tuple[Node, ...]:
            return tuple(self.build(child, depth + 1) for child in nodes)

        match node.type:
            case "parenthesized_expression":
                return tree.Group(part(0))
            case "initializer_list":
                return tree.Braces(each(parts))
            case "update_expression" if node.children[0].is_named:
                return tree.Postfix(part(0), self._operator(node))
            case "unary_expression" | "pointer_expression" | "update_expression":
                return tree.Prefix(self._operator(node), part(0))
            case "sizeof_expression" if node.child_by_field_name("value"):
                return tree.Prefix("sizeof", part(0))
            case "binary_expression" if (operator := self._operator(node)) in ("&&", "||"):
                return tree.Logical(operator, each(self._terms(node, operator)))
            case "binary_expression" | "assignment_expression" | "comma_expression":
                return tree.Binary(part(0), self._operator(node), part(1))
            case "conditional_expression" if len(parts) == 3:
                return tree.Choice(part(0), part(1), part(2))
            case "cast_expression":
                target = self._source[node.start_byte : parts[1].start_byte].decode(errors="replace")
                return tree.Cast(target.strip(), part(1))
            case "field_expression":
                return tree.Member(part(0), self._operator(node), self._text(parts[1]))
            case "subscript_expression":
                return tree.Index(part(0), each(_parts(parts[1])))
            case "call_expression":
                return tree.Call(part(0), each(_parts(parts[1])))
        return self._leaf(node)

    def _terms(self, node: tree_sitter.Node, operator: str) -> list[tree_sitter.Node]:
        terms = []
        while node.type == "binary_expression" and self._operator(node) == operator:
            node, last = _parts(node)
            terms.append(last)
        return [node, *reversed(terms)]

    def _leaf(self, node: tree_sitter.Node) -> Node:
        text = self._text(node)
        if node.type == "number_literal" and text[0] in "+-":
            return tree.Prefix(text[0], tree.Literal(text[1:]))
        if node.type in _NAMES or (node.type == "number_literal" and text[0] not in "0123456789."):
            return _word(text)
        if node.type in _LITERALS:
            return tree.Literal(text)
        raise _NotC(f"has a syntax error near `{text[:40]}`")
