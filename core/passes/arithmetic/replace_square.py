from core.graph.accuracy import LAST_BITS
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.graph.vocabulary import Kind, Operation
from core.passes.matching import operation_of, stretches, uniform_number
from core.passes.rule import rule


@rule("replace-square", "A square, or a power of 2, becomes `x * x`.", bound=LAST_BITS)
def replace_square(node: Node, ops: Dialect) -> Replace | None:
    if operation_of(node, ops) is Operation.POW:
        x, exponent = node.operands
        if ops.is_quantized(exponent) or uniform_number(exponent) != 2:
            return None
        if stretches(exponent, x):
            raise Declined("its exponent also stretches the base")
    elif ops.kind(node) is Kind.SQUARE:
        x = node.operands[0]
    else:
        return None
    return Replace([ops.binary(Operation.MUL, x, x, node, f"{node.name}/Mul")], "Multiplied its operand by itself")
