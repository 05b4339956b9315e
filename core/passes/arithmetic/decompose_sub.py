from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.vocabulary import Operation
from core.passes.rule import rule


@rule("decompose-sub", "`a - b` becomes `a + (-1 * b)`: `<node>/Power` and `<node>/Add`.")
def decompose_sub(node: Node, ops: Dialect) -> Replace | None:
    """a - b  ->  a + (-1 * b)"""
    elementwise = ops.elementwise(node)
    if elementwise is None or elementwise.operation is not Operation.SUB:
        return None
    a, b = node.operands
    negated = ops.negate(b, like=node, name=f"{node.name}/Power")
    total = ops.add(a, negated, like=node, name=f"{node.name}/Add")
    how = "the negated constant" if negated.constant else f"-1 * {b.name!r}"
    return Replace([total], f"Replaced the subtraction by adding {how}")
