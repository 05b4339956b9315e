import math

from core.engine.context import Context
from core.engine.matching import (
    only_reader,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.contents import uniform_number
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    stretches,
)


@rule(
    "merge-clips",
    "Two of Clip, Relu, and Min or Max with a number, become one.",
    on=(Operation.CLIP, Operation.MIN, Operation.MAX),
    stage=Stage.CLEAN_UP,
    after=("merge-duplicate-nodes",),
    formats=ONNX_AND_TFLITE,
    floats_only=True,
    examples=["minimum(relu(x[2, 3]), 6)", "maximum(minimum(x[2, 3], 1), -1)"],
)
def merge_clips(node: Node, ctx: Context) -> Replace | None:
    if node.output.dtype != "float32" or (outer := _clip(node, ctx.ops)) is None:
        return None
    between, low, high = outer
    if between.producer is None or not only_reader(between) or (inner := _clip(between.producer, ctx.ops)) is None:
        return None
    x = inner[0]
    low, high = (min(max(bound, low), high) for bound in inner[1:])
    merged = ctx.build.clip(x, low, high, node, f"{node.name}/Clip") if low < high else None
    return Replace([merged], f"Clipped from {low:g} to {high:g} at once") if merged else None


def _clip(node: Node, ops: Dialect) -> tuple[Value, float, float] | None:
    operation = ops.operation(node)
    if operation is Operation.CLIP and (bounds := ops.clip_bounds(node)) and bounds[0] <= bounds[1]:
        return node.operands[0], *bounds
    if operation in (Operation.MIN, Operation.MAX) and len(node.operands) == 2 and ops.is_plain(node):
        for x, bound in (node.operands, node.operands[::-1]):
            number = uniform_number(bound)
            if number is not None and math.isfinite(number) and not stretches(bound.shape, x.shape):
                return (x, number, math.inf) if operation is Operation.MAX else (x, -math.inf, number)
    return None
