from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import LAST_BITS
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace


@rule(
    "replace-reciprocal",
    "A reciprocal becomes `1 / x`.",
    on=Operation.RECIPROCAL,
    formats=ONNX,
    bound=LAST_BITS,
    examples=["reciprocal(exp(x[2, 3]))"],
)
def replace_reciprocal(node: Node, ctx: Context) -> Replace:
    x = node.operands[0]
    one = ctx.build.scalar(1, x, f"{node.name}/one")
    return Replace([ctx.build.binary(Operation.DIV, one, x, node, f"{node.name}/Div")], "Divided 1 by its operand")
