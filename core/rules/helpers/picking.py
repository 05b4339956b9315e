"""Takes elements along one axis by constant indices, with operators that every device has."""

from collections.abc import Sequence

import numpy as np

from core.engine.context import Context
from core.graph.graph import Value
from core.graph.proposals import Declined
from core.rules.helpers.matrices import along_axis
from core.rules.helpers.views import around, cut, fixed_sizes, joined, reshaped, with_size

_FEW_SLICES = 8
_MOST_SLICES = 64


def picked(value: Value, axis: int, indices: Sequence[int], name: str, ctx: Context) -> Value:
    assert value.shape is not None
    (size,), wanted = fixed_sizes(value.shape[axis : axis + 1]), np.array(indices)
    runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
    times = len(wanted) // size
    if len(runs) > 1 and np.array_equal(wanted, np.arange(size).repeat(times)):
        return _repeated(value, axis, times, name, ctx)
    if len(runs) > 2 and (strided := _every_nth(value, axis, wanted, name, ctx)):
        return strided
    if len(runs) > _FEW_SLICES and ctx.ops.is_quantized(value):
        # In floats, a weight of 0 would spread an infinity.
        return along_axis(value, axis, np.equal.outer(wanted, np.arange(size)).astype(int), 1, name, ctx)
    if len(runs) > _MOST_SLICES:
        raise Declined(f"it would need {len(runs)} slices")
    return joined([cut(value, {axis: range(run[0], run[-1] + 1)}, name, ctx) for run in runs], axis, name, ctx)


def _repeated(value: Value, axis: int, times: int, name: str, ctx: Context) -> Value:
    """[a, b]  ->  [a, a, b, b]"""
    batch, outer, size, inner = around(value, axis, axis + 1)
    rows = reshaped(value, (batch, outer * size, 1, inner), name, ctx)
    return reshaped(joined([rows] * times, 2, name, ctx), with_size(value.shape, axis, size * times), name, ctx)


def _every_nth(value: Value, axis: int, wanted: np.ndarray, name: str, ctx: Context) -> Value | None:
    """As a stride along the width, where devices have one."""
    step = int(wanted[1] - wanted[0])
    if step < 1 or np.any(np.diff(wanted) != step):
        return None
    image = reshaped(value, around(value, axis, axis + 1), name, ctx)
    taken = cut(image, {2: range(wanted[0], wanted[-1] + 1, step)}, name, ctx)
    return reshaped(taken, with_size(value.shape, axis, len(wanted)), name, ctx)
