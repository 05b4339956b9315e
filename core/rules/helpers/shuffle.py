"""Reduces a chain of reshapes and transposes to one permutation of the factors of the elements' index."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import mul

from core.graph.shapes import Shape, is_static

_STAND_INS = (1_000_003, 1_000_033, 1_000_037, 1_000_039, 1_000_081, 1_000_099)
"""Primes stand in for dynamic sizes, since neither can be split into factors."""

_Factor = tuple[int, int]
"""The product of all that comes before it in the first shape, and the same with its own size."""


@dataclass(frozen=True)
class Shuffle:
    before: Shape
    after: Shape
    factors: list[_Factor]
    """In their last order. No two neighbours were neighbours at first."""
    stand_ins: dict[str, int]

    @classmethod
    def of(
        cls, before: Shape, transposes: Sequence[tuple[Shape | None, list[int] | None]], after: Shape
    ) -> "Shuffle | None":
        """Takes each transpose's operand shape and permutation. None if a reshape cuts across the factors."""
        shapes = [before, after, *(shape or (None,) for shape, _ in transposes)]
        names = dict.fromkeys(dim for shape in shapes for dim in shape if isinstance(dim, str))
        if len(names) > len(_STAND_INS) or any(dim in (None, 0) for shape in shapes for dim in shape):
            return None
        stand_ins = dict(zip(names, _STAND_INS, strict=False))
        totals = {math.prod(_sizes(shape, stand_ins)) for shape in shapes}
        factors: list[_Factor] | None = [(1, max(totals))]
        for shape, permutation in transposes:
            if len(totals) > 1 or not (factors and shape and permutation) or len(shape) != len(permutation):
                return None
            factors = _transposed(factors, _sizes(shape, stand_ins), permutation)
        return cls(before, after, factors, stand_ins) if factors else None

    def plans(self) -> Iterator[tuple[Shape, list[int]]]:
        """Shapes in which one transpose does it all, each with its permutation."""
        first_order = sorted(self.factors)
        if axes := self._axes_by_factor(self.before, first_order):
            yield self.before, _with_ones(self.before, [a for f in self.factors for a in axes[f]], self.after)
        if axes := self._axes_by_factor(self.after, self.factors):
            back = _with_ones(self.after, [a for factor in first_order for a in axes[factor]], self.before)
            yield tuple(self.after[axis] for axis in back), [back.index(axis) for axis in range(len(back))]
        if is_static(self.before):
            yield tuple(map(_size, first_order)), [first_order.index(factor) for factor in self.factors]

    def _axes_by_factor(self, shape: Shape, factors: list[_Factor]) -> dict[_Factor, list[int]] | None:
        """None if an axis has parts of two factors."""
        sizes = _sizes(shape, self.stand_ins)
        wide = [axis for axis, size in enumerate(sizes) if size > 1]
        found: dict[_Factor, list[int]] = {factor: [] for factor in factors}
        for factor, axes in found.items():
            while wide and math.prod(sizes[axis] for axis in axes) < _size(factor):
                axes.append(wide.pop(0))
            if math.prod(sizes[axis] for axis in axes) != _size(factor):
                return None
        return found


def _sizes(shape: Shape, stand_ins: dict[str, int]) -> list[int]:
    return [stand_ins[dim] if isinstance(dim, str) else dim or 0 for dim in shape]


def _size(factor: _Factor) -> int:
    return factor[1] // factor[0]


def _transposed(factors: list[_Factor], sizes: list[int], permutation: list[int]) -> list[_Factor] | None:
    bounds = [1, *accumulate(sizes, mul)]
    # Axes that stay together need no cut between them.
    blocks = _joined([(bounds[axis], bounds[axis + 1]) for axis in permutation if sizes[axis] > 1])
    places = [1, *accumulate(map(_size, factors), mul)]
    moved = []
    for low, high in blocks:
        for (start, _), (first, last) in zip(factors, pairwise(places), strict=True):
            begin, end = max(low, first), min(high, last)
            if begin < end:
                if begin % first or end % begin or last % end:
                    return None
                moved.append((start * (begin // first), start * (end // first)))
    return _joined(moved)


def _joined(factors: list[_Factor]) -> list[_Factor]:
    joined: list[_Factor] = []
    for start, stop in factors:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, stop))
    return joined


def _with_ones(shape: Shape, wide: list[int], wanted: Shape) -> list[int]:
    """Completes the permutation with the axes of size 1, where the wanted shape has them if that can be done."""
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    if len(shape) != len(wanted) or len(ones) != wanted.count(1):
        return ones + wide
    return [(ones if size == 1 else wide).pop(0) for size in wanted]
