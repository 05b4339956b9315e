import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.axes import along_last_axis
from core.rules.helpers.infinities import BECOMES_FINITE, check_is_finite
from core.rules.helpers.integers import grid, requantized, scale_and_zero, weighted_sums
from core.rules.helpers.ramps import fit, sum_of_ramps
from core.rules.helpers.views import around, reshaped

_ONE = 32767
_UNIT = 1 / 2048
"""The scale of the logarithms. With it 16 bits reach down to -16, as an 8-bit result does."""
_MOST_CLASSES = 512
"""With more classes, the rounding of their terms could move the result by a step."""


@rule(
    "decompose-log-softmax",
    "LOG_SOFTMAX is spelt out with REDUCE_MAX, EXP, SUM and LOG: in floats, and for 8 bits in 16-bit arithmetic.",
    on="LOG_SOFTMAX",
    formats=TFLITE,
    bound=REGROUPED,
    examples=["LOG_SOFTMAX(x[3, 7])"],
)
def decompose_log_softmax(node: Node, ctx: Context) -> Replace | None:
    x = node.operands[0]
    result = _in_16_bits(node, x, ctx) if ctx.ops.is_quantized(x) else _in_floats(node, x, ctx)
    return Replace([result], "Took off the logarithm of the sum of exponentials")


def _in_floats(node: Node, x: Value, ctx: Context) -> Value:
    check_is_finite(x, ctx, BECOMES_FINITE)
    build, name = ctx.build, node.name
    lowered = build.binary(Operation.SUB, x, along_last_axis("REDUCE_MAX", x, x, name, ctx), node, f"{name}/Sub")
    total = along_last_axis("SUM", build.op("EXP", [lowered], f"{name}/Exp", like=node), x, name, ctx)
    logarithm = build.typed_op("LOG", [total], f"{name}/Log", total.shape, x)
    return build.binary(Operation.SUB, lowered, logarithm, node, f"{name}/Sub")


def _in_16_bits(node: Node, x: Value, ctx: Context) -> Value:
    build, name, rank = ctx.build, node.name, x.rank or 0
    shape = around(x, rank - 1, rank)
    (batch, rows, classes, _), scale = shape, scale_and_zero(x, ctx)[0]
    if classes > _MOST_CLASSES or x.dtype == "int16" or scale_and_zero(node.output, ctx)[0] != 1 / 16:
        raise Declined(f"its sum is precise enough only for 8 bits and up to {_MOST_CLASSES} classes")
    wide = requantized(reshaped(x, (batch, rows, 1, classes), name, ctx), grid("int16", scale), name, ctx)
    top = along_last_axis("REDUCE_MAX", wide, wide, name, ctx)
    lowered = build.typed_op("SUB", [wide, top], f"{name}/Sub", wide.shape, grid("int16", _UNIT))
    shares = build.typed_op("EXP", [lowered], f"{name}/Exp", wide.shape, grid("int16", 1 / _ONE))
    ones = np.ones((1, classes), int)
    mean = weighted_sums(shares, ones, grid("int16", 1 / _ONE), f"{name}/Mean", ctx, factors=1 / classes)
    first = _ONE // classes - 1
    table = np.rint(np.log(np.arange(first, _ONE + 1) * classes / _ONE) / _UNIT)
    logarithm = sum_of_ramps(mean, fit(table, 8, first), int(table[0]), grid("int16", _UNIT), f"{name}/Log", ctx)
    steps = build.typed_op("SUB", [lowered, logarithm], f"{name}/Sub", wide.shape, grid("int16", 1 / 16))
    return reshaped(requantized(steps, node.output, name, ctx), node.output.shape, name, ctx)
