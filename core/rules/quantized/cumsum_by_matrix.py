import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import Bound
from core.graph.contents import ints_in
from core.graph.graph import Node, is_op
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.integers import scale_and_zero, signed_grid, weighted_sums
from core.rules.helpers.matrices import check_size
from core.rules.helpers.views import around, reshaped, transposed


@rule(
    "cumsum-by-matrix",
    "A CUMSUM between DEQUANTIZE and QUANTIZE of int8 becomes a 1x1 convolution with a triangle of ones.",
    on=Operation.QUANTIZE,
    formats=TFLITE,
    bound=Bound(steps=1),
    examples=["quantize(CUMSUM(dequantize(quantize(x[2, 5, 3], 0.03)), [1], reverse=True, exclusive=True), 0.07)"],
    floats_only=True,
)
def cumsum_by_matrix(node: Node, ctx: Context) -> Replace | None:
    sums, name = node.operands[0].producer, node.name
    widening = sums.operands[0].producer if sums and is_op(sums, "CUMSUM") else None
    if sums is None or widening is None or not ctx.ops.dequantizes(widening):
        return None
    x, axes = widening.operands[0], ints_in(sums.input(1))
    if not axes or not x.rank or x.dtype != "int8" or node.output.dtype != "int8":
        return None
    shape = around(x, axes[0] % x.rank, axes[0] % x.rank + 1)
    check_size(shape[2] ** 2)
    triangle = np.tri(shape[2], k=-bool(sums.attrs.get("exclusive")), dtype=int)
    image = transposed(reshaped(x, shape, name, ctx), (0, 1, 3, 2), name, ctx)
    factor, on = scale_and_zero(x, ctx)[0] / scale_and_zero(node.output, ctx)[0], signed_grid(node.output, ctx)
    image = weighted_sums(image, triangle.T if sums.attrs.get("reverse") else triangle, on, name, ctx, factors=factor)
    result = reshaped(transposed(image, (0, 1, 3, 2), name, ctx), node.output.shape, name, ctx)
    return Replace([result], "Summed with a convolution")
