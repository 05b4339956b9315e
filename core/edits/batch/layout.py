"""Where in a tensor the batch lies."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from core.graph.shapes import Dim, Shape
from core.graph.tensor import Array


@dataclass(frozen=True)
class Layout:
    """The batch lies on `axis`, which may merge three factors: `outer`, the batch and `inner`, such as heads or
    windows.

    One of `outer` and `inner` may be None, for a dynamic size.
    """

    axis: int
    outer: int | None = 1
    inner: int | None = 1

    @classmethod
    def within(
        cls, size: Dim, batch: int, axis: int, outer: Fraction | None, inner: Fraction | None
    ) -> "Layout | None":
        """Works out the missing factor from the axis's size. None if the batch cannot lie there."""
        if outer == 0 or inner == 0 or (outer is None and inner is None):
            return None
        if isinstance(size, int) and size:
            outer = Fraction(size, batch) / (inner or 1) if outer is None else outer
            inner = Fraction(size, batch) / outer if inner is None else inner
            if outer * batch * inner != size:
                return None
        if any(factor is not None and factor.denominator > 1 for factor in (outer, inner)):
            return None
        return cls(axis, None if outer is None else int(outer), None if inner is None else int(inner))

    def matches(self, other: "Layout") -> bool:
        """Whether two axes that an op runs along together have their rows in the same places."""
        pairs = ((self.outer, other.outer), (self.inner, other.inner))
        known = [(own, others) for own, others in pairs if own and others]
        return bool(known) and all(own == others for own, others in known)

    def join(self, rows: Sequence[Array]) -> Array:
        before, after = rows[0].shape[: self.axis], rows[0].shape[self.axis + 1 :]
        size = rows[0].shape[self.axis] * len(rows)
        return np.concatenate([self._unmerged(row, 1) for row in rows], self.axis + 1).reshape(*before, size, *after)

    def rows(self, array: Array, batch: int) -> list[Array]:
        """The opposite of `join`."""
        before, after = array.shape[: self.axis], array.shape[self.axis + 1 :]
        blocks = np.split(self._unmerged(array, batch), batch, self.axis + 1)
        return [block.reshape(*before, array.shape[self.axis] // batch, *after) for block in blocks]

    def _unmerged(self, array: Array, batch: int) -> Array:
        per_row = array.shape[self.axis] // batch
        outer = self.outer or per_row // (self.inner or 1)
        inner = self.inner or per_row // outer
        return array.reshape(*array.shape[: self.axis], outer, batch, inner, *array.shape[self.axis + 1 :])


def after_reshape(layout: Layout, before: Shape, after: Shape, batch: int) -> Layout | None:
    """Where the batch lies after a reshape, which keeps the number of elements before and after the batch."""
    leading, trailing = (*before[: layout.axis], layout.outer), (layout.inner, *before[layout.axis + 1 :])
    options = []
    for axis, size in enumerate(after):
        outer, outer_is_whole = _quotient(leading, after[:axis])
        inner, inner_is_whole = _quotient(trailing, after[axis + 1 :])
        # If one factor is 1 and there is one row, the other is the whole axis.
        is_sure = isinstance(size, int) or (outer_is_whole and inner_is_whole) or (batch == 1 and 1 in (outer, inner))
        if is_sure and (found := Layout.within(size, batch, axis, outer, inner)):
            options.append(found)
    # [T, 1, C] as [T, C] is [T * B, C], since the last axis holds features.
    options = [option for option in options if option.axis < len(after) - 1 or after[-1] == batch] or options
    return next((option for option in options if option.outer == 1), options[0] if options else None)


def _quotient(sizes: Shape, divisors: Shape) -> tuple[Fraction | None, bool]:
    """The quotient of the two products, None if it is dynamic, and whether it is sure to be a whole number."""
    above, below = (math.prod(dim for dim in dims if isinstance(dim, int)) for dims in (sizes, divisors))
    names, dividing = (Counter(dim for dim in dims if not isinstance(dim, int)) for dims in (sizes, divisors))
    if not below or None in dividing or dividing - names:
        return None, False
    return None if names - dividing else Fraction(above, below), above % below == 0
