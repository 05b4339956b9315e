from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula


@rule(
    "spell-out-comparison",
    "`a >= b` becomes `a > b or a == b`, and likewise `a <= b`.",
    on=("GreaterOrEqual", "LessOrEqual"),
    formats=ONNX,
    floats_only=True,
    examples=["Where(GreaterOrEqual(relu(x[2, 3]), 0), x, y[3])"],
)
def spell_out_comparison(node: Node, ctx: Context) -> Replace:
    f = Formula(node, ctx)
    result = f("Or", f(node.op.removesuffix("OrEqual"), *node.operands), f("Equal", *node.operands))
    return Replace([result], f"Spelled {node.op} out")
