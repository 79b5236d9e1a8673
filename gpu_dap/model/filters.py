"""Work-item filters: the `@global(19,13)` at the start of a condition."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

from gpu_dap.model.errors import UserError
from gpu_dap.model.grid import Grid, Vec3, vec3
from gpu_dap.model.lanes import Lane, Launch

LIMIT = 1 << 62
ANY = range(LIMIT)
Box = tuple[range, range, range]
EVERYWHERE: Box = (ANY, ANY, ANY)

FILTER_NAMES = {
    "global": "item",
    "block": "group",
    "group": "group",
    "thread": "local",
    "local": "local",
    "linear": "linear",
    "launch": "launch",
    "rank": "ranks",
}
_FEW = 4096
_SINGLE = ("linear", "launch")
FORMS = (
    "Write @global(19,13), @block(2,1) @thread(3,5), @linear(331), @rank(0..3) or @launch(7); a coordinate is a "
    "number, a range such as 4..7, or *; an expression may follow after &&."
)
_TERM = re.compile(r"@(\w*)\s*(?:\(([^()]*)\))?\s*(&&\s*)?")
_SPAN = re.compile(r"([0-9]{1,18})(?:\s*\.\.\s*([0-9]{1,18}))?")


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def inside(point: Vec3, box: Box) -> bool:
    return all(value in span for value, span in zip(point, box, strict=True))


@dataclass(frozen=True)
class Filter:
    item: Box = EVERYWHERE
    group: Box = EVERYWHERE
    local: Box = EVERYWHERE
    linear: range = ANY
    # The launches of a kernel, by their numbers. The methods that take a grid leave it out of account.
    launch: range = ANY

    @property
    def is_narrow(self) -> bool:
        """Whether few lanes of a launch can match, whatever its grid."""
        return (
            len(self.linear) <= _FEW or math.prod(map(len, self.item)) <= _FEW or math.prod(map(len, self.group)) <= 4
        )

    @property
    def names_launches(self) -> bool:
        return self.launch != ANY

    def admits_launch(self, launch: Launch) -> bool:
        return not self.names_launches or (launch.number is not None and launch.number in self.launch)

    def admits(self, lane: Lane) -> bool:
        return self.admits_launch(lane.launch) and self.matches(lane.launch.grid, lane.item)

    def matches(self, grid: Grid, item: Vec3) -> bool:
        return (
            inside(item, self.item)
            and inside(grid.group_of(item), self.group)
            and inside(grid.local_of(item), self.local)
            and grid.linear(item) in self.linear
        )

    def narrowed(self, field: str, axis: int, value: int) -> Filter:
        spans = list(getattr(self, field))
        spans[axis] = overlap(spans[axis], range(value, value + 1))
        return replace(self, **{field: _box(spans)})  # type: ignore[arg-type]

    def bounds(self, grid: Grid) -> Box:
        """A box of global ids that holds every match. An empty range means that nothing matches."""
        linear = self._linear_bounds(grid)
        spans = []
        for axis in range(3):
            start, step = grid.offset[axis], grid.group_size[axis]
            groups, within = self.group[axis], overlap(self.local[axis], range(step))
            span = overlap(overlap(self.item[axis], linear[axis]), range(start, start + grid.size[axis]))
            reach = range(start + groups.start * step, start + groups.stop * step)
            span = overlap(span, reach) if within else range(0)
            # Move each end inwards to the nearest id whose place in its group matches.
            low, high = (span.start - start) % step, (span.stop - 1 - start) % step
            ahead = 0 if low in within else (within.start - low) % step
            behind = 0 if high in within else (high - within.stop + 1) % step
            spans.append(range(span.start + ahead, span.stop - behind))
        return spans[0], spans[1], spans[2]

    def _linear_bounds(self, grid: Grid) -> Box:
        span = overlap(self.linear, range(grid.total))
        if not span:
            return range(0), range(0), range(0)
        first, last = grid.from_linear(span[0]), grid.from_linear(span[-1])
        box = list(EVERYWHERE)
        for axis in reversed(grid.reorder((0, 1, 2))):
            box[axis] = range(first[axis], last[axis] + 1)
            if first[axis] != last[axis]:
                break
        return box[0], box[1], box[2]

    def misses(self, grid: Grid) -> bool:
        return not all(self.bounds(grid))

    def first_item(self, grid: Grid) -> Vec3 | None:
        """The lowest corner of the matches, if that is one."""
        corner = vec3(span.start for span in self.bounds(grid))
        if self.linear != ANY and self.linear.start < grid.total and not self.matches(grid, corner):
            corner = grid.from_linear(self.linear.start)
        return corner if not self.misses(grid) and self.matches(grid, corner) else None


def exactly(point: Vec3) -> Box:
    x, y, z = (range(value, value + 1) for value in point)
    return x, y, z


def split_filter(text: str) -> tuple[Filter | None, tuple[range, ...] | None, str]:
    """The filters that a condition begins with, for lanes and for ranks, and the expression that follows them."""
    rest = text.strip()
    fields: dict[str, list[range]] = {}
    joined = False
    while term := _TERM.match(rest):
        name = FILTER_NAMES.get(term[1])
        if name is None:
            raise _malformed(text, f"there is no filter @{term[1]}")
        if term[2] is None:
            raise _malformed(text, f"@{term[1]} needs its coordinates in round brackets")
        if name in fields:
            raise _malformed(text, f"@{term[1]} repeats an earlier filter")
        fields[name] = [_parse_span(part.strip(), text) for part in term[2].split(",")]
        if name != "ranks" and len(fields[name]) > (1 if name in _SINGLE else 3):
            raise _malformed(text, f"@{term[1]} has too many coordinates")
        rest, joined = rest[term.end() :], bool(term[3])
    if re.search(rf"@({'|'.join(FILTER_NAMES)})\s*\(", re.sub(r'"(?:[^"\\]|\\.)*"', "", rest)):
        raise _malformed(text, "filters come before the expression")
    if fields and joined != bool(rest):
        raise _malformed(text, f"&& is missing before `{rest}`" if rest else "nothing follows &&")
    ranks = tuple(fields.pop("ranks", ())) or None
    has_others = bool(fields)
    linear, launch = (fields.pop(name, [ANY])[0] for name in _SINGLE)
    boxes = {name: _box([*spans, range(1), range(1)]) for name, spans in fields.items()}
    return Filter(**boxes, linear=linear, launch=launch) if has_others else None, ranks, rest


def _box(spans: list[range]) -> Box:
    return spans[0], spans[1], spans[2]


def _parse_span(part: str, text: str) -> range:
    if part == "*":
        return ANY
    match = _SPAN.fullmatch(part)
    if not match:
        raise _malformed(text, f"`{part}` is not a coordinate")
    span = range(int(match[1]), int(match[2] or match[1]) + 1)
    if not span:
        raise _malformed(text, f"the range {part} runs backwards")
    return span


def _malformed(text: str, cause: str) -> UserError:
    return UserError(f"Malformed filter `{text.strip()[:200]}`: {cause}. {FORMS}")
