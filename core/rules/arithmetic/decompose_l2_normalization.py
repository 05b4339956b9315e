from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.axes import along_last_axis
from core.rules.helpers.unit_length import unit_length

_SHORTEST = 1e-6
"""LiteRT divides a shorter vector by this."""


@rule(
    "decompose-l2-normalization",
    "L2_NORMALIZATION is spelt out: in floats with SUM, SQRT and DIV, and for 8 bits in 16-bit arithmetic.",
    on="L2_NORMALIZATION",
    formats=TFLITE,
    bound=REGROUPED,
    examples=["L2_NORMALIZATION(x[2, 12])"],
)
def decompose_l2_normalization(node: Node, ctx: Context) -> Replace | None:
    x = node.operands[0]
    if not x.rank or not ctx.ops.is_plain(node):
        raise Declined("its operand's rank is not known, or it has a fused activation")
    result = unit_length(node, ctx) if ctx.ops.is_quantized(x) else _in_floats(node, x, ctx)
    return Replace([result], "Divided by the root of the sum of squares")


def _in_floats(node: Node, x: Value, ctx: Context) -> Value:
    build, name = ctx.build, node.name
    total = along_last_axis("SUM", build.binary(Operation.MUL, x, x, node, f"{name}/Square"), x, name, ctx)
    length = build.typed_op("SQRT", [total], f"{name}/Sqrt", total.shape, x)
    length = build.binary(Operation.MAX, length, build.scalar(_SHORTEST, x, f"{name}/epsilon"), node, f"{name}/Max")
    return build.binary(Operation.DIV, x, length, node, f"{name}/Div")
