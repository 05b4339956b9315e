import math

from core.graph.accuracy import REGROUPED
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.operations import Reduction
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    is_static,
)
from core.passes.context import Context
from core.passes.rule import TFLITE, rule


@rule(
    "reshape-mean",
    "A MEAN is reshaped to one batch, and to reduce the width alone.",
    on="MEAN",
    formats=TFLITE,
    bound=REGROUPED,
    examples=["mean(x[2, 8, 6, 4], [2])"],
)
def reshape_mean(node: Node, ctx: Context) -> Replace | None:
    """mean([2, 8, 6, 4], axis 2)  ->  reshape(mean([1, 16, 6, 4], axis 2))"""
    data, axes = node.operands[0], ints_in(node.input(1))
    if axes is None or not is_static(shape := data.shape) or not is_static(result := node.output.shape):
        raise Declined("its axes or shapes are not constant; pin the shapes with `input_shapes`")
    if 0 in shape:
        raise Declined("its operand is empty")
    reduced = sorted({axis % len(shape) for axis in axes if shape and shape[axis] > 1})
    if not reduced:
        return None
    first, stop = reduced[0], reduced[-1] + 1
    if any(shape[axis] > 1 and axis not in reduced for axis in range(first, stop)):
        raise Declined("the axes that it reduces are not next to each other")
    outer, width, inner = math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])
    if shape == (1, outer, width, inner):
        return None
    batch = ctx.build.reshape(data, (1, outer, width, inner), f"{node.name}/Batch")
    mean = ctx.build.reduce(node, batch, Reduction((2,), keeps_axes=True), f"{node.name}/Mean")
    return Replace(
        [ctx.build.reshape(mean, result, f"{node.name}/Reshape")],
        f"Took the mean over the width of {[1, outer, width, inner]}",
    )
