"""An 8-bit L2_NORMALIZATION within one step, for vectors of any length from one step to the largest.

The sum of squares has up to 27 bits, so it is exact only inside a convolution. That gives it in three units, and ramps
on those give the reciprocal of its fourth root, which fits in 16 bits and is applied twice.
"""

import math

import numpy as np

from core.engine.context import Context
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.rules.helpers.integers import constant_on, grid, requantized, scale_and_zero, weighted_sums
from core.rules.helpers.ramps import Ramp, fit, sum_of_ramps
from core.rules.helpers.views import around, joined, reshaped

_UNITS = (1, 64, 4096)
_LAST_STEP = 512 * 63
"""Of each unit but the last: the next takes over at a whole number of its own."""
_ONE = 32767
_LONGEST = 2048
_RELATIVE_ERROR = 0.001


def unit_length(node: Node, ctx: Context) -> Value:
    x, name = node.operands[0], node.name
    rank, result_scale = x.rank or 0, scale_and_zero(node.output, ctx)[0]
    batch, rows, length, _ = around(x, rank - 1, rank)
    if length > _LONGEST or x.dtype == "int16":
        raise Declined(f"its sums of squares fit only for 8 bits and up to {_LONGEST} elements")
    scale = scale_and_zero(x, ctx)[0]
    steps = requantized(reshaped(x, (batch, rows, 1, length), name, ctx), grid("int16", scale), name, ctx)
    gain = _gain(_sums_of_squares(steps, length, name, ctx), length * 255**2, name, ctx)
    # The first product is at most the root of an element, which is below 16.
    halfway = ctx.build.typed_op("MUL", [steps, gain], f"{name}/Mul", steps.shape, grid("int16", scale / 2048))
    unit = ctx.build.typed_op("MUL", [halfway, gain], f"{name}/Mul", steps.shape, grid("int16", scale / 128))
    # The kernel gives 128 steps for 1, whatever its result's scale.
    same = constant_on(grid("int16", result_scale * 128 / scale), np.ones((1, 1, 1, 1)), f"{name}/one", ctx)
    unit = ctx.build.typed_op("MUL", [unit, same], f"{name}/Mul", steps.shape, grid("int16", result_scale))
    return reshaped(requantized(unit, node.output, name, ctx), node.output.shape, name, ctx)


def _sums_of_squares(steps: Value, length: int, name: str, ctx: Context) -> Value:
    """d * d = 2 * (d * (d - 1) / 2) + d, and that half fits in 16 bits."""
    scale = scale_and_zero(steps, ctx)[0]
    minus_one = constant_on(grid("int16", scale), np.full((1, 1, 1, 1), -1), f"{name}/minus_one", ctx)
    less = ctx.build.typed_op("ADD", [steps, minus_one], f"{name}/Add", steps.shape, steps)
    half = constant_on(grid("int16", 0.5 / scale), np.ones((1, 1, 1, 1)), f"{name}/one", ctx)
    less = ctx.build.typed_op("MUL", [less, half], f"{name}/Mul", steps.shape, grid("int16", 0.5))
    halves = ctx.build.typed_op("MUL", [steps, less], f"{name}/Mul", steps.shape, steps)
    weights = np.tile(np.repeat([2, 1], length), (len(_UNITS), 1))
    both = joined([halves, steps], 3, name, ctx)
    return weighted_sums(both, weights, grid("int16", scale), f"{name}/Squares", ctx, factors=1 / np.array(_UNITS))


def _gain(sums: Value, highest: int, name: str, ctx: Context) -> Value:
    ramps: list[Ramp] = []
    reached = 1
    for channel, unit in enumerate(_UNITS):
        last = min(math.ceil(highest / unit), _ONE if unit == _UNITS[-1] else _LAST_STEP)
        table = np.rint(_ONE * (np.arange(reached // unit, last + 1) * float(unit)) ** -0.25)
        ramps += fit(table, np.maximum(table * _RELATIVE_ERROR, 1), reached // unit, channel)
        if (reached := last * unit) >= highest:
            break
    return sum_of_ramps(sums, ramps, _ONE, grid("int16", 1 / _ONE), f"{name}/Gain", ctx)
