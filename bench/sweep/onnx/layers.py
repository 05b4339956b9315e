"""Convolutions, pools, products and normalizations."""

from typing import Any

import numpy as np

from bench.sweep.onnx.kinds import kind
from bench.sweep.onnx.net import Net, Value, require

_IMAGES = (3, 4, 4, 4, 4, 4, 5)


def convolve(net: Net, x: Value, channels: int, kernel: int = 1, stride: int = 1, group: int = 1) -> Value:
    spatial = x.rank - 2
    weight, bias = net.weight([channels, x.shape[1] // group, *[kernel] * spatial], x), net.weight([channels], x)
    window = {"kernel_shape": [kernel] * spatial, "strides": [stride] * spatial, "pads": [kernel // 2] * 2 * spatial}
    return net.op("Conv", x, weight, bias, group=group, dilations=[1] * spatial, **window)


def linear(net: Net, x: Value, features: int) -> Value:
    return net.op("Add", net.op("MatMul", x, net.weight([x.shape[-1], features], x)), net.weight([features], x))


def _window(net: Net, x: Value, kernels: tuple[int, ...], dilates: bool) -> dict[str, Any]:
    spatial = x.rank - 2
    kernel = [net.pick(*kernels)] * spatial if net.maybe(0.85) else [net.pick(*kernels) for _ in range(spatial)]
    window: dict[str, Any] = {"kernel_shape": kernel, "strides": [net.pick(1, 1, 1, 2, 2, 2, 3, 4, 8)] * spatial}
    dilation = net.pick(2, 3, 6) if dilates else 1
    padding = net.pick("none", "none", "same", "same", "same", "end", "auto")
    if dilates:
        window["dilations"] = [dilation] * spatial
    half = [size // 2 for size in kernel]
    if padding == "auto" and not dilates:
        return window | {"auto_pad": net.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return window | {"pads": {"same": half * 2, "end": [0] * spatial + half}.get(padding, [0] * 2 * spatial)}


def _fits(x: Value, window: dict[str, Any]) -> bool:
    spatial = x.rank - 2
    pads, dilations = window.get("pads", [0] * 2 * spatial), window.get("dilations", [1] * spatial)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window["kernel_shape"], dilations, strict=True)]
    return all(span <= x.shape[2 + axis] + sum(pads[axis::spatial]) for axis, span in enumerate(spans))


@kind(ranks=_IMAGES, weight=5)
def conv(net: Net, x: Value) -> Value:
    window, depth = _window(net, x, (1, 1, 2, 3, 3, 3, 5, 7, 11, 16), net.maybe(0.15)), x.shape[1]
    group = net.pick(1, 1, 1, depth, depth, 2, 4)
    require(depth % group == 0 and _fits(x, window))
    channels = group * (net.pick(1, 1, 1, 2) if group == depth > 1 else net.pick(1, 4, 8, 16))
    weight = net.operand([channels, depth // group, *window["kernel_shape"]], x, 0.93)
    return net.op(
        "Conv", x, weight, net.operand([channels], x, 0.95) if net.maybe(0.7) else None, group=group, **window
    )


@kind(ranks=_IMAGES, weight=2)
def conv_transpose(net: Net, x: Value) -> Value:
    window, depth = _window(net, x, (1, 2, 2, 3, 4, 4, 8), net.maybe(0.1)), x.shape[1]
    group = net.pick(1, 1, 1, 1, depth, 2)
    require(depth % group == 0 and "auto_pad" not in window)
    each = 1 if group == depth > 1 else net.pick(1, 4, 8)
    if window["strides"][0] > 1 and net.maybe(0.3):
        window["output_padding"] = [1] * (x.rank - 2)
    weight = net.operand([depth, each, *window["kernel_shape"]], x, 0.95)
    return net.op(
        "ConvTranspose", x, weight, net.weight([each * group], x) if net.maybe() else None, group=group, **window
    )


@kind(ranks=_IMAGES, weight=4)
def pool(net: Net, x: Value) -> Value:
    op = net.pick(*["MaxPool", "AveragePool"] * 5, "LpPool")
    window = _window(net, x, (1, 2, 2, 2, 3, 3, 3, 5, 7, 9, 13), net.maybe(0.07))
    require(_fits(x, window))
    if "pads" in window and net.maybe(0.25):
        window["ceil_mode"] = 1
    if op == "MaxPool" and net.maybe(0.07):
        pooled, indices = net.node(op, [x], 2, **window)
        net.also_outputs.append(indices)
        return pooled
    return net.op(op, x, count_include_pad=net.pick(0, 1) if op == "AveragePool" else None, **window)


@kind(ranks=_IMAGES)
def global_pool(net: Net, x: Value) -> Value:
    return net.op(net.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x)


@kind(ranks=(1, 2, 2, 3, 3, 3, 4, 4, 4, 5), types=("float32",) * 12 + ("float16", "int32"), weight=3)
def matmul(net: Net, x: Value) -> Value:
    columns = net.pick(1, 8, 10, 32)
    matrix = [x.shape[-1], columns]
    shape = net.pick(matrix, matrix, [*x.shape[:-2], *matrix], [*x.shape[:-2], *matrix], [1, *matrix], matrix[:1])
    if x.rank > 1 and net.maybe(0.1):
        return net.op("MatMul", net.weight([columns, x.shape[-2]], x), x)
    return net.op("MatMul", x, net.operand(shape, x))


@kind(ranks=(2,), weight=1.5)
def gemm(net: Net, x: Value) -> Value:
    flip_a, flip_b, columns = net.maybe(0.15), net.maybe(), net.pick(1, 8, 10)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    weight = net.operand([columns, depth] if flip_b else [depth, columns], x, 0.8)
    bias = net.operand(net.pick([columns], [columns], [columns], [1, columns], [rows, columns], []), x, 0.9)
    factors = {"alpha": net.pick(*[1.0] * 6, 0.5), "beta": net.pick(*[1.0] * 6, 0.5)}
    return net.op(
        "Gemm", x, weight, bias if net.maybe(0.8) else None, transA=int(flip_a), transB=int(flip_b), **factors
    )


@kind(ranks=(2, 3, 4, 4))
def einsum(net: Net, x: Value) -> Value:
    equations = {
        2: ("ij,jk->ik", "ij,kj->ik", "ij->ji", "ij,ij->i"),
        3: ("bij,bjk->bik", "bid,bjd->bij", "bij,jk->bik", "bqc,bchw->bqhw"),
        4: (
            "bhid,bhjd->bhij",
            "bhij,bhjd->bhid",
            "bqhd,bkhd->bhqk",
            "bhwc,hkc->bhwk",
            "bhwc,wkc->bhwk",
            "bchw,bkc->bkhw",
        ),
    }
    equation = net.pick(*equations[x.rank])
    first, *others = equation.split("->")[0].split(",")
    sizes = dict(zip(first, x.shape, strict=True))
    operands = [net.operand([sizes.setdefault(letter, net.pick(4, 8)) for letter in term], x, 0.2) for term in others]
    return net.op(
        "Einsum", x, *operands, equation=equation, shape=[sizes[letter] for letter in equation.split("->")[1]]
    )


@kind(ranks=(2, 3, 4, 4, 5))
def batch_norm(net: Net, x: Value) -> Value:
    constant = net.pick(1, 1, 1, 1, 1, 0)
    return net.op("BatchNormalization", x, *(net.operand([x.shape[1]], x, constant) for _ in range(4)))


@kind(ranks=_IMAGES)
def instance_norm(net: Net, x: Value) -> Value:
    constant = net.pick(1, 1, 1, 1, 1, 0)
    return net.op("InstanceNormalization", x, *(net.operand([x.shape[1]], x, constant) for _ in range(2)))


@kind(ranks=(2, 3, 3, 3, 4, 4, 5), weight=2)
def layer_norm(net: Net, x: Value) -> Value:
    axis = net.pick(-1, -1, -1, -1, -2, 1)
    scale = net.operand(x.shape[axis:], x, 0.9)
    if net.opset >= 23 and net.maybe():
        return net.op("RMSNormalization", x, scale, axis=axis)
    bias = net.weight(scale.shape, x) if net.maybe(0.8) else None
    return net.op("LayerNormalization", x, scale, bias, axis=axis, epsilon=1e-5 if net.maybe(0.85) else None)


@kind(ranks=(3, 4, 4))
def rare_norm(net: Net, x: Value) -> Value:
    op = net.pick("LRN", "LpNormalization", "MeanVarianceNormalization", "GroupNormalization")
    if op == "GroupNormalization":
        require(net.opset >= 21 and x.shape[1] % 2 == 0)
        return net.op(op, x, *(net.weight([x.shape[1]], x) for _ in range(2)), num_groups=2, shape=x.shape)
    if op == "LpNormalization":
        return net.op(op, x, p=net.pick(1, 2, 2), axis=net.pick(1, -1))
    require(x.rank == 4)
    return net.op(op, x, size=net.pick(3, 5) if op == "LRN" else None, shape=x.shape)


@kind(weight=3)
def softmax(net: Net, x: Value) -> Value:
    return net.op(
        net.pick(*["Softmax"] * 7, "LogSoftmax", "LogSoftmax", "Hardmax"), x, axis=net.pick(-1, net.axis_of(x))
    )


@kind(ranks=(3,), types=("float32",), weight=1.5)
def recurrent(net: Net, x: Value) -> Value:
    op, direction = (
        net.pick("LSTM", "LSTM", "LSTM", "GRU", "GRU", "RNN"),
        net.pick("forward", "forward", "bidirectional", "reverse"),
    )
    require(x.shape[1] <= 16)
    x = net.transpose(x, 1, 0, 2)
    hidden, ways = net.pick(8, 16, 20), 1 + (direction == "bidirectional")
    rows = hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    weights = [net.weight([ways, *shape], x) for shape in ([rows, x.shape[2]], [rows, hidden], [2 * rows])]
    states = [net.operand([ways, x.shape[1], hidden], x) for _ in range(1 + (op == "LSTM"))] if net.maybe() else []
    reset = net.pick(0, 1, 1) if op == "GRU" else None
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": direction, "linear_before_reset": reset}
    steps, *last = net.node(op, [x, *weights, None, *states], 2 + (op == "LSTM"), **attributes)
    net.also_outputs += last if net.maybe() else []
    return steps


@kind(ranks=(4,), types=("float32",), weight=0.7)
def sampling(net: Net, x: Value) -> Value:
    if net.maybe(0.3):
        boxes = net.input([3, 4])
        return net.op("RoiAlign", x, boxes, net.ints([0] * 3), output_height=2, output_width=2, sampling_ratio=2)
    mode = net.pick("linear" if net.opset >= 20 else "bilinear", "nearest")
    grid = net.operand([x.shape[0], 6, 4, 2], x, 0.2)
    return net.op(
        "GridSample", x, grid, mode=mode, padding_mode=net.pick("zeros", "border"), align_corners=net.pick(0, 1)
    )


@kind(ranks=(2, 3, 4), types=("float32",))
def integer_layer(net: Net, x: Value) -> Value:
    """As onnxruntime's dynamic quantization and its operator format write them."""
    shape = [8, x.shape[1], 1, 1] if x.rank == 4 else [x.shape[-1], 8]
    weight, zero = net.constant(net.numbers.integers(-100, 100, shape), np.int8), net.constant(0, np.int8)
    step = net.constant(0.02, x.dtype)
    if net.maybe():
        integers, scale, offset = net.node("DynamicQuantizeLinear", [x], 3)
        product = net.op("ConvInteger" if x.rank == 4 else "MatMulInteger", integers, weight, offset, zero)
        return net.op("Mul", net.cast(product, x.dtype), net.op("Mul", scale, step))
    offset = net.constant(128, np.uint8)
    integers = net.op("QuantizeLinear", x, step, offset)
    product = net.op(
        "QLinearConv" if x.rank == 4 else "QLinearMatMul", integers, step, offset, weight, step, zero, step, offset
    )
    return net.op("DequantizeLinear", product, step, offset)
