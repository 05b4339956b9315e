from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import LAST_BITS
from core.graph.contents import uniform_number
from core.graph.graph import Node, is_op
from core.graph.proposals import Replace
from core.graph.shapes import stretches
from core.rules.helpers.formula import Formula


@rule(
    "divide-to-reciprocal",
    "`1 / x` becomes Reciprocal, and `x / sqrt(y)` a product with one.",
    on="Div",
    formats=ONNX,
    bound=LAST_BITS,
    floats_only=True,
    undoes=("replace-reciprocal", "divide-by-root"),
    examples=["1 / exp(x[2, 3])", "x[2, 3] / sqrt(exp(y[2, 1]))"],
)
def divide_to_reciprocal(node: Node, ctx: Context) -> Replace | None:
    a, b = node.operands
    if b.dtype is None or b.dtype.kind != "f" or not ctx.ops.is_plain(node):
        return None
    f = Formula(node, ctx)
    if uniform_number(a) == 1 and not stretches(a.shape, b.shape):
        return Replace([f("Reciprocal", b)], "Took the reciprocal")
    # Only for a square root: the reciprocal of another number may overflow where the quotient does not.
    return (
        Replace([f("Mul", a, f("Reciprocal", b))], "Multiplied by the reciprocal")
        if is_op(b.producer, "Sqrt")
        else None
    )
