import math

import numpy as np

from core.graph.accuracy import REGROUPED
from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static
from core.passes.rule import rule


@rule("reshape-mean", "A MEAN is reshaped to one batch, and to reduce the width alone.", ("tflite",), bound=REGROUPED)
def reshape_mean(node: Node, ops: Dialect) -> Replace | None:
    """mean([2, 8, 6, 4], axis 2)  ->  reshape(mean([1, 16, 6, 4], axis 2))"""
    if not is_op(node, "MEAN"):
        return None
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
    inputs = [
        ops.reshape(data, (1, outer, width, inner), f"{node.name}/Batch"),
        ops.constant([2], np.int32, f"{node.name}/axes"),
    ]
    mean = ops.op("MEAN", inputs, f"{node.name}/Mean", shape=(1, outer, 1, inner), like=node.output, keepDims=True)
    return Replace(
        [ops.reshape(mean, result, f"{node.name}/Reshape")],
        f"Took the mean over the width of {[1, outer, width, inner]}",
    )
