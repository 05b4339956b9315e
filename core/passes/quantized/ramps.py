"""Any function of one integer as a sum of ramps, which two 1x1 convolutions and a MINIMUM compute.

A ramp is 0 up to its start, then rises in a straight line, and then stays level. Only one is on its slope at a time, so
the sum is rounded once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.quantization import Quantization
from core.graph.tensor import Array
from core.passes.context import Context
from core.passes.quantized.functions import Function, proposed_function, table_of
from core.passes.toolkit.integers import (
    LARGEST_WEIGHT,
    WIDENING,
    as_signed,
    constant_on,
    grid,
    scale_and_zero,
    signed_grid,
    typed_like,
    weighted_sums,
    widened,
)
from core.passes.toolkit.views import batch_and_rest, near_square, reshaped

_HIGHEST_RISE = 4096
"""16-bit kernels keep 15 bits of a slope, which then costs an eighth of a step at most."""
_HIGHEST_JUMP = 30_000
"""A slope is the weight times a factor, and kernels take factors below 256."""
_TOLERANCES = (0.49, 1.3)
"""How far a ramp may be from a table's entry, to be rounded to that entry, and to that or a neighbour."""
_MOST_RAMPS = 512
_MOST_ELEMENTS = 1 << 26


@dataclass(frozen=True)
class Ramp:
    start: int
    """In steps of the operand."""
    length: int
    rise: int
    channel: int = 0
    """Of the operand."""

    def stretched(self, factor: int) -> "Ramp":
        """For an operand with so many steps for each one."""
        return Ramp(self.start * factor, self.length * factor, self.rise, self.channel)


def fit(table: Array, tolerance: Array | float, first: int = 0, channel: int = 0) -> list[Ramp]:
    """Chords that stay so near to the table, whose entry 0 is for the step `first`."""
    allowed = np.broadcast_to(tolerance, table.shape)

    def is_near(start: int, end: int) -> bool:
        chord = np.linspace(table[start], table[end], end - start + 1)
        rise = abs(table[end] - table[start])
        # The 8-bit kernels round twice, which can cost as much as the ramp's factor.
        slack = rise / (end - start) / LARGEST_WEIGHT if len(table) <= 256 else 0
        is_close = np.all(np.abs(chord - table[start : end + 1]) + slack <= allowed[start : end + 1])
        return bool(is_close and rise <= _HIGHEST_RISE)

    ramps, start = [], 0
    while start < len(table) - 1:
        end = _furthest(start, len(table) - 1, is_near)
        if rise := int(table[end] - table[start]):
            ramps.append(Ramp(first + start, end - start, rise, channel))
        if len(ramps) > _MOST_RAMPS or abs(rise) > _HIGHEST_JUMP:
            raise Declined(f"the function jumps too far, or would need more than {_MOST_RAMPS} straight pieces")
        start = end
    return ramps


def _furthest(start: int, last: int, is_near: Callable[[int, int], bool]) -> int:
    """A long chord may fit where a shorter one does not, so a short table is searched in full."""
    if last < 256:
        return next((end for end in range(last, start + 1, -1) if is_near(start, end)), start + 1)
    end = start + 1
    while end < last:
        length = end - start
        longer = (min(last, end + 1 + length * tenths // 10) for tenths in (20, 10, 7, 5, 3, 2, 1))
        if (further := next((other for other in longer if is_near(start, other)), None)) is None:
            break
        end = further
    return end


def sum_of_ramps(image: Value, ramps: Sequence[Ramp], base: int, on: Quantization, name: str, ctx: Context) -> Value:
    """Gives one channel, whose steps on the grid `on` are `base` plus the ramps."""
    ramps = ramps or [Ramp(0, 1, 0)]
    _, sizes = batch_and_rest(image)
    if (elements := math.prod(sizes[:3]) * len(ramps)) > _MOST_ELEMENTS:
        raise Declined(f"its {len(ramps)} straight pieces would need a tensor of {elements:,} elements")
    starts, lengths, rises = (np.array([getattr(r, field) for r in ramps]) for field in ("start", "length", "rise"))
    weights = LARGEST_WEIGHT * np.equal.outer([ramp.channel for ramp in ramps], np.arange(sizes[3]))
    lowest = -128 if on.dtype == "int8" else 0
    heights, hidden = np.maximum(np.abs(rises), 1), grid(str(on.dtype), on.scales[0], lowest)
    slopes = weighted_sums(
        image,
        weights,
        hidden,
        f"{name}/Slopes",
        ctx,
        offsets=-LARGEST_WEIGHT * starts,
        factors=heights / lengths / LARGEST_WEIGHT,
        is_rectified=True,
    )
    tops = constant_on(hidden, (heights + lowest).reshape(1, 1, 1, -1), f"{name}/tops", ctx)
    levelled = ctx.build.typed_op("MINIMUM", [slopes, tops], f"{name}/Ramps", slopes.shape, hidden)
    return weighted_sums(levelled, np.sign(rises)[None], on, f"{name}/Sum", ctx, offsets=base)


def as_column(value: Value, name: str, ctx: Context) -> Value:
    """An image of one channel."""
    batch, sizes = batch_and_rest(value)
    return reshaped(value, (batch, *near_square(math.prod(sizes)), 1), name, ctx)


def as_ramps(function: Function, steps: int, name: str, ctx: Context) -> tuple[Value, int]:
    """The function's result to within so many steps, and how many ramps it takes."""
    source, result, table = function.source, function.result, table_of(function, ctx)
    first = np.iinfo(str(source.dtype)).min - scale_and_zero(source, ctx)[1]
    ramps, base = fit(table, _TOLERANCES[steps], first), int(table[0]) - scale_and_zero(result, ctx)[1]

    def apply(image: Value) -> Value:
        image, on, scaled = as_signed(image, name, ctx), signed_grid(result, ctx), ramps
        if image.dtype != on.dtype:  # A convolution keeps the type, and 16 bits hold the steps of 8.
            on = grid("int16", on.scales[0])
        if image.dtype != on.dtype:
            image, scaled = widened(image, name, ctx), [ramp.stretched(WIDENING) for ramp in ramps]
        return typed_like(sum_of_ramps(image, scaled, base, on, name, ctx), result, name, ctx)

    proposed = reshaped(apply(as_column(source, name, ctx)), result.shape, name, ctx)
    every = Value("every", source.dtype, (1, len(table), 1, 1), source=source.source)
    if np.abs(table_of(proposed_function(every, apply(every)), ctx) - table).max() > steps:
        raise Declined("LiteRT's convolutions do not follow the function closely enough")
    return proposed, len(ramps)
