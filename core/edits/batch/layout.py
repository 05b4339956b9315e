"""Where in a tensor the batch lies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.graph.tensor import Array

BATCHES = 3
"""So many of the original's batches are followed at once. Few sizes are 3 by chance, where many are 2."""


class Layout(NamedTuple):
    """The axis is `outer` blocks, in each of which the batch comes first: heads or windows may be merged with it."""

    axis: int
    outer: int = 1

    def join(self, parts: Sequence[Array]) -> Array:
        shape = parts[0].shape
        blocks = [part.reshape(*shape[: self.axis], self.outer, -1, *shape[self.axis + 1 :]) for part in parts]
        return np.concatenate(blocks, self.axis + 1).reshape(*shape[: self.axis], -1, *shape[self.axis + 1 :])

    def rows(self, array: Array, count: int) -> list[Array]:
        """The opposite of `join`."""
        before, after = array.shape[: self.axis], array.shape[self.axis + 1 :]
        blocks = np.split(array.reshape(*before, self.outer, -1, *after), count, self.axis + 1)
        return [block.reshape(*before, -1, *after) for block in blocks]


def grown_axes(single: Sequence[int], batched: Sequence[int]) -> list[int] | None:
    """The axes that have grown with the batch. None if the shapes differ in any other way."""
    if len(single) != len(batched) or any(new not in (old, BATCHES * old) for old, new in zip(single, batched)):  # noqa: B905
        return None
    return [axis for axis, (old, new) in enumerate(zip(single, batched, strict=True)) if old != new]


def layouts_along(axis: int, size: int, likely: Sequence[int]) -> Iterator[Layout]:
    divisors = [outer for outer in range(1, size + 1) if size % outer == 0]
    return (Layout(axis, outer) for outer in dict.fromkeys([*likely, *divisors]) if outer in divisors)


def after_reshape(layout: Layout, before: Sequence[int], after: Sequence[int], batch: int) -> Layout | None:
    """A reshape keeps the order of elements, so as many blocks come before the batch as did."""
    blocks, held = int(np.prod(before[: layout.axis])) * layout.outer, 1
    options = []
    for axis, size in enumerate(after):
        if blocks % held == 0 and size % (blocks // held * batch) == 0:
            options.append(Layout(axis, blocks // held))
        held *= size
    # [T, 1, C] as [T, C] is [T * B, C], since the last axis holds features.
    options = [option for option in options if option.axis < len(after) - 1 or after[-1] == batch] or options
    return next((option for option in options if option.outer == 1), options[0] if options else None)
