import math

from core.engine.context import Context
from core.engine.matching import only_reader, other_operand
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.contents import uniform_number
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.norms import exponent_of


@rule(
    "centre-variance",
    "A variance spelt `mean(x²) - mean(x)²` becomes `mean((x - mean(x))²)`. In float16 the first form overflows, or "
    "cancels to nothing.",
    on=Operation.SUB,
    formats=ONNX_AND_TFLITE,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        "m = mean(x[2, 6], [-1]); mean(x * x, [-1]) - m * m",
        "maximum(mean(x[2, 6]**2, [1]) - mean(x, [1])**2, 0)",
    ],
)
def centre_variance(node: Node, ctx: Context) -> Replace | None:
    ops, (of_squares, squared_mean) = ctx.ops, (value.producer for value in node.operands)
    if not (of_squares and squared_mean and ops.operation(of_squares) is Operation.REDUCE_MEAN):
        return None
    square, reduction = of_squares.operands[0].producer, ops.reduction(of_squares)
    if not (
        square
        and reduction
        and reduction.keeps_axes
        and exponent_of(square, ctx) == exponent_of(squared_mean, ctx) == 2
    ):
        return None
    x, mean = square.operands[0], squared_mean.operands[0].producer
    if not (mean and ops.operation(mean) is Operation.REDUCE_MEAN and ops.reduction(mean) == reduction):
        return None
    is_plain = all(map(ops.is_plain, (node, square, squared_mean))) and not ops.is_quantized(x)
    if mean.operands[0] is not x or x.dtype != "float32" or not is_plain:
        return None
    if square.output.shape != x.shape or node.output.shape != mean.output.shape:
        return None
    build, name = ctx.build, node.name
    # The change holds only for the mean of x itself, so that node is made part of it.
    same_mean = build.rebuild(mean, mean.inputs, mean.output.shape, mean.name)
    centred = build.binary(Operation.SUB, x, same_mean, node, f"{name}/Centre", is_last=False)
    squares = build.binary(Operation.MUL, centred, centred, node, f"{name}/Square", is_last=False)
    variance = build.reduce(of_squares, squares, reduction, f"{name}/Mean")
    return Replace([variance], "Took the mean off before squaring", at=_clamp_after(node, ctx) or node)


def _clamp_after(node: Node, ctx: Context) -> Node | None:
    """Flax raises the difference to 0, which a mean of squares does not need."""
    reader = only_reader(node.output)
    if reader is None or reader.is_sink or not ctx.ops.is_plain(reader) or reader.output.shape != node.output.shape:
        return None
    operation = ctx.ops.operation(reader)
    is_max = operation is Operation.MAX and uniform_number(other_operand(reader, node.output)) == 0
    is_relu = operation is Operation.CLIP and ctx.ops.clip_bounds(reader) == (0, math.inf)
    return reader if is_max or is_relu else None
