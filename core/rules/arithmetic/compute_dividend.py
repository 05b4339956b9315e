import math

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.formats.onnx.ops import FIRST_CLIP_INPUTS_OPSET
from core.graph.contents import uniform_number
from core.graph.graph import Node
from core.graph.proposals import NeedsOpset, Replace
from core.graph.shapes import stretches
from core.rules.helpers.formula import Formula


@rule(
    "compute-dividend",
    "`c / x` becomes `clip(x, c, c) / x`, for a device that divides only computed tensors.",
    on="Div",
    formats=ONNX,
    floats_only=True,
    examples=["2 / exp(x[2, 3])", "w[3] / exp(x[2, 3])"],
)
def compute_dividend(node: Node, ctx: Context) -> Replace | None:
    dividend, x = node.operands
    if not dividend.constant or x.constant or dividend.constant.dtype.kind != "f":
        return None
    if not ctx.ops.has_opset(FIRST_CLIP_INPUTS_OPSET):
        raise NeedsOpset(FIRST_CLIP_INPUTS_OPSET)
    f, number = Formula(node, ctx), uniform_number(dividend)
    if number is not None and math.isfinite(number) and not stretches(dividend.shape, x.shape):
        computed = f("Clip", x, number, number)
    else:
        computed = f("Mul", f("Clip", x, 1, 1), dividend)
    return Replace([f("Div", computed, x)], "Computed its dividend from its divisor")
