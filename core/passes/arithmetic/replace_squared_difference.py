from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.graph.vocabulary import Operation
from core.passes.matching import operation_of
from core.passes.rule import rule


@rule("replace-squared-difference", "`(a - b)²` becomes a subtraction and a multiplication.")
def replace_squared_difference(node: Node, ops: Dialect) -> Replace | None:
    if operation_of(node, ops) is not Operation.SQUARED_DIFFERENCE:
        return None
    if ops.is_quantized(node.output):
        raise Declined("a quantized difference would be rounded before it is squared")
    a, b = node.operands
    difference = ops.binary(Operation.SUB, a, b, node, f"{node.name}/Sub", is_last=False)
    square = ops.binary(Operation.MUL, difference, difference, node, f"{node.name}/Mul")
    return Replace([square], "Subtracted, and multiplied the difference by itself")
