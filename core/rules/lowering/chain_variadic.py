from core.engine.context import Context
from core.engine.matching import (
    sees_operands_as_they_are,
)
from core.engine.rule import rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace

# These add up any number of operands, and a device may lack them even for two.
_SUMS = ("Sum", "Mean", "ADD_N")


@rule(
    "chain-variadic",
    "A sum, mean, maximum or minimum of many operands becomes a chain of binary ctx.ops.",
    on=(Operation.ADD, Operation.MUL, Operation.MAX, Operation.MIN, Operation.MEAN, "ADD_N"),
    formats=("onnx", "tflite", "graph-json"),
    bound=REGROUPED,
    examples=["add_all(x[2, 3], y[2, 3], z[2, 3])"],
)
def chain_variadic(node: Node, ctx: Context) -> Replace | None:
    """sum(a, b, c)  ->  (a + b) + c"""
    operation = ctx.ops.operation(node) or Operation.ADD
    is_plain = is_op(node, "ADD_N") or sees_operands_as_they_are(node, ctx.ops)
    if not is_plain or (len(node.inputs) <= 2 and not is_op(node, *_SUMS)):
        return None
    total, *rest = node.operands
    if len(rest) > 1 and ctx.ops.result_quantization(node):
        raise Declined("each link of a quantized chain would round, and no scale is known for it")
    is_mean = operation is Operation.MEAN
    for count, operand in enumerate(rest, 1):
        is_last = count == len(rest) and not is_mean
        total = ctx.build.binary(
            Operation.ADD if is_mean else operation, total, operand, node, f"{node.name}/{count}", is_last
        )
    if is_mean:
        divisor = ctx.build.scalar(len(node.inputs), total, f"{node.name}/count")
        total = ctx.build.binary(Operation.DIV, total, divisor, node, f"{node.name}/Div")
    return Replace([total], f"Chained its {len(node.inputs)} operands two at a time")
