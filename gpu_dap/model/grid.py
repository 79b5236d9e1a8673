"""Coordinates, always in the order of the user's source."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Vec3 = tuple[int, int, int]
ORIGIN: Vec3 = (0, 0, 0)


def vec3(values: Iterable[int], fill: int = 0) -> Vec3:
    x, y, z = [*values, fill, fill, fill][:3]
    return x, y, z


def show(vector: Iterable[int]) -> str:
    return f"({','.join(map(str, vector))})"


def flatten(point: Vec3, shape: Vec3) -> int:
    """The index of `point` in `shape`, with the first coordinate fastest."""
    return point[0] + shape[0] * (point[1] + shape[1] * point[2])


def unflatten(index: int, shape: Vec3) -> Vec3:
    return index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])


@dataclass(frozen=True)
class Grid:
    """The index space of one launch. `size` counts work-items, and global ids include `offset`."""

    size: Vec3
    group_size: Vec3
    offset: Vec3 = ORIGIN
    dimensions: int = 3
    last_fastest: bool = False

    @property
    def groups(self) -> Vec3:
        return vec3(-(-size // step) for size, step in zip(self.size, self.group_size, strict=True))

    @property
    def total(self) -> int:
        return math.prod(self.size)

    def reorder(self, vector: Vec3) -> Vec3:
        """Convert between source order and the hardware's x-fastest order, in either direction."""
        if not self.last_fastest:
            return vector
        return vec3([*reversed(vector[: self.dimensions]), *vector[self.dimensions :]])

    def relative(self, item: Vec3) -> Vec3:
        return item[0] - self.offset[0], item[1] - self.offset[1], item[2] - self.offset[2]

    def contains(self, item: Vec3) -> bool:
        return all(0 <= value < size for value, size in zip(self.relative(item), self.size, strict=True))

    def group_of(self, item: Vec3) -> Vec3:
        (x, y, z), (width, height, depth) = self.relative(item), self.group_size
        return x // width, y // height, z // depth

    def local_of(self, item: Vec3) -> Vec3:
        (x, y, z), (width, height, depth) = self.relative(item), self.group_size
        return x % width, y % height, z % depth

    def item(self, group: Vec3, local: Vec3) -> Vec3:
        return vec3(self.offset[axis] + group[axis] * self.group_size[axis] + local[axis] for axis in range(3))

    def size_of_group(self, group: Vec3) -> Vec3:
        """The last group on an axis is smaller when the size isn't a multiple of the group's."""
        return vec3(min(step, self.size[axis] - group[axis] * step) for axis, step in enumerate(self.group_size))

    def items_of_group(self, group: Vec3) -> Iterator[Vec3]:
        """In the hardware's order."""
        shape = self.reorder(self.size_of_group(group))
        for index in range(math.prod(shape)):
            yield self.item(group, self.reorder(unflatten(index, shape)))

    def linear(self, item: Vec3) -> int:
        return flatten(self.reorder(self.relative(item)), self.reorder(self.size))

    def local_linear(self, item: Vec3) -> int:
        """Its index in `items_of_group`."""
        return flatten(self.reorder(self.local_of(item)), self.reorder(self.size_of_group(self.group_of(item))))

    def from_linear(self, index: int) -> Vec3:
        point = self.reorder(unflatten(index, self.reorder(self.size)))
        return vec3(value + start for value, start in zip(point, self.offset, strict=True))

    def describe(self) -> str:
        start = f" from {show(self.offset)}" if any(self.offset) else ""
        return f"{show(self.size)} work-items{start}, in {show(self.groups)} groups of {show(self.group_size)}"
