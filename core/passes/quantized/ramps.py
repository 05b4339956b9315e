"""Any function of one integer as a sum of ramps, which two 1x1 convolutions and a MINIMUM compute.

A ramp is 0 up to its start, then rises in a straight line, and then stays level. Only one is on its slope at a time, so
the sum is rounded once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.quantization import Quantization
from core.graph.tensor import Array
from core.passes.context import Context
from core.passes.quantized.functions import Function, table_of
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

HIGHEST_RISE = 4096
"""16-bit kernels keep 15 bits of a slope, which then costs an eighth of a step at most."""
_HIGHEST_JUMP = 30_000
"""A slope is the weight times a factor, and kernels take factors below 256."""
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


def fit(table: Array, tolerance: Array | float, first: int = 0, channel: int = 0) -> list[Ramp]:
    """Chords that stay so near to the table, whose entry 0 is for the step `first`."""
    allowed = np.broadcast_to(tolerance, table.shape)

    def is_near(start: int, end: int) -> bool:
        chord = np.linspace(table[start], table[end], end - start + 1)
        is_close = np.all(np.abs(chord - table[start : end + 1]) <= allowed[start : end + 1])
        return bool(is_close and abs(table[end] - table[start]) <= HIGHEST_RISE)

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
    if (elements := int(np.prod(sizes[:3])) * len(ramps)) > _MOST_ELEMENTS:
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


def as_ramps(function: Function, tolerance: float, name: str, ctx: Context) -> tuple[Value, int]:
    """The function's result, and how many ramps it takes."""
    source, result = function.source, function.result
    batch, sizes = batch_and_rest(source)
    table, zero_point = table_of(function, ctx), scale_and_zero(source, ctx)[1]
    ramps = fit(table, tolerance, np.iinfo(str(source.dtype)).min - zero_point)
    image = as_signed(reshaped(source, (batch, *near_square(int(np.prod(sizes))), 1), name, ctx), name, ctx)
    on = signed_grid(result, ctx)
    if image.dtype != on.dtype:  # A convolution keeps the type, and 16 bits hold the steps of 8.
        on = grid("int16", on.scales[0])
    if image.dtype != on.dtype:
        image = widened(image, name, ctx)
        ramps = [Ramp(ramp.start * WIDENING, ramp.length * WIDENING, ramp.rise) for ramp in ramps]
    total = sum_of_ramps(image, ramps, int(table[0]) - scale_and_zero(result, ctx)[1], on, name, ctx)
    return reshaped(typed_like(total, result, name, ctx), result.shape, name, ctx), len(ramps)
