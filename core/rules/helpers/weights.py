"""Rearranges a layer's weights, whether they are floats, quantized, or stored in a smaller type."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from core.engine.context import Context
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined
from core.graph.tensor import Array
from core.rules.helpers.integers import constant_on
from core.rules.helpers.views import fixed_sizes


def rearranged(
    weights: Value, channels: Sequence[int], name: str, ctx: Context, move: Callable[[Array, int], Array] | None = None
) -> Value:
    """Takes these output channels, which lie along axis 0. `move` gets all the numbers first, and the one for 0."""
    unpacking = weights.producer if is_op(weights.producer, "DEQUANTIZE") else None
    stored = unpacking.operands[0] if unpacking else weights
    grid = ctx.ops.quantization(stored)
    if stored.constant is None or (grid and (grid.axis or len(set(grid.zero_points)) > 1)):
        raise Declined("its weights are computed or packed, or are not quantized by output channel")
    array = stored.constant.array()
    array = move(array, (*grid.zero_points, 0)[0] if grid else 0) if move else array[list(channels)]
    if grid and grid.axis == 0:
        scales = tuple(np.array(grid.scales)[list(channels)].tolist())
        grid = replace(grid, scales=scales, zero_points=grid.zero_points[:1] * len(scales))
    result = constant_on(grid, array, name, ctx) if grid else ctx.build.constant(array, array.dtype, name)
    return ctx.build.typed_op("DEQUANTIZE", [result], name, result.shape, weights) if unpacking else result


def check_is_not_hybrid(data: Value, weights: Value) -> None:
    if data.dtype == "float32" and weights.dtype != "float32":
        raise Declined("LiteRT quantizes its operand at run time, and would do so in another way")


def bias_or_zeros(layer: Node, data: Value, bias: Value | None, ctx: Context) -> Value:
    """A convolution needs one."""
    if bias is not None:
        return bias
    weights, name = layer.operands[1], f"{layer.name}/bias"
    zeros = np.zeros(fixed_sizes(weights.shape)[0])
    data_grid, grid = ctx.ops.quantization(data), ctx.ops.quantization(weights)
    if not data_grid or not grid:
        return ctx.build.constant(zeros, np.float32, name)
    dtype = np.dtype("int64" if data.dtype == "int16" else "int32")
    scales = tuple(scale * data_grid.scales[0] for scale in grid.scales)
    return constant_on(replace(grid, dtype=dtype, scales=scales, zero_points=(0,) * len(scales)), zeros, name, ctx)
