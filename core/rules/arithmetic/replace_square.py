from core.engine.context import Context
from core.engine.matching import (
    real_number,
    sees_operands_as_they_are,
)
from core.engine.rule import rule
from core.graph.accuracy import LAST_BITS
from core.graph.graph import Node, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    stretches,
)
from core.rules.helpers.infinities import BECOMES_FINITE, check_is_finite


@rule(
    "replace-square",
    "A square, or a power of 2, becomes `x * x`.",
    on=(Operation.SQUARE, Operation.POW),
    formats=("onnx", "tflite", "graph-json"),
    bound=LAST_BITS,
    examples=["x[2, 3] ** 2", "square(x[2, 3])"],
)
def replace_square(node: Node, ctx: Context) -> Replace | None:
    x, *exponents = node.operands
    for exponent in exponents:
        number = None if ctx.ops.is_quantized(exponent) else real_number(exponent, ctx.ops)
        if number != 2 or not sees_operands_as_they_are(node, ctx.ops):
            return None
        if stretches(exponent.shape, x.shape):
            raise Declined("its exponent also stretches the base")
    if is_op(node, "SQUARE", "POW"):  # LiteRT's MUL clamps its result.
        check_is_finite(x, ctx, BECOMES_FINITE)
    return Replace(
        [ctx.build.binary(Operation.MUL, x, x, node, f"{node.name}/Mul")], "Multiplied its operand by itself"
    )
