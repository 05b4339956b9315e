from core.engine.context import Context
from core.engine.matching import (
    sees_operands_as_they_are,
)
from core.engine.rule import rule
from core.graph.graph import Node, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.infinities import BECOMES_FINITE, check_is_finite


@rule(
    "replace-squared-difference",
    "`(a - b)²` becomes a subtraction and a multiplication.",
    on=Operation.SQUARED_DIFFERENCE,
    formats=("tflite", "graph-json"),
    examples=["squared_difference(x[2, 3], y[2, 3])"],
)
def replace_squared_difference(node: Node, ctx: Context) -> Replace | None:
    if not sees_operands_as_they_are(node, ctx.ops):
        return None
    if ctx.ops.result_quantization(node):
        raise Declined("a quantized difference would be rounded before it is squared")
    a, b = node.operands
    for operand in (a, b) if is_op(node, "SQUARED_DIFFERENCE") else ():  # LiteRT's MUL clamps its result.
        check_is_finite(operand, ctx, BECOMES_FINITE)
    difference = ctx.build.binary(Operation.SUB, a, b, node, f"{node.name}/Sub", is_last=False)
    square = ctx.build.binary(Operation.MUL, difference, difference, node, f"{node.name}/Mul")
    return Replace([square], "Subtracted, and multiplied the difference by itself")
