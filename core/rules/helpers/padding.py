"""Padding, as a PAD or as a concatenation with constants."""

import math
from collections.abc import Sequence

import numpy as np

from core.engine.context import Context
from core.graph.builder import CONSTANT_GROWTH_BYTES
from core.graph.graph import Value
from core.graph.proposals import Declined
from core.rules.helpers.integers import constant_on, scale_and_zero
from core.rules.helpers.views import fixed_sizes, joined, with_size

Widths = Sequence[tuple[int, int]]
"""For each axis: how many elements come before, and how many after."""
_MOST_BORDER_BYTES = 16 * CONSTANT_GROWTH_BYTES


def padded(value: Value, widths: Widths, name: str, ctx: Context) -> Value:
    """With zeros."""
    if not any(map(sum, widths)):
        return value
    pairs = zip(value.shape or (), widths, strict=True)
    shape = tuple(size + sum(width) if isinstance(size, int) else None if sum(width) else size for size, width in pairs)
    inputs = [value, ctx.build.constant(widths, np.int32, f"{name}/paddings")]
    return ctx.build.typed_op("PAD", inputs, f"{name}/Pad", shape, value)


def framed(value: Value, widths: Widths, name: str, ctx: Context, filler: float | None = None) -> Value:
    """The same by concatenation, which no compiler merges into a window. `filler` is as the tensor stores it."""
    grid = ctx.ops.quantization(value)
    if filler is None:
        filler = scale_and_zero(value, ctx)[1] if grid else 0
    for axis, (before, after) in reversed(list(enumerate(widths))):
        parts = [_border(value, axis, before, filler, name, ctx), value, _border(value, axis, after, filler, name, ctx)]
        value = joined([part for part in parts if part], axis, name, ctx)
    return value


def _border(value: Value, axis: int, size: int, filler: float, name: str, ctx: Context) -> Value | None:
    if not size:
        return None
    shape, grid = fixed_sizes(with_size(value.shape, axis, size)), ctx.ops.quantization(value)
    if value.dtype is None or math.prod(shape) * value.dtype.itemsize > _MOST_BORDER_BYTES:
        raise Declined(f"its padding would be a constant of {math.prod(shape):,} elements")
    numbers, name = np.full(shape, filler), f"{name}/border"
    return constant_on(grid, numbers, name, ctx) if grid else ctx.build.constant(numbers, value.dtype, name)
