"""TFLite's quantized operators as a machine for exact integer arithmetic.

A tensor's steps are its integers less its zero point. Scales that differ by powers of two rescale without error.
"""

import numpy as np
from numpy.typing import ArrayLike

from core.engine.context import Context
from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.quantization import Quantization
from core.graph.tensor import Array
from core.rules.helpers.views import with_size

VALID, RELU = 1, 1
"""As TFLite's schema numbers a padding and a fused activation."""
LARGEST_WEIGHT = 127
WIDENING = 2
"""Vela crashes on a QUANTIZE to 16 bits that keeps the scale, if a convolution reads it on the Ethos-U85."""


def grid(dtype: str, scale: float, zero_point: int = 0) -> Quantization:
    return Quantization(np.dtype(dtype), (float(np.float32(scale)),), (zero_point,), is_symmetric=dtype == "int16")


def scale_and_zero(value: Value, ctx: Context) -> tuple[float, int]:
    found = ctx.ops.quantization(value)
    if value.dtype not in ("int8", "uint8", "int16") or not found or not found.per_tensor or found.scales[0] <= 0:
        raise Declined(f"{value.name!r} does not have 8 or 16 bits with one scale")
    if value.dtype == "int16" and found.per_tensor[1]:
        raise Declined(f"{value.name!r} has 16 bits and a zero point, which LiteRT's kernels do not take")
    return found.per_tensor


def constant_on(on: Quantization, integers: ArrayLike, name: str, ctx: Context) -> Value:
    return ctx.build.on_grid(ctx.build.constant(integers, str(on.dtype), name), on, name)


def requantized(value: Value, on: Quantization | Value, name: str, ctx: Context) -> Value:
    if {str(value.dtype), str(on.dtype)} == {"uint8", "int16"}:  # LiteRT has no kernel for that.
        unsigned = value if value.dtype == "uint8" else on
        found = unsigned if isinstance(unsigned, Quantization) else ctx.ops.quantization(unsigned)
        assert found is not None
        value = requantized(value, grid("int8", found.scales[0], found.zero_points[0] - 128), name, ctx)
    return ctx.build.typed_op("QUANTIZE", [value], f"{name}/Quantize", value.shape, on)


def widened(value: Value, name: str, ctx: Context) -> Value:
    """The same numbers in 16 bits, with WIDENING steps for each one."""
    return requantized(value, grid("int16", scale_and_zero(value, ctx)[0] / WIDENING), name, ctx)


def as_signed(value: Value, name: str, ctx: Context) -> Value:
    """The same numbers. uint8 convolutions have no scale for each channel."""
    return requantized(value, signed_grid(value, ctx), name, ctx) if value.dtype == "uint8" else value


def signed_grid(value: Value, ctx: Context) -> Quantization:
    scale, zero_point = scale_and_zero(value, ctx)
    return (
        grid("int8", scale, zero_point - 128) if value.dtype == "uint8" else grid(str(value.dtype), scale, zero_point)
    )


def typed_like(value: Value, like: Value, name: str, ctx: Context) -> Value:
    return value if value.dtype == like.dtype else requantized(value, like, name, ctx)


def weighted_sums(
    image: Value,
    weights: Array,
    on: Quantization,
    name: str,
    ctx: Context,
    *,
    offsets: ArrayLike = 0,
    factors: ArrayLike = 1.0,
    is_rectified: bool = False,
) -> Value:
    """A 1x1 convolution. The steps of its result are `round(factors * (weights @ steps + offsets))`, saturated."""
    assert np.abs(weights).max() <= LARGEST_WEIGHT
    scale, count = scale_and_zero(image, ctx)[0], len(weights)
    scales = np.atleast_1d(np.asarray(factors, float) * on.scales[0] / scale)

    def per_channel(dtype: str, scales: Array) -> Quantization:
        stored = scales.astype(np.float32)
        if not np.all(np.isfinite(stored) & (stored >= np.finfo(np.float32).smallest_normal)):
            raise Declined("its scales are too extreme for the weights that it would need")
        return Quantization(np.dtype(dtype), tuple(stored.tolist()), (0,) * len(stored), 0 if len(stored) > 1 else None)

    bias_grid = per_channel("int64" if image.dtype == "int16" else "int32", scales * scale)
    inputs = [
        image,
        constant_on(per_channel("int8", scales), weights.reshape(count, 1, 1, -1), f"{name}/weights", ctx),
        constant_on(bias_grid, np.broadcast_to(offsets, count), f"{name}/bias", ctx),
    ]
    options = {"padding": VALID, "strideH": 1, "strideW": 1, "fusedActivationFunction": RELU * is_rectified}
    return ctx.build.typed_op("CONV_2D", inputs, f"{name}/Conv", with_size(image.shape, 3, count), on, **options)


def rectified_differences(numbers: Array, image: Value, name: str, ctx: Context) -> Value:
    """`max(numbers - steps, 0)` with one number for each channel, as a depthwise convolution."""
    bias_grid = grid("int64" if image.dtype == "int16" else "int32", scale_and_zero(image, ctx)[0])
    inputs = [
        image,
        constant_on(grid("int8", 1), np.full((1, 1, 1, len(numbers)), -1), f"{name}/weights", ctx),
        constant_on(bias_grid, numbers, f"{name}/bias", ctx),
    ]
    options = {"padding": VALID, "strideH": 1, "strideW": 1, "depthMultiplier": 1, "fusedActivationFunction": RELU}
    return ctx.build.typed_op("DEPTHWISE_CONV_2D", inputs, name, image.shape, image, **options)


def shares_of(weights: Array) -> list[Array]:
    """The fewest matrices of 8 bits that add up to this one."""
    count = max(1, -(-int(np.abs(weights).max()) // LARGEST_WEIGHT))
    return [(weights + part) // count for part in range(count)]
