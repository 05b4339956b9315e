"""Brings the axes that a reduction works along together."""

import math
from collections.abc import Sequence
from itertools import groupby

from core.engine.context import Context
from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.shapes import Dim
from core.rules.helpers.views import around, batch_and_rest, reshaped, transposed, with_size


def side_by_side(value: Value, axes: Sequence[int], name: str, ctx: Context) -> tuple[Value, tuple[Dim, int, int, int]]:
    """The value in such an order that it can be seen as [batch, outer, these axes, inner], and that shape."""
    around(value, axes[0], axes[0] + 1)
    batch, sizes = batch_and_rest(value)
    long_axes = [axis for axis, size in enumerate(sizes) if size > 1]
    runs = [(is_among, math.prod(sizes[a] for a in run)) for is_among, run in groupby(long_axes, axes.__contains__)]
    outer = runs.pop(0)[1] if runs and not runs[0][0] else 1
    joined = runs.pop(0)[1] if runs else 1
    while len(runs) > 1:
        (_, between), (_, later), *runs = runs
        first = (outer,) if batch == 1 else (batch, outer)
        shape = (*first, joined, between, later * math.prod(size for _, size in runs))
        order = (*range(len(first)), len(first) + 1, len(first), len(first) + 2)
        value = transposed(reshaped(value, shape, name, ctx), order, name, ctx)
        outer, joined = outer * between, joined * later
    return value, (batch, outer, joined, math.prod(size for _, size in runs))


def along_last_axis(op: str, value: Value, typed_as: Value, name: str, ctx: Context) -> Value:
    """A reduction that keeps the axis."""
    if not value.rank:
        raise Declined("its operand's rank is not known")
    inputs = [value, ctx.build.constant([value.rank - 1], "int32", f"{name}/axes")]
    shape = with_size(value.shape, value.rank - 1, 1)
    return ctx.build.typed_op(op, inputs, f"{name}/{op.title()}", shape, typed_as, keepDims=True)
