from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.passes.context import Context
from core.passes.rule import ONNX_AND_TFLITE, rule


@rule("replace-neg", "`-x` becomes `x * -1`.", on=Operation.NEG, formats=ONNX_AND_TFLITE, examples=["-x[2, 3]"])
def replace_neg(node: Node, ctx: Context) -> Replace:
    x = node.operands[0]
    minus_one = ctx.build.scalar(-1, x, f"{node.name}/minus_one")
    return Replace([ctx.build.binary(Operation.MUL, x, minus_one, node, f"{node.name}/Mul")], "Multiplied by -1")
