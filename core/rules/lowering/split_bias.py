import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.views import fixed_sizes


@rule(
    "split-bias",
    "The bias of a float layer becomes an ADD, if that bias or the layer's weights are computed.",
    on=("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"),
    formats=TFLITE,
    bound=REORDERED,
    examples=[
        "FULLY_CONNECTED(x[2, 4], y[5, 4], w[5])",
        "CONV_2D(x[1, 3, 3, 2], w[4, 1, 1, 2], y[4], strideH=1, strideW=1)",
    ],
    floats_only=True,
)
def split_bias(node: Node, ctx: Context) -> Replace | None:
    x, weights, bias = node.operands[0], node.operands[1], node.input(2)
    if bias is None or node.output.dtype != "float32" or bias.rank != 1:
        return None
    is_dense = node.op == "FULLY_CONNECTED"
    if _is_stored(bias) and (not is_dense or _is_stored(weights)):
        return None
    zeros = None if is_dense else ctx.build.constant(np.zeros(fixed_sizes(bias.shape)), "float32", f"{node.name}/zeros")
    (plain,) = ctx.build.copy(node, [x, weights, zeros], [node.output.shape], node.name, fusedActivationFunction=0)
    return Replace(
        [ctx.build.binary(Operation.ADD, plain, bias, node, f"{node.name}/Add")], "Added the bias afterwards"
    )


def _is_stored(value: Value) -> bool:
    return bool(value.constant or (value.producer and is_op(value.producer, "DEQUANTIZE", "DENSIFY")))
