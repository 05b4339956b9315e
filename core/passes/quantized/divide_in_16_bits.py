from copy import copy
from dataclasses import replace

import numpy as np

from core.graph.accuracy import Bound
from core.graph.graph import Node, Value, is_op
from core.graph.model import Fragment
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.quantization import Quantization
from core.graph.tensor import Array
from core.passes.context import Context
from core.passes.quantized.ramps import as_column, fit, sum_of_ramps
from core.passes.rule import TFLITE, rule
from core.passes.toolkit.integers import WIDENING, grid, requantized, scale_and_zero, widened
from core.passes.toolkit.views import reshaped

_ONE = 28_000
_SHARE_OFF = 0.0006
"""Twice that, of up to 255 steps, is a third of a step."""


@rule(
    "divide-in-16-bits",
    "A float DIV of two 8-bit tensors, between DEQUANTIZE and QUANTIZE, multiplies twice by the reciprocal root of the "
    "divisor, in 16 bits.",
    on=Operation.QUANTIZE,
    formats=TFLITE,
    bound=Bound(steps=1),
    examples=["quantize(dequantize(quantize(x[2, 3], 0.03)) / dequantize(quantize(y[2, 1], 0.02)), 0.05)"],
    floats_only=True,
)
def divide_in_16_bits(node: Node, ctx: Context) -> Replace | None:
    """The reciprocal itself would have too few digits in 16 bits."""
    division, name = node.operands[0].producer, node.name
    if division is None or not is_op(division, "DIV") or not ctx.ops.is_plain(division):
        return None
    widenings = [v.producer for v in division.operands if v.producer and ctx.ops.dequantizes(v.producer)]
    sources = [widening.operands[0] for widening in widenings]
    if len(set(sources)) != 2 or any(value.dtype not in ("int8", "uint8") for value in (*sources, node.output)):
        return None
    a, b = sources
    (first, _), (second, zero_point), (result, _) = (scale_and_zero(value, ctx) for value in (a, b, node.output))
    gain, shape = first / second / result, node.output.shape
    if not 2**-8 <= gain <= 2**12 or (b.constant and b.constant.size == 1):
        raise Declined("its scales are too far apart, or its divisor is one number")
    lowest = int(np.iinfo(str(b.dtype)).min) - zero_point
    steps, divisor = np.arange(lowest, lowest + 256), as_column(widened(b, name, ctx), name, ctx)
    roots = np.rint(_ONE / np.sqrt(np.maximum(np.abs(steps), 1)))

    def function(table: Array, on: Quantization) -> Value:
        ramps = [ramp.stretched(WIDENING) for ramp in fit(table, np.abs(table) * _SHARE_OFF, lowest)]
        return reshaped(sum_of_ramps(divisor, ramps, int(table[0]), on, name, ctx), b.shape, name, ctx)

    # The first product may saturate only where the result does, whose 255 steps are then at most 4096 / gain.
    halfway = grid("int16", first * min(256, 4200 / gain) / 32767)
    signed = function(roots * np.sign(steps), grid("int16", 1 / _ONE))
    half = ctx.build.typed_op("MUL", [widened(a, name, ctx), signed], f"{name}/Mul", shape, halfway)
    wide = grid("int16", result)
    inputs = [half, function(roots, grid("int16", 1 / _ONE / second))]
    quotient = ctx.build.typed_op("MUL", inputs, f"{name}/Mul", shape, wide)
    by_zero = function(np.where(steps, 0, _divided_by_zero([*widenings, division, node], a, b, ctx)), wide)
    total = ctx.build.typed_op("ADD", [quotient, by_zero], f"{name}/Add", shape, wide)
    return Replace([requantized(total, node.output, name, ctx)], "Divided in 16 bits")


def _divided_by_zero(nodes: list[Node], a: Value, b: Value, ctx: Context) -> int:
    """The steps that LiteRT gives for an infinite quotient, or one that is no number."""
    limits, result = np.iinfo(str(a.dtype)), nodes[-1].output
    feeds = {
        a.name: np.arange(limits.min, limits.max + 1).astype(a.dtype),
        b.name: np.full(256, scale_and_zero(b, ctx)[1], b.dtype),
    }
    fed = {value: replace(value, constant=None) for value in (a, b)}  # A constant gets other numbers too.
    nodes = [_reading(node, fed) for node in nodes]
    (found,) = ctx.run_alone(Fragment(nodes, list(fed.values()), [result]), feeds)
    if found.min() != found.max():
        raise Declined("what LiteRT gives for a divisor of 0 depends on the dividend")
    return int(found.flat[0]) - scale_and_zero(result, ctx)[1]


def _reading(node: Node, others: dict[Value, Value]) -> Node:
    twin = copy(node)
    twin.inputs = [value and others.get(value, value) for value in node.inputs]
    return twin
