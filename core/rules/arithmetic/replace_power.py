from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import Bound
from core.graph.contents import uniform_number
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.graph.shapes import stretches
from core.rules.helpers.formula import Formula

_HIGHEST_EXPONENT = 8


@rule(
    "replace-power",
    "A whole power from -8 to 8 becomes products, of the reciprocal if it is negative.",
    on="Pow",
    formats=ONNX,
    bound=Bound(roundings=2 * _HIGHEST_EXPONENT),
    floats_only=True,
    examples=["x[2, 3] ** 5", "x[2, 3] ** -2"],
)
def replace_power(node: Node, ctx: Context) -> Replace | None:
    x, given = node.operands
    exponent = uniform_number(given)
    if not exponent or not exponent.is_integer() or exponent == 1 or abs(exponent) > _HIGHEST_EXPONENT:
        return None
    if x.dtype is None or x.dtype.kind != "f" or stretches(given.shape, x.shape) or not ctx.ops.is_plain(node):
        return None
    f = Formula(node, ctx)
    # The reciprocal comes first: the power itself may overflow where the result does not.
    base = x if exponent > 0 else f("Div", 1, x)
    return Replace([_power(base, abs(int(exponent)), f)], f"Multiplied its power of {exponent:g} out")


def _power(x: Value, exponent: int, f: Formula) -> Value:
    if exponent == 1:
        return x
    half = _power(x, exponent // 2, f)
    square = f("Mul", half, half)
    return f("Mul", square, x) if exponent % 2 else square
