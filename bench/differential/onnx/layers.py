"""Patterns around convolutions, pools, products and norms."""

from typing import Any

import numpy as np

from bench.differential.onnx.draft import FLOATS, Draft, Pattern, Tensor, pattern, with_dim
from bench.differential.onnx.layout import flattened, padded, unsqueezed
from bench.differential.onnx.pointwise import constant_arithmetic

LAYERS: list[Pattern] = []
_IMAGES = range(3, 5)


def with_fixed_size(d: Draft, x: Tensor, axis: int) -> tuple[Tensor, int]:
    if size := x.dims[axis]:
        return x, size
    return Tensor(d.op("Gather", x, d.ints([0, 0]), axis=axis), with_dim(x.dims, axis, 2)), 2


def window(d: Draft, count: int, can_dilate: bool) -> dict[str, Any]:
    kernel = [d.pick(1, 2, 3) for _ in range(count)]
    attributes: dict[str, Any] = {"kernel_shape": kernel}
    if d.maybe():
        attributes["strides"] = [d.pick(1, 2, 3) for _ in kernel]
    if can_dilate and d.maybe(0.2):
        attributes["dilations"] = [d.pick(1, 2) for _ in kernel]
    if d.maybe(0.3):
        attributes["auto_pad"] = d.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    elif d.maybe(0.7):
        attributes["pads"] = [d.chance.randrange(width) for width in kernel * 2]
    return attributes


def per_channel(d: Draft, x: Tensor) -> Tensor:
    channels = x.dims[1] or 1
    if d.maybe(0.3):
        gain, bias, mean = (d.constant(d.random([channels])) for _ in range(3))
        variance = d.constant(np.abs(d.random([channels])) + 0.1)
        return d.like("BatchNormalization", x, gain, bias, mean, variance, epsilon=d.pick(None, 0.1))
    if d.maybe(0.3):
        return constant_arithmetic(d, x)
    return d.either_way(d.pick("Add", "Sub", "Mul"), x, d.constant(d.random([channels] + [1] * (x.rank - 2))))


@pattern(LAYERS, _IMAGES, types="ef", weight=5)
def convolution(d: Draft, x: Tensor) -> Tensor:
    x, channels = with_fixed_size(d, x, 1)
    count, is_transposed = x.rank - 2, d.maybe(0.25)
    if d.maybe(0.3):
        x = per_channel(d, x)
    if d.maybe(0.4):
        x = padded(
            d, x, [pad for _ in "ab" for pad in (d.pick(0, 0, 0, 1), 0, *(d.pick(0, 1, 2) for _ in range(count)))]
        )
    groups, per_group, attributes = d.pick(1, 1, channels), d.pick(1, 2), window(d, count, True)
    shape = [channels, per_group] if is_transposed else [groups * per_group, channels // groups]
    weights = d.constant(d.random(shape + attributes["kernel_shape"]))
    if is_transposed and d.maybe(0.3):
        attributes["output_padding"] = [d.chance.randrange(s) for s in attributes.get("strides", [1] * count)]
    if d.maybe():
        del attributes["kernel_shape"]
    bias = [d.constant(d.random([groups * per_group]))] if d.maybe() else []
    name = d.op("ConvTranspose" if is_transposed else "Conv", x, weights, *bias, group=groups, **attributes)
    x = Tensor(name, (x.dims[0], groups * per_group, *[None] * count))
    for _ in range(d.pick(0, 1, 1, 2)):
        x = per_channel(d, x)
    return x


@pattern(LAYERS, range(3, 4), types="f")
def guarded_count(d: Draft, x: Tensor) -> Tensor:
    """A convolution counts what a mask keeps, and a small term guards the division by that."""
    x, channels = with_fixed_size(d, x, 1)
    kept = Tensor(d.op("Ceil", d.op("Relu", d.op("Tanh", d.op("Floor", x)))), with_dim(x.dims, 1, 1))
    count = d.like("Sub", d.like("Conv", kept, d.constant(np.ones((1, channels, 1)))), d.constant(1))
    return d.like("Tanh", d.like("Div", x, d.like("Add", count, d.constant(d.pick(1e-8, 1e-10)))))


@pattern(LAYERS, _IMAGES, types="ef", weight=3)
def pool(d: Draft, x: Tensor) -> Tensor:
    op = d.pick("MaxPool", "AveragePool", "LpPool")
    attributes = window(d, x.rank - 2, d.opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[op])
    if d.opset >= (18 if op == "LpPool" else 10) and d.maybe():
        attributes["ceil_mode"] = 1
    return Tensor(d.op(op, x, **attributes), (*x.dims[:2], *[None] * (x.rank - 2)))


@pattern(LAYERS, range(4, 5), types="f", weight=3)
def resize(d: Draft, x: Tensor) -> Tensor:
    factors = [1.0, 1.0, *(d.pick(1.0, 2.0, 1.5, 1.4, *([0.7, 0.5, 0.6] if d.opset >= 10 else [])) for _ in "hw")]
    mode, dims = d.pick("nearest", "linear"), (*x.dims[:2], None, None)
    if d.opset < 9:
        return Tensor(d.op("Upsample", x, scales=factors, mode=mode), dims)
    scales, nothing = d.constant(factors, np.float32), d.constant([], np.float32)
    if d.opset < 11:
        return Tensor(d.op("Upsample" if d.opset == 9 else "Resize", x, scales, mode=mode), dims)
    if d.opset >= 18 and d.maybe():
        policy = d.pick("stretch", "not_larger", "not_smaller")
        return Tensor(d.op("Resize", x, "", "", d.ints([3, 5]), axes=[2, 3], keep_aspect_ratio_policy=policy), dims)
    return Tensor(d.op("Resize", x, nothing, scales, mode=mode), dims)


@pattern(LAYERS, range(1, 5), types=FLOATS, weight=3)
def product(d: Draft, x: Tensor) -> Tensor:
    x = flattened(d, x, x.rank - 1) if d.maybe(0.7) else x
    x, inner = with_fixed_size(d, x, x.rank - 1)
    outer, is_transposed = d.pick(1, 3, 4), d.maybe()
    if x.rank == 2 and d.maybe():
        weights = d.constant(d.random([outer, inner] if is_transposed else [inner, outer]))
        bias = [d.constant(d.random(d.pick([outer], [1, outer], [1], [])))] if d.opset < 11 or d.maybe() else []
        name = d.op(
            "Gemm", x, weights, *bias, transB=int(is_transposed), alpha=d.pick(None, 0.5), beta=d.pick(None, 2.0)
        )
        return per_channel(d, Tensor(name, (x.dims[0], outer)))
    if d.maybe(0.1):
        return Tensor(d.op("MatMul", x, d.constant(d.random([inner]))), x.dims[:-1])
    x = Tensor(d.op("MatMul", x, d.constant(d.random([inner, outer]))), (*x.dims[:-1], outer))
    return d.either_way("Add", x, d.constant(d.random(d.fitting_shape(x))))


@pattern(LAYERS, range(2, 5), first_opset=12, types="fd")
def einsum(d: Draft, x: Tensor) -> Tensor:
    alike = [other for other in d.visible if other.dims == x.dims]
    letters = "abcd"[: x.rank]
    equation = d.pick("...j,...j->...", "...j,...j", f"{letters},{letters}->{letters[:-1]}")
    return Tensor(d.op("Einsum", d.pick(x, *alike), d.pick(x, *alike), equation=equation), x.dims[:-1])


def reduced(d: Draft, op: str, x: Tensor, axes: list[int], keeps: bool = True) -> str:
    lists = {"axes": [d.spelt(axis, x.rank) for axis in axes]}
    return d.listing(op, x, 13 if op == "ReduceSum" else 18, lists, keepdims=None if keeps else 0)


@pattern(LAYERS, range(1, 6), types=FLOATS)
def reduction(d: Draft, x: Tensor) -> Tensor:
    axis, op = d.axis_of(x), d.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "Softmax", "LogSoftmax")
    if "Softmax" in op:
        return d.like(op, x, axis=None if x.rank > 1 and d.maybe() else d.spelt(axis, x.rank))
    if d.maybe():
        return Tensor(reduced(d, op, x, [axis]), with_dim(x.dims, axis, 1))
    result = Tensor(reduced(d, op, x, [axis], keeps=False), x.dims[:axis] + x.dims[axis + 1 :])
    return unsqueezed(d, result, axis) if d.maybe() else result


@pattern(LAYERS, range(2, 5), types=FLOATS, weight=3)
def normalization(d: Draft, x: Tensor) -> Tensor:
    axes = list(range(d.pick(x.rank - 1, min(2, x.rank - 1), d.axis_of(x)), x.rank)) if d.maybe(0.9) else [0]
    centred = d.like("Sub", x, reduced(d, "ReduceMean", x, axes))
    square = d.like("Pow", centred, d.constant(2)) if d.maybe() else d.like("Mul", centred, centred)
    variance = reduced(d, "ReduceMean", square, axes if d.maybe(0.9) else axes[-1:])
    x = d.like("Div", centred, d.op("Sqrt", d.op("Add", variance, d.constant(d.pick(0.1, 0.01, 0.003)))))
    for op in ("Mul", "Add")[: d.pick(0, 1, 2)]:
        shape = [dim or 1 for dim in x.dims[axes[0] :]] if d.maybe(0.8) else d.fitting_shape(x)
        x = d.either_way(op, x, d.constant(d.random(shape)))
    return x
