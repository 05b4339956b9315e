import math

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.contents import uniform_number
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.graph.shapes import pad_left, stretches
from core.rules.helpers.formula import Formula, sizes_of

_IMAGE_RANK = 4


@rule(
    "replace-min-max",
    "Min or Max with a number becomes Clip. Any other becomes a Max of 4 dimensions, negated for Min.",
    on=("Min", "Max"),
    formats=ONNX,
    floats_only=True,
    examples=["maximum(x[2, 3], 0.5)", "minimum(x[2, 3], y[3])"],
)
def replace_min_max(node: Node, ctx: Context) -> Replace | None:
    dtype = node.output.dtype
    if len(node.inputs) != 2 or not ctx.ops.elementwise(node) or dtype is None or dtype.kind != "f":
        return None
    for x, other in (node.operands, node.operands[::-1]):
        bound = uniform_number(other)
        if bound is not None and math.isfinite(bound) and not stretches(other.shape, x.shape):
            low, high = (bound, math.inf) if node.op == "Max" else (-math.inf, bound)
            return Replace([ctx.build.clip(x, low, high, node, f"{node.name}/Clip")], f"Clipped at {bound:g}")
    if node.op == "Max" and all((value.rank or 0) >= _IMAGE_RANK for value in node.operands):
        return None
    f = Formula(node, ctx)

    def signed(value: Value) -> Value:
        return value if node.op == "Max" else ctx.build.negate(value, node, f"{node.name}/Negated")

    a, b = (f.reshape(signed(value), pad_left(sizes_of(value), _IMAGE_RANK)) for value in node.operands)
    return Replace([f.reshape(signed(f("Max", a, b)), sizes_of(node.output))], "Took a Max of 4 dimensions")
