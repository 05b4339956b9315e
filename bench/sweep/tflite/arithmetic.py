"""Elementwise operators and reductions."""

import numpy as np

from bench.sweep.tflite.net import ANY_RANK, Net, layer
from bench.sweep.tflite.program import Tensor

_FUSE_ACTIVATIONS = ("ADD", "SUB", "MUL", "DIV")


def _broadcast_shape(net: Net, x: Tensor) -> tuple[int, ...]:
    some_ones = tuple(net.pick(1, dim) for dim in x.shape)
    per_channel = (*[1] * (x.rank - 1), *x.shape[-1:])
    if net.maybe(0.12):
        wider = tuple(net.pick(2, 3, 1) if dim == 1 else net.pick(1, dim) for dim in x.shape)
        return net.pick(wider, wider, (1, *x.shape), (1, *some_ones))
    lower = x.shape[net.chance.randint(0, x.rank) :]
    return net.pick(x.shape, x.shape, x.shape, (), (1,), x.shape[-1:], per_channel, some_ones, some_ones, lower)


def _operands(net: Net, x: Tensor) -> list[Tensor]:
    shape = _broadcast_shape(net, x)
    other = x if net.maybe(0.06) else net.weights(shape, 0.3, 1.5) if net.maybe() else net.input(shape)
    return [other, x] if net.maybe(0.3) else [x, other]


def _positive(net: Net, x: Tensor) -> Tensor:
    """Near zero, a quotient or a logarithm magnifies roundings, which would pass for miscomputing."""
    return x if x.data.min() > 0.2 else net.op("ADD", x, net.floats(round(0.5 - float(x.data.min()), 1)))


@layer((0, *ANY_RANK, *ANY_RANK, 6), weight=12)
def binary(net: Net, x: Tensor) -> Tensor:
    op = net.pick("ADD", "ADD", "SUB", "SUB", "MUL", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
    a, b = _operands(net, x)
    if op == "DIV":
        divisor = _positive(net, b)
        a, b = divisor if a is b else a, divisor
    activation = net.activation() if op in _FUSE_ACTIVATIONS else 0
    return net.op(op, a, b, fusedActivationFunction=activation) if activation else net.op(op, a, b)


@layer()
def power(net: Net, x: Tensor) -> Tensor:
    if net.maybe(0.3):
        return net.op("POW", *(_positive(net, operand) for operand in _operands(net, x)))
    exponent = net.pick(2, 2, 3, 0.5, -0.5)
    return net.op("POW", x if exponent > 1 else _positive(net, x), net.floats(exponent))


@layer(weight=8)
def activation(net: Net, x: Tensor) -> Tensor:
    op = net.pick(
        *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "LEAKY_RELU", "ELU", "GELU", "HARD_SWISH", "LOGISTIC"),
        *("TANH", "ABS", "NEG", "EXP", "SQUARE", "SIN", "COS", "LOG", "SQRT", "RSQRT"),
    )
    if op == "LEAKY_RELU":
        return net.op(op, x, alpha=net.pick(0.01, 0.2, 0.2, 1.5, -0.5))
    if op == "GELU":
        return net.op(op, x, approximate=net.maybe())
    return net.op(op, _positive(net, x) if op in ("LOG", "SQRT", "RSQRT") else x)


@layer(weight=0.7)
def rounding(net: Net, x: Tensor) -> Tensor:
    """On values far from any step, since one rounding would move the result by a whole step."""
    x = net.op("ADD", net.op("LOGISTIC", x), net.floats(1.6))
    op = net.pick("FLOOR", "CEIL", "SIGN", "FLOOR_DIV", "FLOOR_MOD", "ZEROS_LIKE", "ROUND", "ATAN2")
    x = net.op("MUL", x, net.floats(0.1 if op == "ROUND" else 0.3))
    return net.op(op, x, *([net.weights(x.shape, 1, 1.5)] if op.startswith(("FLOOR_", "ATAN")) else []))


@layer(weight=1.5)
def prelu(net: Net, x: Tensor) -> Tensor:
    channels = x.shape[-1:]
    shape = net.pick(channels, (*[1] * (x.rank - 2), *channels), (*[1] * (x.rank - 1), *channels), x.shape[1:], (1,))
    return net.op(
        "PRELU", net.op("SUB", x, net.floats(0.5)), net.input(shape) if net.maybe(0.1) else net.weights(shape)
    )


@layer(weight=0.5)
def sum_of_many(net: Net, x: Tensor) -> Tensor:
    return net.op("ADD_N", x, *(net.input(x.shape) for _ in range(net.pick(1, 2, 3))))


@layer(weight=3)
def normalization(net: Net, x: Tensor) -> Tensor:
    op = net.pick("SOFTMAX", "SOFTMAX", "SOFTMAX", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
    if net.maybe(0.05):
        return net.op("LOCAL_RESPONSE_NORMALIZATION", x, radius=2, bias=1.0, alpha=0.1, beta=0.75)
    return net.op(op, x, beta=net.pick(1.0, 1.0, 1.0, 1.0, 0.5)) if op == "SOFTMAX" else net.op(op, x)


@layer(weight=8)
def reduction(net: Net, x: Tensor) -> Tensor:
    op = net.pick(*["MEAN"] * 6, "SUM", "SUM", "SUM", "REDUCE_MAX", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    some = sorted(net.chance.sample(range(x.rank), net.chance.randint(1, x.rank)))
    axes = net.pick([net.axis(x)], [net.axis(x)], [x.rank - 1], [1, 2] if x.rank == 4 else [-1], some)
    given = net.ints(axes[0] if len(axes) == 1 and net.maybe(0.3) else axes)
    # A long product of small numbers underflows float16.
    x = net.op("ADD", net.op("MUL", x, net.floats(0.01)), net.floats(1)) if op == "REDUCE_PROD" else x
    return net.op(op, x, given, keepDims=net.maybe())


@layer(weight=0.5)
def cumulative_sum(net: Net, x: Tensor) -> Tensor:
    return net.op("CUMSUM", x, net.ints(net.axis(x)), exclusive=net.maybe(0.2), reverse=net.maybe(0.2))


@layer(weight=2)
def index_of_extreme(net: Net, x: Tensor) -> Tensor:
    if net.maybe(0.2):
        count = net.ints(net.chance.randint(1, min(x.shape[-1], 5)))
        return net.op_with_results("TOPK_V2", [x, count], [np.float32, np.int32])[0]
    op, axis, is_long = net.pick(*["ARG_MAX"] * 5, "ARG_MIN"), net.pick(-1, x.rank - 1, net.axis(x)), net.maybe(0.4)
    given = net.ints(net.pick(axis, [axis]))
    return net.op(op, x, given, dtype=np.int64 if is_long else np.int32, outputType=4 if is_long else 2)


def _compared(net: Net, x: Tensor) -> Tensor:
    op = net.pick("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL")
    # Far from x, for the same reason as in `rounding`.
    other = net.weights(_broadcast_shape(net, x))
    other.data = np.asarray(np.where(other.data > 0, x.data.max() + 1, x.data.min() - 1), np.float32)
    if net.maybe(0.3):
        other = net.op("ADD", net.input(other.shape), other)
    return net.op(op, *net.pick([x, other], [x, other], [other, x]), dtype=bool)


@layer(weight=2)
def comparison(net: Net, x: Tensor) -> Tensor:
    mask = _compared(net, x)
    match net.pick("", "", "LOGICAL_NOT", "LOGICAL_AND", "LOGICAL_OR", "REDUCE_ANY", "REDUCE_ALL", "CAST", "CAST"):
        case "LOGICAL_NOT" as op:
            return net.move(op, mask)
        case "LOGICAL_AND" | "LOGICAL_OR" as op:
            return net.move(op, mask, net.mask(_broadcast_shape(net, mask), is_constant=net.maybe(0.3)))
        case "REDUCE_ANY" | "REDUCE_ALL" as op:
            return net.reduce(op, mask, net.axis(mask), keep=net.maybe())
        case "CAST":
            return net.op("CAST", mask)
    return mask


@layer(weight=2)
def select(net: Net, x: Tensor) -> Tensor:
    if net.maybe(0.3):
        return net.op("SELECT", net.mask(x.shape, is_constant=net.maybe(0.3)), x, net.input(x.shape))
    mask = _compared(net, x) if net.maybe(0.4) else net.mask(_broadcast_shape(net, x), is_constant=net.maybe())
    return net.op("SELECT_V2", mask, *_operands(net, x))


@layer(weight=2)
def integers(net: Net, x: Tensor) -> Tensor:
    """Arithmetic on positions or token numbers, which have no scale."""
    dtype = net.pick(np.int32, np.int32, np.int32, np.int64)
    numbers = net.indices(x.shape, 5, is_constant=False, dtype=dtype)
    step = net.ints(np.full(_broadcast_shape(net, x), 3), dtype)
    match net.pick("ADD", "SUB", "MUL", "MAXIMUM", "FLOOR_DIV", "FLOOR_MOD", "LESS", "EQUAL", "SUM", "move", "CAST"):
        case "LESS" | "EQUAL" as op:
            return net.op(op, numbers, step, dtype=bool)
        case "SUM":
            return net.reduce(net.pick("SUM", "REDUCE_MAX"), numbers, net.axis(x))
        case "move":
            turned = net.transpose(numbers, *net.chance.sample(range(x.rank), x.rank)) if net.maybe() else numbers
            return net.reshape(turned, 1, -1) if net.maybe() else net.concat([turned, turned], -1)
        case "CAST":
            return net.op("CAST", numbers, dtype=net.pick("float32", "float32", "int32", "int64", "bool"))
        case op:
            return net.move(op, numbers, step)
