"""A constant matrix applied along one axis, as a 1x1 convolution."""

import numpy as np

from core.engine.context import Context
from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.tensor import Array
from core.rules.helpers.infinities import BECOMES_NAN, check_is_finite
from core.rules.helpers.integers import VALID, as_signed, shares_of, signed_grid, typed_like, weighted_sums
from core.rules.helpers.views import around, joined, reshaped, transposed, with_size

MOST_WEIGHTS = 1 << 20


def along_axis(value: Value, axis: int, numerators: Array, denominator: int, name: str, ctx: Context) -> Value:
    """Row i of `numerators / denominator` gives element i. A quantized result is rounded to the operand's grid."""
    shares = shares_of(numerators) if ctx.ops.is_quantized(value) else [numerators]
    check_size(len(shares) * numerators.size)
    image = transposed(reshaped(value, around(value, axis, axis + 1), name, ctx), (0, 1, 3, 2), name, ctx)
    if ctx.ops.is_quantized(value):
        copies = joined([as_signed(image, name, ctx)] * len(shares), 3, name, ctx)
        sums = weighted_sums(copies, np.hstack(shares), signed_grid(value, ctx), name, ctx, factors=1 / denominator)
        sums = typed_like(sums, value, name, ctx)
    else:
        check_is_finite(value, ctx, BECOMES_NAN)
        sums = _in_floats(image, numerators / denominator, name, ctx)
    return reshaped(transposed(sums, (0, 1, 3, 2), name, ctx), with_size(value.shape, axis, len(numerators)), name, ctx)


def check_size(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise Declined(f"it would need a matrix of {weights:,} weights")


def _in_floats(image: Value, matrix: Array, name: str, ctx: Context) -> Value:
    if image.dtype != "float32":
        raise Declined(f"LiteRT has no convolution for {image.dtype}")
    inputs = [
        image,
        ctx.build.constant(matrix[:, None, None], np.float32, f"{name}/weights"),
        ctx.build.constant(np.zeros(len(matrix)), np.float32, f"{name}/bias"),
    ]
    shape = with_size(image.shape, 3, len(matrix))
    return ctx.build.typed_op("CONV_2D", inputs, f"{name}/Conv", shape, image, padding=VALID, strideH=1, strideW=1)
