"""Which lines of a source text make up one function, by tree-sitter's C++ grammar."""

from __future__ import annotations

import functools
import re

from gpu_dap.expressions.parser import syntax_parser

# The kernel languages' own words, which the grammar lacks.
_FOREIGN = re.compile(
    r"\b(?:__(?:global|device|host|shared|constant|forceinline|noinline|restrict)__|__launch_bounds__\s*\([^()]*\)"
    r"|(?:__)?(?:kernel|global|local|constant|private)(?=\s+\w))|<<<.*?>>>"
)


@functools.lru_cache(maxsize=256)
def function_around(text: str, line: int) -> range | None:
    """The lines of the innermost function or lambda that has the line between its first and its last."""
    node = syntax_parser().parse(_FOREIGN.sub(lambda word: " " + "\n" * word[0].count("\n"), text).encode()).root_node
    found = None
    while inner := next((each for each in node.children if each.start_point[0] < line - 1 < each.end_point[0]), None):
        node = inner
        if node.type in ("function_definition", "lambda_expression") and not node.has_error:
            found = range(node.start_point[0] + 1, node.end_point[0] + 2)
    return found
