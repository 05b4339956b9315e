from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.graph.vocabulary import Kind, Operation
from core.passes.rule import rule


@rule("replace-neg", "`-x` becomes `x * -1`.")
def replace_neg(node: Node, ops: Dialect) -> Replace | None:
    if ops.kind(node) is not Kind.NEG:
        return None
    x = node.operands[0]
    _check_means_minus(x, ops)
    minus_one = ops.scalar(-1, x, f"{node.name}/minus_one")
    return Replace([ops.binary(Operation.MUL, x, minus_one, node, f"{node.name}/Mul")], "Multiplied by -1")


def _check_means_minus(x: Value, ops: Dialect) -> None:
    if ops.is_quantized(x):
        raise Declined("LiteRT negates the stored integers whatever their zero point, and wraps the lowest one around")
