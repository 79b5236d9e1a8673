"""The matches of a logpoint that a probe has recorded, in bulk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gpu_dap.control.breakpoints import Binding, Breakpoint
from gpu_dap.expressions.forms import NUMBER, Braced, Form, Recorded, cut_short
from gpu_dap.expressions.scalars import Scalar
from gpu_dap.model.lanes import Launch

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Rows become Python objects and text this many at a time, however many there are.
_BATCH = 8192


@dataclass(frozen=True, eq=False)
class LoggedRows:
    """The lanes have passed the filter and the condition, and have yet to be counted as hits."""

    binding: Binding
    launch: Launch
    # The global ids, n by 3, in the order of the source.
    items: NDArray[np.integer[Any]]
    # For each number that the message needs, in its order: n of them, as `Recorded` has them.
    values: Sequence[NDArray[np.uint64]]
    types: Sequence[Scalar]
    # Whether the probe has applied the hit count after all.
    are_counted: bool
    # For each expression of the message.
    forms: Sequence[Form]

    @property
    def point(self) -> Breakpoint:
        return self.binding.breakpoint

    def __len__(self) -> int:
        return len(self.items)

    def _only(self, chosen: slice | list[bool]) -> LoggedRows:
        return replace(self, items=self.items[chosen], values=[column[chosen] for column in self.values])

    def counted(self) -> Iterator[LoggedRows]:
        """Counts each row as a hit, and gives those that the hit count accepts, in batches that aren't empty."""
        for start in range(0, len(self), _BATCH):
            batch = self._only(slice(start, start + _BATCH))
            if self.are_counted or not self.point.hit_count:
                self.binding.hits += len(batch) * (not self.are_counted)
                yield batch
            elif accepted := batch._only([self.binding.count_hit() for _ in range(len(batch))]):
                yield accepted

    def _recorded(self) -> Iterator[Recorded]:
        return map(Recorded, self.values, self.types)

    def _forms(self) -> Iterator[tuple[str, Form]]:
        """Each with its expression."""
        return zip(self.point.logged_expressions, self.forms, strict=True)

    def columns(self) -> dict[str, NDArray[Any]]:
        """By expression: its numbers, with their type, or else its texts."""
        import numpy as np

        recorded = self._recorded()
        return {
            text: next(recorded).numbers if form == NUMBER else np.array(_texts(form, recorded), object)
            for text, form in self._forms()
        }

    def texts(self) -> Iterator[dict[str, str]]:
        """Each row's values, by their expressions."""
        recorded = self._recorded()
        columns = {text: _texts(form, recorded) for text, form in self._forms()}
        return ({text: column[row] for text, column in columns.items()} for row in range(len(self)))


def _texts(form: Form, recorded: Iterator[Recorded]) -> list[str]:
    texts = form.texts(recorded)
    return list(map(cut_short, texts)) if isinstance(form, Braced) else texts
