"""Layers of several nodes, as exporters write them."""

import math

import numpy as np
from onnx import numpy_helper

from bench.sweep.onnx.kinds import kind
from bench.sweep.onnx.layers import convolve, linear
from bench.sweep.onnx.movement import END
from bench.sweep.onnx.net import Net, Value, require


def _either_way(net: Net, op: str, a: Value, b: Value | float) -> Value:
    return net.op(op, a, b) if net.maybe() else net.op(op, b, a)


def _layer(net: Net, x: Value) -> Value:
    return convolve(net, x, net.pick(8, 16), net.pick(1, 3)) if x.rank == 4 else linear(net, x, net.pick(16, 32))


@kind(ranks=(2, 3, 3, 4, 4), weight=3)
def gelu(net: Net, x: Value) -> Value:
    x = _layer(net, x) if net.maybe() else x
    if net.maybe(0.25):
        cube = net.op("Pow", x, 3) if net.maybe() else net.op("Mul", x, net.op("Mul", x, x))
        curve = net.op("Tanh", net.op("Mul", net.op("Add", x, net.op("Mul", cube, 0.044715)), math.sqrt(2 / math.pi)))
    else:
        curve = net.op("Erf", net.op("Div", x, math.sqrt(2)) if net.maybe(0.75) else net.op("Mul", x, math.sqrt(0.5)))
    gate, halved = net.op("Add", curve, 1), net.pick("result", "result", "input", "gate")
    if halved == "result":
        x = net.op("Mul", net.op("Mul", x, gate), 0.5)
    elif halved == "input":
        x = net.op("Mul", _either_way(net, "Mul", x, 0.5), gate)
    else:
        x = net.op("Mul", x, _either_way(net, "Mul", gate, 0.5))
    return _layer(net, x) if net.maybe() else x


@kind(ranks=(2, 3, 4, 4), weight=1.5)
def gated(net: Net, x: Value) -> Value:
    x, form = _layer(net, x), net.pick("silu", "quick-gelu", "hard-swish", "clipped", "mish", "glu")
    if form == "glu":
        axis = 1 if x.rank == 4 else -1
        x, gate = net.split(x, axis, [x.shape[axis] // 2] * 2)
        return net.op("Mul", x, net.op("Sigmoid", gate))
    if form == "clipped":
        return net.op("Div", net.op("Mul", x, net.op("Clip", net.op("Add", x, 3), 0, 6)), 6)
    if form == "mish":
        return net.op("Mul", x, net.op("Tanh", net.op("Softplus", x)))
    if form == "hard-swish":
        return net.op("Mul", x, net.op("HardSigmoid", x, alpha=1 / 6))
    return net.op("Mul", x, net.op("Sigmoid", x if form == "silu" else net.op("Mul", x, 1.702)))


def _divided_by_root(net: Net, x: Value, variance: Value) -> Value:
    root = net.op("Sqrt", net.op("Add", variance, 1e-5))
    form = net.pick("Div", "Div", "Reciprocal", "one over")
    if form == "Div":
        return net.op("Div", x, root)
    return net.op("Mul", x, net.op("Reciprocal", root) if form == "Reciprocal" else net.op("Div", 1, root))


def _square(net: Net, x: Value) -> Value:
    return net.op("Pow", x, 2) if net.maybe(0.75) else net.op("Mul", x, x)


@kind(ranks=(2, 3, 3, 3, 4), weight=2)
def spelt_layer_norm(net: Net, x: Value) -> Value:
    axis = net.pick(1, -1) if x.rank == 4 else -1
    centred = net.op("Sub", x, net.reduce("ReduceMean", x, axis))
    x = _divided_by_root(net, centred, net.reduce("ReduceMean", _square(net, centred), axis))
    shape = [x.shape[1], 1, 1] if axis == 1 else [x.shape[-1]]
    return net.op("Add", net.op("Mul", x, net.weight(shape, x)), net.weight(shape, x)) if net.maybe(0.85) else x


@kind(ranks=(2, 3, 3, 3, 4), weight=2)
def rms_norm(net: Net, x: Value) -> Value:
    x = _divided_by_root(net, x, net.reduce("ReduceMean", _square(net, x), -1))
    return _either_way(net, "Mul", x, net.weight(x.shape[-1:], x)) if net.maybe(0.85) else x


@kind(ranks=(3, 4, 4))
def group_norm(net: Net, x: Value) -> Value:
    groups = net.pick(1, 2, 4)
    require(x.shape[1] % groups == 0)
    grouped = net.reshape(x, x.shape[0], groups, -1)
    normal = net.op("InstanceNormalization", grouped, *(net.constant([fill] * groups, x.dtype) for fill in (1, 0)))
    shape = [x.shape[1], *[1] * (x.rank - 2)]
    return net.op("Add", net.op("Mul", net.reshape(normal, *x.shape), net.weight(shape, x)), net.weight(shape, x))


@kind(ranks=(2, 3, 4))
def unit_length(net: Net, x: Value) -> Value:
    length = net.op("Clip", net.reduce("ReduceL2", x, net.pick(1, -1)), 1e-12)
    return net.op("Div", x, net.op("Expand", length, net.ints(x.shape)) if net.maybe() else length)


@kind(ranks=(4,), weight=0.7)
def response_norm(net: Net, x: Value) -> Value:
    """ConvNeXt V2's."""
    spatial, channels = net.pick(((1, 2), -1), ((2, 3), 1))
    length = net.reduce("ReduceL2", x, *spatial)
    share = net.op("Div", length, net.op("Add", net.reduce("ReduceMean", length, channels), 1e-6))
    return net.op("Add", x, net.op("Mul", net.op("Mul", x, share), net.weight([1, *length.shape[1:]], x)))


def _heads(net: Net, x: Value, heads: int) -> list[Value]:
    batch, tokens, width = x.shape
    if net.maybe(0.6):
        return [net.transpose(net.reshape(linear(net, x, width), batch, tokens, heads, -1), 0, 2, 1, 3) for _ in "qkv"]
    stacked = net.transpose(net.reshape(linear(net, x, 3 * width), batch, tokens, 3, heads, -1), 2, 0, 3, 1, 4)
    if net.maybe():
        return [net.op("Gather", stacked, net.ints(index), axis=0) for index in range(3)]
    return [net.listing("Squeeze", part, 13, {"axes": [0]}) for part in net.split(stacked, 0, [1, 1, 1])]


@kind(ranks=(3,), weight=3)
def attention(net: Net, x: Value) -> Value:
    batch, tokens, width = x.shape
    require(tokens > 1)
    query, key, value = _heads(net, x, net.pick(2, 4))
    causal = np.tril(np.ones([tokens, tokens], bool))
    if net.opset >= 23 and net.maybe(0.8):
        shape = [batch, 1, tokens, tokens]
        mask = net.pick(
            lambda: None,
            lambda: net.input(shape, bool),
            lambda: net.operand(shape, x),
            lambda: net.constant(causal, bool),
        )()
        mixed = net.op("Attention", query, key, value, mask, is_causal=int(mask is None and net.maybe()))
    else:
        scores = net.op(net.pick("Mul", "Div"), net.op("MatMul", query, net.transpose(key, 0, 1, 3, 2)), 0.35)
        masking = net.pick("none", "none", "bias", "padding", "causal")
        if masking == "bias":
            scores = net.op("Add", scores, net.weight([1, *scores.shape[1:]], x))
        elif masking == "padding":
            present = net.cast(net.unsqueeze(net.input([batch, tokens], np.int64), 1, 2), x.dtype)
            scores = net.op("Add", scores, net.op("Mul", net.op("Sub", 1, present), -1e4))
        elif masking == "causal":
            scores = net.op("Where", net.constant(causal, bool), scores, -1e4)
        shares = net.op("Softmax", scores, axis=-1)
        if net.maybe(0.15):
            shares = net.op("Where", net.op("IsNaN", shares), 0, shares)
        mixed = net.op("MatMul", shares, value)
    return linear(net, net.reshape(net.transpose(mixed, 0, 2, 1, 3), batch, tokens, width), width)


@kind(ranks=(4,))
def rotary(net: Net, x: Value) -> Value:
    half = x.shape[-1] // 2
    require(x.shape[-1] % 2 == 0)
    if net.opset >= 23:
        return net.op("RotaryEmbedding", x, *(net.weight([x.shape[0], x.shape[2], half], x) for _ in range(2)))
    turned = net.op("Concat", net.op("Neg", net.slice(x, -1, half, END)), net.slice(x, -1, 0, half), axis=-1)
    return net.op("Add", *(net.op("Mul", part, net.weight([1, 1, *x.shape[2:]], x)) for part in (x, turned)))


@kind(ranks=(4,), weight=0.7)
def repeated_heads(net: Net, x: Value) -> Value:
    batch, heads, *rest = x.shape
    return net.reshape(net.op("Expand", net.unsqueeze(x, 2), net.ints([batch, heads, 2, *rest])), batch, -1, *rest)


@kind(ranks=(4,), weight=2)
def conv_block(net: Net, x: Value) -> Value:
    depth = x.shape[1]
    inner = net.op("Relu", convolve(net, x, depth, 3, group=net.pick(1, depth)))
    form = net.pick("residual", "excite", "padded pool", "classifier")
    if form == "excite":
        pooled = net.op("GlobalAveragePool", inner) if net.maybe() else net.reduce("ReduceMean", inner, 2, 3)
        return net.op("Mul", inner, net.op(net.pick("Sigmoid", "HardSigmoid"), convolve(net, pooled, depth)))
    if form == "padded pool":
        padded = net.op("Pad", inner, net.ints([0, 0, 1, 1] * 2))
        return net.op(net.pick("AveragePool", "MaxPool"), padded, kernel_shape=[3, 3], strides=[2, 2])
    if form == "classifier":
        features = net.op("Flatten", net.op("GlobalAveragePool", inner))
        return net.op("Gemm", features, net.weight([10, depth], x), net.weight([10], x), transB=1)
    return net.op("Add", x, inner)


@kind(ranks=(4,), weight=2.5)
def rearranged(net: Net, x: Value) -> Value:
    x = convolve(net, x, 16) if net.maybe() else x
    batch, depth, height, width = x.shape
    form = net.pick("shuffle", "pixels", "windows", "tokens", "focus", "roll")
    if form == "shuffle":
        require(depth % 2 == 0)
        return net.reshape(net.transpose(net.reshape(x, batch, 2, -1, height, width), 0, 2, 1, 3, 4), *x.shape)
    if form == "pixels":
        require(depth % 4 == 0)
        spread = net.transpose(net.reshape(x, batch, -1, 2, 2, height, width), 0, 1, 4, 2, 5, 3)
        return net.reshape(spread, batch, -1, 2 * height, 2 * width)
    if form == "tokens":
        return linear(net, net.transpose(net.reshape(x, batch, depth, -1), 0, 2, 1), 16)
    require(height % 2 == width % 2 == 0)
    if form == "windows":
        tiles = net.reshape(net.transpose(x, 0, 2, 3, 1), batch, height // 2, 2, width // 2, 2, depth)
        return net.reshape(net.transpose(tiles, 0, 1, 3, 2, 4, 5), -1, 4, depth)
    if form == "roll":
        return net.op("Concat", net.slice(x, 2, 2, END), net.slice(x, 2, 0, 2), axis=2)
    corners = [net.slice(net.slice(x, 2, row, END, 2), 3, column, END, 2) for column in (0, 1) for row in (0, 1)]
    return net.op("Concat", *corners, axis=1)


@kind(ranks=(2, 3, 4), weight=1.5)
def shape_arithmetic(net: Net, x: Value) -> Value:
    x, form = net.op("Relu", x), net.pick("view", "zeros", "positions")
    shape = net.op("Shape", x)
    if form == "view":
        target = net.op("Concat", net.unsqueeze(net.op("Gather", shape, net.ints(0)), 0), net.ints([-1]), axis=0)
        return net.op("Reshape", x, target, shape=[x.shape[0], x.size // x.shape[0]])
    if form == "zeros":
        fill = numpy_helper.from_array(np.zeros(1, np.float32)) if net.maybe(0.75) else None
        zeros = net.op("ConstantOfShape", shape, shape=x.shape, value=fill)
        return net.op("Concat", x, net.cast(zeros, x.dtype), axis=1)
    positions = net.op("Range", 0, net.op("Gather", shape, net.ints(-1)), 1, shape=x.shape[-1:])
    return net.op("Add", x, net.op("Sin", net.cast(positions, x.dtype)))


@kind(ranks=(3,), types=("float32",))
def token_pooling(net: Net, x: Value) -> Value:
    if net.maybe():
        return net.op("Tanh", linear(net, net.op("Gather", x, net.ints(0), axis=1), 8))
    present = net.cast(net.unsqueeze(net.input(x.shape[:2], np.int64), -1), x.dtype)
    count = net.op("Clip", net.reduce("ReduceSum", present, 1, keepdims=0), 1e-9)
    return net.op("Div", net.reduce("ReduceSum", net.op("Mul", x, present), 1, keepdims=0), count)
