import numpy as np

from core.graph.accuracy import Bound
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.quantization import Quantization
from core.graph.shapes import NUMPY, output_shape
from core.graph.tensor import Array
from core.passes.context import Context
from core.passes.quantized.functions import computed
from core.passes.quantized.ramps import as_column, fit, sum_of_ramps
from core.passes.rule import TFLITE, rule
from core.passes.toolkit.integers import WIDENING, grid, requantized, scale_and_zero, widened
from core.passes.toolkit.views import reshaped

_ONE = 28_000
_SHARE_OFF = 0.0006
"""Twice that, of up to 255 steps, is a third of a step."""


@rule(
    "divide-in-16-bits",
    "A DIV of two 8-bit tensors, also between DEQUANTIZE and QUANTIZE, multiplies twice by the reciprocal root of the "
    "divisor, in 16 bits, if that stays within one step for every pair.",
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
    table, by_zero = _table(_as_it_is(node, division, dividend, divisor, ctx), every, ctx)
    found = computed(_quotient(dividend, divisor, by_zero, node, ctx), every, ctx)
    if np.nanmax(np.abs(found - table)) > 1:
        raise Declined("for some pairs, LiteRT's DIV is more than a step from what 16 bits give")
    return Replace([_quotient(a, b, by_zero, node, ctx)], "Divided in 16 bits")


def _as_it_is(node: Node, division: Node, a: Value, b: Value, ctx: Context) -> Value:
    """The same operators on other operands."""
    if node is division:
        return ctx.build.typed_op("DIV", [a, b], "quotient", (256, 256), node.output)
    floats = [ctx.build.typed_op("DEQUANTIZE", [v], "float", v.shape, division.output) for v in (a, b)]
    return requantized(
        ctx.build.typed_op("DIV", floats, "float", (256, 256), division.output), node.output, "quotient", ctx
    )


def _table(quotient: Value, every: dict[Value, Array], ctx: Context) -> tuple[Array, int]:
    """The result for each pair, and its steps for a divisor of 0. NaN where the kernel ends the run instead."""
    _, divisor = every
    is_zero = every[divisor] == scale_and_zero(divisor, ctx)[1]
    if is_op(quotient.producer, "DIV"):
        others = np.where(is_zero, every[divisor] ^ 1, every[divisor])
        return np.where(is_zero, np.nan, computed(quotient, every | {divisor: others}, ctx)), 0
    table = computed(quotient, every, ctx)
    return table.astype(float), int(table[0, is_zero.argmax()]) - scale_and_zero(quotient, ctx)[1]


def _quotient(a: Value, b: Value, by_zero: int, node: Node, ctx: Context) -> Value:
    """The reciprocal itself would have too few digits in 16 bits."""
    (first, _), (second, zero_point), (result, _) = (scale_and_zero(value, ctx) for value in (a, b, node.output))
    name, gain, shape = node.name, first / second / result, output_shape([a.shape or (), b.shape or ()], NUMPY)
    lowest = int(np.iinfo(str(b.dtype)).min) - zero_point
    steps, divisor = np.arange(lowest, lowest + 256), as_column(widened(b, name, ctx), name, ctx)
    roots = np.rint(_ONE / np.sqrt(np.maximum(np.abs(steps), 1)))

    def function(table: Array, on: Quantization) -> Value:
        ramps = [ramp.stretched(WIDENING) for ramp in fit(table, np.abs(table) * _SHARE_OFF, lowest)]
        return reshaped(sum_of_ramps(divisor, ramps, int(table[0]), on, name, ctx), b.shape, name, ctx)

    # The first product may saturate only where the result does. Up to there it is at most 255 * 16 / gain.
    halfway, wide = grid("int16", first * min(256, 4200 / gain) / 32767), grid("int16", result)
    inputs = [widened(a, name, ctx), function(roots * np.sign(steps), grid("int16", 1 / _ONE))]
    inputs = [
        ctx.build.typed_op("MUL", inputs, f"{name}/Mul", shape, halfway),
        function(roots, grid("int16", 1 / _ONE / second)),
    ]
    quotient = ctx.build.typed_op("MUL", inputs, f"{name}/Mul", shape, wide)
    if by_zero:
        inputs = [quotient, function(np.where(steps, 0, by_zero), wide)]
        quotient = ctx.build.typed_op("ADD", inputs, f"{name}/Add", shape, wide)
    return requantized(quotient, node.output, name, ctx)
