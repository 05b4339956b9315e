import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    real_number,
    sees_operands_as_they_are,
)
from core.engine.rule import rule
from core.graph.accuracy import LAST_BITS
from core.graph.builder import rewritable_constant
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    stretches,
)


@rule(
    "replace-div-by-constant",
    "`x / c` becomes `x * (1 / c)`, for real numbers.",
    on=Operation.DIV,
    formats=("onnx", "tflite", "graph-json"),
    bound=LAST_BITS,
    examples=["x[2, 3] / 3", "x[2, 3] / -0.7"],
)
def replace_div_by_constant(node: Node, ctx: Context) -> Replace | None:
    x, divisor = node.operands
    if not ctx.ops.integers(divisor).constant or not sees_operands_as_they_are(node, ctx.ops):
        return None
    factor = _quantized_reciprocal(x, divisor, ctx) if ctx.ops.quantization(divisor) else _reciprocal(divisor, ctx)
    return Replace(
        [ctx.build.binary(Operation.MUL, x, factor, node, f"{node.name}/Mul")], "Multiplied by the reciprocal"
    )


def _reciprocal(divisor: Value, ctx: Context) -> Value:
    tensor = rewritable_constant(divisor)
    if tensor is None:
        raise Declined("its large divisor has other readers")
    if tensor.dtype.kind != "f":
        raise Declined(f"{tensor.dtype} has no reciprocals")
    magnitudes, smallest = np.abs(tensor.array()), np.finfo(tensor.dtype).smallest_normal
    if not np.all((magnitudes >= smallest) & (magnitudes <= 1 / smallest)):
        raise Declined("the reciprocal of its divisor would overflow or lose digits")
    return ctx.build.derive_constant(divisor, tensor.mapped(np.reciprocal), "reciprocal")


def _quantized_reciprocal(x: Value, divisor: Value, ctx: Context) -> Value:
    number = real_number(divisor, ctx.ops)
    if not number or stretches(divisor.shape, x.shape):
        raise Declined("only the reciprocal of one number, and not of 0, can be quantized without loss")
    return ctx.build.scalar(1 / number, x, f"{divisor.name}/reciprocal")
