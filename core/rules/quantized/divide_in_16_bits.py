import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import Bound
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.quantization import Quantization
from core.graph.shapes import NUMPY, output_shape
from core.graph.tensor import Array
from core.rules.helpers.functions import computed
from core.rules.helpers.integers import WIDENING, constant_on, grid, requantized, scale_and_zero, widened
from core.rules.helpers.ramps import as_column, fit, sum_of_ramps
from core.rules.helpers.views import reshaped

_ONE = 28_000
_PAST_8_BITS = 256
_RELATIVE_ERROR = 0.0006
"""It applies twice, to a result of up to 255 steps, which comes to a third of a step."""


@rule(
    "divide-in-16-bits",
    "A DIV of two 8-bit tensors, also between DEQUANTIZE and QUANTIZE, multiplies twice by the reciprocal root of the "
    "divisor, in 16 bits, if that stays within one step for every pair. A division by 0 saturates.",
    on=(Operation.QUANTIZE, Operation.DIV),
    formats=TFLITE,
    after=("replace-div-by-constant", "tabulate-function"),
    bound=Bound(steps=1),
    examples=["quantize(dequantize(quantize(x[2, 3], 0.03)) / dequantize(quantize(y[2, 1], 0.02)), 0.05)"],
    floats_only=True,
)
def divide_in_16_bits(node: Node, ctx: Context) -> Replace | None:
    division = node if node.op == "DIV" else node.operands[0].producer
    if division is None or not is_op(division, "DIV") or not ctx.ops.is_plain(division):
        return None
    a, b = (v.producer.operands[0] if v.producer and ctx.ops.dequantizes(v.producer) else v for v in division.operands)
    if not all(value.dtype in ("int8", "uint8") and ctx.ops.is_quantized(value) for value in (a, b, node.output)):
        return None
    if a is b or (b.constant and b.constant.size == 1) or a.shape is None:
        return None
    every = {
        Value(name, value.dtype, shape, source=value.source): np.arange(256).reshape(shape)
        + np.iinfo(str(value.dtype)).min
        for name, value, shape in (("dividend", a, (256, 1)), ("divisor", b, (1, 256)))
    }
    dividend, divisor = every
    table = _table(_original_division(node, division, dividend, divisor, ctx), every, ctx)
    found = computed(_quotient(dividend, divisor, node, ctx), every, ctx)
    if np.nanmax(np.abs(found - table)) > 1:
        raise Declined("for some pairs, LiteRT's DIV is more than a step from what 16 bits give")
    return Replace([_quotient(a, b, node, ctx)], "Divided in 16 bits")


def _original_division(node: Node, division: Node, a: Value, b: Value, ctx: Context) -> Value:
    """The same operators on other operands."""
    if node is division:
        return ctx.build.typed_op("DIV", [a, b], "quotient", (256, 256), node.output)
    floats = [ctx.build.typed_op("DEQUANTIZE", [v], "float", v.shape, division.output) for v in (a, b)]
    return requantized(
        ctx.build.typed_op("DIV", floats, "float", (256, 256), division.output), node.output, "quotient", ctx
    )


def _table(quotient: Value, every: dict[Value, Array], ctx: Context) -> Array:
    """The result for each pair. NaN where the integer kernel ends the run instead, for a divisor of 0."""
    _, divisor = every
    is_zero = every[divisor] == scale_and_zero(divisor, ctx)[1]
    if is_op(quotient.producer, "DIV"):
        others = np.where(is_zero, every[divisor] ^ 1, every[divisor])
        return np.where(is_zero, np.nan, computed(quotient, every | {divisor: others}, ctx))
    return computed(quotient, every, ctx).astype(float)


def _quotient(a: Value, b: Value, node: Node, ctx: Context) -> Value:
    """The reciprocal itself would have too few digits in 16 bits."""
    (first, _), (second, zero_point), (result, _) = (scale_and_zero(value, ctx) for value in (a, b, node.output))
    name, gain, shape = node.name, first / second / result, output_shape([a.shape or (), b.shape or ()], NUMPY)
    lowest = int(np.iinfo(str(b.dtype)).min) - zero_point
    steps, divisor = np.arange(lowest, lowest + 256), as_column(widened(b, name, ctx), name, ctx)
    roots = np.rint(_ONE / np.sqrt(np.maximum(np.abs(steps), 1)))

    def function(table: Array, on: Quantization) -> Value:
        ramps = [ramp.stretched(WIDENING) for ramp in fit(table, np.abs(table) * _RELATIVE_ERROR, lowest)]
        return reshaped(sum_of_ramps(divisor, ramps, int(table[0]), on, name, ctx), b.shape, name, ctx)

    # The first product may saturate only where the result does. Up to there it is at most 255 * 16 / gain.
    halfway, wide = grid("int16", first * min(256, 4200 / gain) / 32767), grid("int16", result)
    dividend = widened(a, name, ctx)
    inputs = [dividend, function(roots * np.sign(steps), grid("int16", 1 / _ONE))]
    inputs = [
        ctx.build.typed_op("MUL", inputs, f"{name}/Mul", shape, halfway),
        function(roots, grid("int16", 1 / _ONE / second)),
    ]
    quotient = ctx.build.typed_op("MUL", inputs, f"{name}/Mul", shape, wide)
    # For a divisor of 0 that product is 0. This one saturates by the dividend's sign, and half a step makes 0 positive.
    half_step = constant_on(grid("int16", first / WIDENING), np.ones((1,) * len(a.shape or ())), f"{name}/half", ctx)
    signed = ctx.build.typed_op("ADD", [dividend, half_step], f"{name}/Add", a.shape, dividend)
    is_zero = function(np.where(steps, 0, _PAST_8_BITS), grid("int16", result / first * WIDENING))
    inputs = [quotient, ctx.build.typed_op("MUL", [signed, is_zero], f"{name}/Mul", shape, wide)]
    return requantized(ctx.build.typed_op("ADD", inputs, f"{name}/Add", shape, wide), node.output, name, ctx)
