"""The ids and sizes that a kernel language gives each lane, and the maths that no debugger has."""

from __future__ import annotations

import re

from gpu_dap.model import expressions
from gpu_dap.model.grid import Vec3, flatten
from gpu_dap.model.lanes import Dialect, Lane

BLOCK_VECTORS = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_BLOCK_MEMBER = re.compile(rf"\b({'|'.join(BLOCK_VECTORS)})\s*\.\s*([xyz])\b")


def vectors(lane: Lane) -> dict[str, Vec3]:
    grid = lane.launch.grid
    if lane.launch.dialect.has_blocks:
        return dict(zip(BLOCK_VECTORS, (lane.local, lane.group, grid.group_size, grid.groups), strict=True))
    return {
        "get_global_id": lane.item,
        "get_local_id": lane.local,
        "get_group_id": lane.group,
        "get_global_size": grid.size,
        "get_local_size": grid.size_of_group(lane.group),
        "get_enqueued_local_size": grid.group_size,
        "get_num_groups": grid.groups,
        "get_global_offset": grid.offset,
    }


def scalars(lane: Lane) -> dict[str, int]:
    grid = lane.launch.grid
    if lane.launch.dialect.has_blocks:
        return {"warpSize": lane.launch.warp_size} if lane.launch.warp_size else {}
    return {
        "get_work_dim": grid.dimensions,
        "get_global_linear_id": grid.linear(lane.item),
        "get_local_linear_id": flatten(grid.reorder(lane.local), grid.reorder(grid.size_of_group(lane.group))),
    }


def pick(values: Vec3, axis: str, beyond: int = 0) -> str:
    """C text for `values[axis]`, where `axis` is any expression."""
    if axis.isdecimal():
        return f"{values[int(axis)] if int(axis) < 3 else beyond}UL"
    return f"({''.join(f'({axis})=={index}?{value}UL:' for index, value in enumerate(values))}{beyond}UL)"


def expand_work_item_calls(expression: str, lane: Lane) -> str:
    """Replace `get_global_id(0)` and its relatives with the lane's values."""
    if lane.launch.dialect not in (Dialect.OPENCL, Dialect.SYCL) or "get_" not in expression:
        return expression
    known_vectors, known_scalars = vectors(lane), scalars(lane)

    def value(name: str, argument: str) -> str | None:
        if name in known_vectors and argument:
            return pick(known_vectors[name], argument, beyond=int(name.endswith(("_size", "_groups"))))
        return f"{known_scalars[name]}UL" if name in known_scalars else None

    return expressions.replace_calls(expression, value)


def expand_block_variables(expression: str, lane: Lane) -> str:
    """Replace `threadIdx.x` and its relatives, for a debugger that lacks them."""
    known = vectors(lane)
    text = _BLOCK_MEMBER.sub(lambda match: f"{known[match[1]]['xyz'.index(match[2])]}U", expression)
    whole = {name: "{" + ", ".join(map(str, value)) + "}" for name, value in known.items()}
    whole |= {name: str(value) for name, value in scalars(lane).items()}
    parts = expressions.tokens(text)
    return "".join(whole.get(part, part) if expressions.is_name(parts, i) else part for i, part in enumerate(parts))


def expand_maths(expression: str) -> str:
    """Replace `isnan`, `isinf` and `isfinite` with arithmetic, so that no code of the program runs."""

    def arithmetic(name: str, x: str) -> str | None:
        return {
            "isnan": f"(({x})!=({x}))",
            "isinf": f"(({x})==({x})&&({x})-({x})!=0)",
            "isfinite": f"(({x})-({x})==0)",
        }.get(name)

    plain = re.sub(r"\b(?:std|sycl)::(?=is(?:nan|inf|finite)\b)", "", expression)
    return expressions.replace_calls(plain, arithmetic) if re.search(r"\bis[nif]", plain) else expression
