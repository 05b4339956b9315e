from core.graph.accuracy import LAST_BITS
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.vocabulary import Kind, Operation
from core.passes.rule import rule


@rule("replace-reciprocal", "A reciprocal becomes `1 / x`.", bound=LAST_BITS)
def replace_reciprocal(node: Node, ops: Dialect) -> Replace | None:
    if ops.kind(node) is not Kind.RECIPROCAL:
        return None
    x = node.operands[0]
    one = ops.scalar(1, x, f"{node.name}/one")
    return Replace([ops.binary(Operation.DIV, one, x, node, f"{node.name}/Div")], "Divided 1 by its operand")
