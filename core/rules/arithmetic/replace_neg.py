from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.graph.graph import Node, is_op
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.infinities import BECOMES_FINITE, check_is_finite


@rule("replace-neg", "`-x` becomes `x * -1`.", on=Operation.NEG, formats=ONNX_AND_TFLITE, examples=["-x[2, 3]"])
def replace_neg(node: Node, ctx: Context) -> Replace:
    x = node.operands[0]
    if is_op(node, "NEG"):  # LiteRT's MUL clamps its result.
        check_is_finite(x, ctx, BECOMES_FINITE)
    minus_one = ctx.build.scalar(-1, x, f"{node.name}/minus_one")
    return Replace([ctx.build.binary(Operation.MUL, x, minus_one, node, f"{node.name}/Mul")], "Multiplied by -1")
