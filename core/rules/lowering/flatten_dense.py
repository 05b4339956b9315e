import math

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.views import fixed_sizes, reshaped


@rule(
    "flatten-dense",
    "A FULLY_CONNECTED that joins or drops axes by itself reads a matrix instead.",
    on="FULLY_CONNECTED",
    formats=TFLITE,
    bound=REORDERED,
    examples=["FULLY_CONNECTED(x[2, 3, 4], w[5, 12], w2[5])"],
)
def flatten_dense(node: Node, ctx: Context) -> Replace | None:
    x, weights, *_ = node.operands
    if node.attrs.get("keepNumDims") or node.attrs.get("weightsFormat"):
        return None
    depth = fixed_sizes(weights.shape)[-1]
    if x.shape is not None and len(x.shape) == 2 and x.shape[1] == depth:
        return None
    matrix = reshaped(x, (math.prod(fixed_sizes(x.shape)) // depth, depth), node.name, ctx)
    result = ctx.build.copy(node, [matrix, *node.inputs[1:]], [node.output.shape], node.name)
    return Replace(result, "Reshaped its operand to a matrix")
