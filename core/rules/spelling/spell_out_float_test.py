import math

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula


@rule(
    "spell-out-float-test",
    "IsNaN becomes `not x == x`, and IsInf a comparison with infinity.",
    on=("IsNaN", "IsInf"),
    formats=ONNX,
    floats_only=True,
    examples=["Where(IsNaN(sqrt(x[2, 3])), 0, x)", "Where(IsInf(1 / relu(x[2, 3]), detect_negative=0), 0, x)"],
)
def spell_out_float_test(node: Node, ctx: Context) -> Replace:
    f, x = Formula(node, ctx), node.operands[0]
    if node.op == "IsNaN":
        return Replace([f("Not", f("Equal", x, x))], "Compared it with itself")
    match bool(node.attrs.get("detect_negative", 1)), bool(node.attrs.get("detect_positive", 1)):
        case True, True:
            result = f("Equal", f("Abs", x), math.inf)
        case False, False:
            result = f("Less", x, x)
        case is_negative, _:
            result = f("Equal", x, -math.inf if is_negative else math.inf)
    return Replace([result], "Compared it with infinity")
