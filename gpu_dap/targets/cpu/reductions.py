"""A SYCL reduction over a plain range runs on a grid of the library's choice, whose items loop over the user's."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpu_dap.model.grid import Grid, vec3
from gpu_dap.targets.cpu.code import CodeCache
from gpu_dap.targets.cpu.worker import Call

# In the loop's frame: the linear id of the user's item, and the user's range.
LINEAR_ID, RANGE = "I", "this->Range.common_array"


def is_reduction(symbol: str) -> bool:
    return bool(re.match(r"(?:_ZTSZ*N4sycl3_V16detail\d+|.* for sycl::_V1::detail::)(?:NDRangeR|r)eduction", symbol))


def is_the_librarys(call: Call) -> bool:
    return (call.code.instructions[0].file or "").endswith("/sycl/reduction.hpp")


async def find_loop(code: CodeCache, calls: Sequence[Call]) -> Call | None:
    for call in filter(is_the_librarys, calls[1:]):
        if {LINEAR_ID, "Stride"} <= (await code.scope(call.frame.address - 1)).keys():
            return call
    return None


def users_grid(size: Sequence[int]) -> Grid:
    """It has no groups."""
    return Grid(vec3(size, fill=1), (1, 1, 1), dimensions=len(size), last_fastest=True)
