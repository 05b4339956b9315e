"""Convolutions, pools, resizes and matrix products."""

import math
from typing import Any

from bench.sweep.tflite.net import Net, divisor_of, layer
from bench.sweep.tflite.program import Tensor

SAME, VALID = 0, 1


def _pair(net: Net, *choices: int) -> tuple[int, int]:
    first = net.pick(*choices)
    return first, first if net.maybe(0.75) else net.pick(*choices)


def _window(net: Net) -> dict[str, Any]:
    height, width = _pair(net, 1, 1, 1, 1, 2, 2, 2, 3, 4, 4, 5, 8)
    padding, activation = net.pick(SAME, VALID), net.activation()
    return {"strideH": height, "strideW": width, "padding": padding, "fusedActivationFunction": activation}


def _dilation(net: Net) -> dict[str, Any]:
    height, width = _pair(net, 2, 2, 3, 4, 6) if net.maybe(0.2) else (1, 1)
    return {"dilationHFactor": height, "dilationWFactor": width}


def filters(net: Net, shape: tuple[int, ...], fan_in: int) -> Tensor:
    """Scaled so that results stay near 1."""
    return net.weights(shape, -1.5 / math.sqrt(fan_in), 2 / math.sqrt(fan_in))


def plain_conv(net: Net, x: Tensor, channels: int, kernel: int = 1, stride: int = 1, padding: int = SAME) -> Tensor:
    weights = filters(net, (channels, kernel, kernel, x.shape[-1]), kernel * kernel * x.shape[-1])
    return net.op("CONV_2D", x, weights, net.weights([channels]), strideH=stride, strideW=stride, padding=padding)


def dense(net: Net, x: Tensor, units: int) -> Tensor:
    weights = filters(net, (units, x.shape[-1]), x.shape[-1])
    return net.op("FULLY_CONNECTED", x, weights, net.weights([units]) if net.maybe(0.7) else None, keepNumDims=True)


@layer([4], weight=5)
def conv(net: Net, x: Tensor) -> Tensor:
    groups = divisor_of(net, x.shape[3]) if net.maybe(0.15) else 1
    shape = (groups * net.pick(1, 3, 4, 8), *_pair(net, 1, 1, 2, 3, 3, 3, 4, 5, 7, 9), x.shape[3] // groups)
    weights = net.input(shape) if net.maybe(0.05) else filters(net, shape, math.prod(shape[1:]))
    bias = net.input(shape[:1]) if net.maybe(0.03) else net.weights(shape[:1])
    return net.op("CONV_2D", x, weights, bias, **_window(net), **_dilation(net))


@layer([4], weight=4)
def depthwise(net: Net, x: Tensor) -> Tensor:
    multiplier = net.pick(1, 1, 1, 1, 2, 4)
    shape = (1, *_pair(net, 1, 2, 3, 3, 3, 5, 7, 9), x.shape[3] * multiplier)
    weights = net.input(shape) if net.maybe(0.05) else filters(net, shape, shape[1] * shape[2])
    options = {"depthMultiplier": multiplier, **_window(net), **_dilation(net)}
    return net.op("DEPTHWISE_CONV_2D", x, weights, net.weights(shape[3:]), **options)


@layer([4], weight=3)
def transposed_conv(net: Net, x: Tensor) -> Tensor:
    kernel, strides = _pair(net, 1, 2, 2, 3, 3, 4, 5), _pair(net, 1, 2, 2, 2, 2, 3, 4)
    padding, channels, extra = net.pick(SAME, VALID), net.pick(1, 3, 4, 8), net.maybe(0.15)
    sizes = [
        size * stride - extra if padding == SAME else (size - 1) * stride + max(width, stride * net.maybe()) + extra
        for size, stride, width in zip(x.shape[1:3], strides, kernel, strict=True)
    ]
    needed = [
        -(-size // stride) if padding == SAME else (size - width) // stride + 1
        for size, stride, width in zip(sizes, strides, kernel, strict=True)
    ]
    if tuple(needed) != x.shape[1:3]:
        return transposed_conv(net, x)  # type: ignore[no-any-return]
    inputs = [net.ints([x.shape[0], *sizes, channels]), filters(net, (channels, *kernel, x.shape[3]), x.shape[3]), x]
    options: dict[str, Any] = {"strideH": strides[0], "strideW": strides[1]}
    options["fusedActivationFunction"] = net.pick(0, 0, 0, 1)
    return net.op("TRANSPOSE_CONV", *inputs, *[net.weights([channels])] * net.maybe(), padding=padding, **options)


@layer([4], weight=5)
def pool(net: Net, x: Tensor) -> Tensor:
    op = "L2_POOL_2D" if net.maybe(0.03) else net.pick("AVERAGE_POOL_2D", "MAX_POOL_2D")
    height, width = x.shape[1:3] if net.maybe(0.15) else _pair(net, 1, 2, 2, 3, 3, 4, 5, 8, 9, 13)
    window = _window(net)
    if net.maybe(0.3):
        window |= {"strideH": height, "strideW": width}
    return net.op(op, x, filterHeight=height, filterWidth=width, **window)


@layer([4], weight=5)
def resize(net: Net, x: Tensor) -> Tensor:
    mode = net.pick("halfPixelCenters", "halfPixelCenters", "alignCorners", "")
    corner = mode == "alignCorners" and net.maybe(0.7)
    factors = _pair(net, 2, 4, 4, 4, 4, 6, 8, 8, 16, 32, 1, 3)
    sizes = [max((size - corner) * halves // 2 + corner, 1) for size, halves in zip(x.shape[1:3], factors, strict=True)]
    op = net.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
    return net.op_with_results(op, [x, net.ints(sizes)], ["float32"], **({mode: True} if mode else {}))[0]


@layer([2, 2, 2, 3, 3, 3, 4, 4, 5], weight=4)
def fully_connected(net: Net, x: Tensor) -> Tensor:
    flattens = x.rank > 2 and net.maybe(0.15)
    shape = (net.pick(1, 3, 8, 16, 33), math.prod(x.shape[1:]) if flattens else x.shape[-1])
    weights = net.input(shape) if net.maybe(0.08) else filters(net, shape, shape[1])
    bias = net.input(shape[:1]) if net.maybe(0.03) else net.weights(shape[:1]) if net.maybe(0.7) else None
    keeps = x.rank > 2 and not flattens and net.maybe(0.7)
    return net.op("FULLY_CONNECTED", x, weights, bias, keepNumDims=keeps, fusedActivationFunction=net.activation())


@layer([2, 3, 3, 3, 4, 4, 4, 5], weight=4)
def matmul(net: Net, x: Tensor) -> Tensor:
    turns_x, turns_y, width = net.maybe(0.15), net.maybe(0.3), net.pick(1, 4, 7, 16)
    inner = x.shape[-2 if turns_x else -1]
    batch = net.pick(x.shape[:-2], x.shape[:-2], x.shape[:-2], (), (1,) * (x.rank - 2), x.shape[1:-2])
    shape = (*batch, *((width, inner) if turns_y else (inner, width)))
    other = filters(net, shape, inner) if net.maybe(0.35) else net.input(shape)
    if net.maybe(0.15) and not turns_x:
        return net.op("BATCH_MATMUL", filters(net, (*batch, width, x.shape[-2]), x.shape[-2]), x)
    return net.op("BATCH_MATMUL", x, other, adjX=turns_x, adjY=turns_y)


@layer([5], weight=0.2)
def conv_3d(net: Net, x: Tensor) -> Tensor:
    weights = filters(net, (1, 3, 3, x.shape[4], 4), 9 * x.shape[4])
    return net.op("CONV_3D", x, weights, net.weights([4]), strideD=1, strideH=1, strideW=1)


@layer([3], weight=0.5)
def lstm(net: Net, x: Tensor) -> Tensor:
    units, (batch, _, features) = net.pick(4, 8), x.shape
    gates = [filters(net, (units, size), size) for size in (features, units) for _ in range(4)]
    biases = [net.weights([units]) for _ in range(4)]
    states = [Tensor(net.input([batch, units]).data * 0, is_variable=True) for _ in range(2)]
    inputs = [x, *gates, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, fusedActivationFunction=4, cellClip=10.0)
