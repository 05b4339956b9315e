from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Declined, Replace
from core.graph.vocabulary import Operation
from core.passes.matching import operation_of
from core.passes.rule import rule

# These add up any number of operands, and a device may lack them even for two.
_SUMS = ("Sum", "Mean", "ADD_N")


@rule(
    "chain-variadic", "A sum, mean, maximum or minimum of many operands becomes a chain of binary ops.", bound=REGROUPED
)
def chain_variadic(node: Node, ops: Dialect) -> Replace | None:
    """sum(a, b, c)  ->  (a + b) + c"""
    operation = Operation.ADD if is_op(node, "ADD_N") else operation_of(node, ops)
    if operation in (None, Operation.SELECT, Operation.OTHER) or (len(node.inputs) <= 2 and not is_op(node, *_SUMS)):
        return None
    assert operation is not None
    total, *rest = node.operands
    if len(rest) > 1 and ops.is_quantized(node.output):
        raise Declined("each link of a quantized chain would round, and no scale is known for it")
    is_mean = operation is Operation.MEAN
    for count, operand in enumerate(rest, 1):
        is_last = count == len(rest) and not is_mean
        total = ops.binary(
            Operation.ADD if is_mean else operation, total, operand, node, f"{node.name}/{count}", is_last
        )
    if is_mean:
        divisor = ops.scalar(len(node.inputs), total, f"{node.name}/count")
        total = ops.binary(Operation.DIV, total, divisor, node, f"{node.name}/Div")
    return Replace([total], f"Chained its {len(node.inputs)} operands two at a time")
