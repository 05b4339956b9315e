"""Gives two models the same inputs, although their types, grids and shapes may differ."""

from collections.abc import Mapping

import numpy as np

from core.base.errors import InvalidModelError
from core.comparing.pairing import Side, paired_ends
from core.comparing.readings import Reading
from core.graph.graph import Value
from core.graph.model import Feeds
from core.graph.shapes import Shape, show
from core.graph.tensor import Array

_SHARE_INSIDE = 0.95


class SharedInputs:
    def __init__(self, first: Side, second: Side) -> None:
        self._first, self._second = first, second
        self._pairs = paired_ends(first.model, first.entry.inputs, second.model, second.entry.inputs)
        fed = {value.name for value in self._pairs.values()} | second.model.optional_inputs(second.entry)
        if unfed := [value.name for value in second.entry.inputs if value.name not in fed]:
            raise InvalidModelError(f"The second model has the input {unfed[0]!r}, and the first has none like it.")

    def why_unlike(self) -> str | None:
        """A sentence, if no input fits both models."""
        return next((_both_shapes(a, b) for a, b in self._pairs.items() if not _can_fit(a.shape, b.shape)), None)

    def fix_sizes(self) -> list[str]:
        """Gives the first model's dynamic sizes the values that the second has fixed. Returns a warning for each."""
        warnings = []
        for ours, theirs in self._pairs.items():
            if theirs.shape is None:
                continue
            stated = theirs.shape if ours.shape is None else ours.shape
            shared = tuple(b if isinstance(b, int) else a for a, b in zip(stated, theirs.shape, strict=True))
            if shared != ours.shape:
                warnings.append(f"{_both_shapes(ours, theirs)} They are compared only on {show(shared)}.")
                ours.shape = shared
        return warnings

    def calibrated_ranges(self) -> dict[str, tuple[float, float]]:
        """For each float input that either model quantizes: the numbers that both can take without clipping."""
        ranges = {}
        for ours, theirs in self._pairs.items():
            readings = self._first.after_rounding(ours), self._second.after_rounding(theirs)
            limits = [reading.limits for reading in readings if reading.limits]
            if limits and ours.dtype is not None and ours.dtype.kind == "f":
                ranges[ours.name] = max(low for low, _ in limits), min(high for _, high in limits)
        return ranges

    def for_second(self, feeds: Feeds) -> Feeds:
        pairs = ((self._first.reading(a), self._second.reading(b)) for a, b in self._pairs.items() if a.name in feeds)
        return {theirs.value.name: _converted(feeds, ours, theirs) for ours, theirs in pairs}


def stretched(feeds: Feeds, ranges: Mapping[str, tuple[float, float]]) -> Feeds:
    """Scales generated inputs into the calibrated ranges.

    Otherwise clipping would look like a fault of the first layer.
    """
    return {name: _stretched(array, *ranges[name]) if name in ranges else array for name, array in feeds.items()}


def _stretched(array: Array, low: float, high: float) -> Array:
    """Numbers that fit the range and fill half of it are only clipped."""
    if array.size > 1 and array.min() < array.max():
        drawn = array.min(), array.max()
        is_mostly_inside = np.mean((low <= array) & (array <= high)) >= _SHARE_INSIDE
        if not (is_mostly_inside and 2 * (drawn[1] - drawn[0]) >= high - low):
            array = np.asarray(np.interp(array, drawn, (low, high)), array.dtype)
    return np.asarray(np.clip(array, low, high), array.dtype)


def _converted(feeds: Feeds, ours: Reading, theirs: Reading) -> Array:
    is_alike = theirs.value.dtype is None or (theirs.value.dtype, theirs.grid) == (ours.value.dtype, ours.grid)
    return feeds[ours.value.name] if is_alike else theirs.stored(ours.real(feeds))


def _can_fit(a: Shape | None, b: Shape | None) -> bool:
    if a is None or b is None:
        return True
    fixed = (m == n for m, n in zip(a, b, strict=False) if isinstance(m, int) and isinstance(n, int))
    return len(a) == len(b) and all(fixed)


def _both_shapes(ours: Value, theirs: Value) -> str:
    return f"The input {ours.name!r} is {show(ours.shape)} in the first model and {show(theirs.shape)} in the second."
