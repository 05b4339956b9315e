"""Short chains as Keras, TensorFlow and litert-torch write them."""

import math
from typing import Any

import numpy as np

from bench.sweep.tflite.net import Net, divisor_of, layer
from bench.sweep.tflite.program import Tensor, UnfitError
from bench.sweep.tflite.windows import SAME, VALID, dense, filters, plain_conv


def _mean(net: Net, x: Tensor, *axes: int) -> Tensor:
    """PyTorch's means arrive as a sum and a product."""
    if net.maybe(0.7):
        return net.reduce("MEAN", x, *axes)
    return net.op("MUL", net.reduce("SUM", x, *axes), net.floats(1 / math.prod(x.shape[axis] for axis in axes)))


def _squared(net: Net, x: Tensor) -> Tensor:
    return net.op("SQUARE", x) if net.maybe(0.4) else net.op("MUL", x, x)


def _normalized(net: Net, x: Tensor, *axes: int, is_centered: bool = True) -> Tensor:
    if math.prod(x.shape[axis] for axis in axes) < 4:
        raise UnfitError("so few elements magnify every rounding")
    mean = _mean(net, x, *axes) if is_centered else None
    centered = net.op("SUB", x, mean) if mean else x
    squares = net.op("SQUARED_DIFFERENCE", x, mean) if mean and net.maybe() else _squared(net, centered)
    variance = net.op("ADD", _mean(net, squares, *axes), net.floats(0.05))
    if net.maybe(0.2):
        return net.op("DIV", centered, net.op("SQRT", variance))
    return net.op("MUL", centered, net.op("RSQRT", variance))


@layer([2, 3, 3, 3, 4, 4], weight=3)
def layer_norm(net: Net, x: Tensor) -> Tensor:
    normalized = _normalized(net, x, net.pick(-1, x.rank - 1), is_centered=net.maybe(0.7))
    return net.op("ADD", net.op("MUL", normalized, net.weights(x.shape[-1:])), net.weights(x.shape[-1:]))


@layer([4])
def group_norm(net: Net, x: Tensor) -> Tensor:
    if net.maybe(0.4):
        return _normalized(net, x, 1, 2)
    grouped = net.reshape(x, *x.shape[:3], divisor_of(net, x.shape[3]), -1)
    return net.reshape(_normalized(net, grouped, 1, 2, 4), *x.shape)


@layer([3], weight=2)
def attention(net: Net, x: Tensor) -> Tensor:
    (batch, length, _), heads, depth = x.shape, net.pick(1, 2, 4), net.pick(4, 8)
    query, key, value = (
        net.transpose(net.reshape(dense(net, x, heads * depth), batch, length, heads, depth), 0, 2, 1, 3) for _ in "qkv"
    )
    if net.maybe(0.3):
        query, key, value = (net.reshape(part, batch * heads, length, depth) for part in (query, key, value))
    if net.maybe():
        scores = net.op("BATCH_MATMUL", query, key, adjY=True)
    else:
        scores = net.op("BATCH_MATMUL", query, net.transpose(key, *range(key.rank - 2), key.rank - 1, key.rank - 2))
    scores = net.op("MUL", scores, net.floats(depth**-0.5))
    if net.maybe():
        scores = net.op("ADD", scores, net.weights([*net.pick((), (1,), scores.shape[-3:-2]), length, length]))
    mixed = net.op("BATCH_MATMUL", net.op("SOFTMAX", scores, beta=1.0), value)
    mixed = net.reshape(mixed, batch, heads, length, depth) if mixed.rank == 3 else mixed
    return net.reshape(net.transpose(mixed, 0, 2, 1, 3), batch, length, -1)


@layer([4])
def rotary_embedding(net: Net, x: Tensor) -> Tensor:
    half = x.shape[3] // 2
    turned = net.concat([net.op("NEG", net.slice(x, 3, half, x.shape[3] - half)), net.slice(x, 3, 0, half)], 3)
    cosines, sines = (net.weights([1, 1, *x.shape[2:]]) for _ in range(2))
    return net.op("ADD", net.op("MUL", x, cosines), net.op("MUL", turned, sines))


@layer([4], weight=0.7)
def repeated_heads(net: Net, x: Tensor) -> Tensor:
    single = net.reshape(x, *x.shape[:2], 1, *x.shape[2:])
    both = net.concat([single, single], 2) if net.maybe() else net.op("TILE", single, net.ints([1, 1, 2, 1, 1]))
    return net.reshape(both, x.shape[0], -1, *x.shape[2:])


@layer(weight=2)
def gated(net: Net, x: Tensor) -> Tensor:
    match net.pick("swish", "hard swish", "mish", "gelu"):
        case "swish":
            gate = net.op("LOGISTIC", x)
        case "hard swish":
            gate = net.op("MUL", net.op("ADD", x, net.floats(3), fusedActivationFunction=3), net.floats(1 / 6))
        case "mish":
            gate = net.op("TANH", net.op("LOG", net.op("ADD", net.op("EXP", x), net.floats(1))))
        case _:
            cubed = net.op("POW", x, net.floats(3)) if net.maybe() else net.op("MUL", net.op("MUL", x, x), x)
            inner = net.op("ADD", x, net.op("MUL", cubed, net.floats(0.044715)))
            gate = net.op("ADD", net.op("TANH", net.op("MUL", inner, net.floats(0.798))), net.floats(1))
    return net.op("MUL", *net.pick([x, gate], [gate, x]))


@layer([4])
def squeeze_and_excite(net: Net, x: Tensor) -> Tensor:
    if net.maybe():
        gate = plain_conv(net, net.reduce("MEAN", x, 1, 2), x.shape[3])
    else:
        gate = net.reshape(dense(net, net.reduce("MEAN", x, 1, 2, keep=False), x.shape[3]), x.shape[0], 1, 1, -1)
    return net.op("MUL", x, net.op("LOGISTIC", gate))


@layer([4])
def residual(net: Net, x: Tensor) -> Tensor:
    branch = plain_conv(net, x, x.shape[3], net.pick(1, 3))
    if net.maybe(0.3):  # The shortcut gains channels.
        x, branch = net.op("PAD", x, net.ints([[0, 0]] * 3 + [[0, 4]])), plain_conv(net, branch, x.shape[3] + 4)
    return net.op("ADD", *net.pick([x, branch], [branch, x]), fusedActivationFunction=net.activation())


@layer([4], weight=4)
def padded_window(net: Net, x: Tensor) -> Tensor:
    """PyTorch pads on both sides, which SAME cannot always say."""
    kernel, stride, padding = net.pick(2, 3, 3, 5, 7), net.pick(1, 2, 2, 4), net.pick(VALID, VALID, VALID, SAME)
    sides = net.pick([kernel // 2] * 2, [kernel // 2] * 2, [0, 1])
    widths = net.ints([[0, 0], sides, sides, [0, 0]])
    window: dict[str, Any] = {"strideH": stride, "strideW": stride}
    x = net.op("SUB", x, net.floats(0.7)) if net.maybe(0.3) else x
    x = net.op("PAD", x, widths) if net.maybe(0.75) else net.op("PADV2", x, widths, net.floats(net.pick(-2, 0)))
    match net.pick("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"):
        case "CONV_2D":
            return plain_conv(net, x, 8, kernel, stride, padding)
        case "DEPTHWISE_CONV_2D" as op:
            weights, bias = filters(net, (1, kernel, kernel, x.shape[3]), kernel**2), net.weights(x.shape[3:])
            return net.op(op, x, weights, bias, padding=padding, depthMultiplier=1, **window)
        case op:
            return net.op(op, x, filterHeight=kernel, filterWidth=kernel, padding=padding, **window)


@layer([3])
def conv_1d(net: Net, x: Tensor) -> Tensor:
    image = net.op("EXPAND_DIMS", x, net.ints(-3)) if net.maybe() else net.reshape(x, x.shape[0], 1, *x.shape[1:])
    kernel, stride, padding = net.pick(3, 5, 10), net.pick(1, 2, 4, 5), net.pick(SAME, VALID)
    weights = filters(net, (8, 1, kernel, x.shape[2]), kernel * x.shape[2])
    result = net.op("CONV_2D", image, weights, net.weights([8]), strideH=1, strideW=stride, padding=padding)
    return net.reshape(result, x.shape[0], -1, 8)


@layer([4], weight=0.5)
def dilated_by_batches(net: Net, x: Tensor) -> Tensor:
    block, odd = net.ints([2, 2]), [size % 2 for size in x.shape[1:3]]
    batches = net.op("SPACE_TO_BATCH_ND", x, block, net.ints([[2, 2 + extra] for extra in odd]))
    result = plain_conv(net, batches, 4, kernel=3, padding=VALID)
    return net.op("BATCH_TO_SPACE_ND", result, block, net.ints([[0, extra] for extra in odd]))


@layer([4], weight=1.5)
def shuffle(net: Net, x: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    match net.pick("channels", "pixels", "windows"):
        case "channels":
            turned = net.transpose(net.reshape(x, batch, height, width, divisor_of(net, channels), -1), 0, 1, 2, 4, 3)
            return net.reshape(turned, *x.shape)
        case "pixels":
            turned = net.transpose(net.reshape(x, batch, height, width, 2, 2, -1), 0, 1, 3, 2, 4, 5)
            return net.reshape(turned, batch, 2 * height, 2 * width, -1)
    turned = net.transpose(net.reshape(x, batch, height // 2, 2, width // 2, 2, channels), 0, 1, 3, 2, 4, 5)
    return net.reshape(turned, -1, 4, channels)


@layer([4])
def channels_first(net: Net, x: Tensor) -> Tensor:
    turned = net.transpose(plain_conv(net, net.transpose(x, 0, 2, 3, 1), 4, kernel=3), 0, 3, 1, 2)
    return net.op("MUL", turned, net.weights(net.pick([1, 4, 1, 1], [4, 1, 1])))


@layer([3, 4], weight=1.5)
def shape_arithmetic(net: Net, x: Tensor) -> Tensor:
    """How Keras reshapes a tensor whose batch is dynamic."""
    shape = net.op("SHAPE", x, dtype=np.int32, outType=2)
    batch = net.move("STRIDED_SLICE", shape, *map(net.ints, ([0], [1], [1])), shrinkAxisMask=1)
    sizes = [batch, *map(net.ints, net.pick([-1], [math.prod(x.shape[1:-1]), x.shape[-1]]))]
    return net.op("RESHAPE", x, net.move("PACK", *sizes, valuesCount=len(sizes)))
