"""Patterns that compute: what each arithmetic rule looks for, and near misses."""

from dataclasses import replace
from typing import Any

import numpy as np

from bench.differential.tflite.movement import Pattern, reshape, transpose
from bench.differential.tflite.net import Dims, Net, Tensor
from bench.differential.tflite.runtime import XNNPACK

_WITH_ACTIVATION = ("ADD", "SUB", "MUL", "DIV")
_RESCALING = (*_WITH_ACTIVATION, "SQUARED_DIFFERENCE", "PRELU")
EVERY_BYTE = (256, 1)
"""An input of this shape meets one of the shape [256], which makes all pairs of 8-bit values."""


def _result_like(net: Net, x: Tensor) -> Tensor:
    """Mostly with a scale near the operand's, so that the results are not all saturated."""
    if x.grid is None:
        return x
    scale, zero_point = net.some_grid(x.dtype)
    if net.chance.random() < 0.8:
        scale = x.grid[0] * net.chance.choice([1, 2, 0.5, net.chance.uniform(0.3, 4)])
    return replace(x, grid=(scale, zero_point), is_rounded=True)


def _partner_shape(net: Net, x: Tensor, is_constant: bool) -> Dims:
    chance = net.chance
    if x.shape == EVERY_BYTE and not is_constant:
        return (256,)
    dims = (1,) * (x.rank < 5 and chance.random() < 0.15) + x.shape[chance.choice([0, chance.randint(0, x.rank)]) :]

    def partner(dim: int | str) -> int | str:
        if dim == 1:
            wider: Dims = (1, 1, 2, 3 if is_constant else "M")
            return chance.choice(wider)
        is_free = isinstance(dim, int) or (dim in ("N", "M") and not is_constant)
        if isinstance(dim, str) and chance.random() < 0.1:
            return 2 if is_constant else "M"  # It fits only some sizes.
        return chance.choice([dim, dim, 1]) if is_free else 1

    return tuple(map(partner, dims))


def _partner(net: Net, x: Tensor, has_own_grid: bool) -> Tensor:
    """An operand that broadcasts with x: x itself, a new input, or a constant, perhaps computed or stored narrow."""
    chance, way = net.chance, net.chance.random()
    grid = _result_like(net, x).grid if has_own_grid else x.grid
    if way < 0.1:
        return x
    if (way < 0.45 or (x.shape == EVERY_BYTE and way < 0.8)) and not net.is_body:
        return net.input(_partner_shape(net, x, is_constant=False), x.dtype, grid)
    shape = [int(dim) for dim in _partner_shape(net, x, is_constant=True)]
    # Under XNNPACK, one and the same model with such a constant can give other results from run to run.
    if x.dtype == "float32" and way > 0.85 and net.model.description != XNNPACK:
        narrow = chance.choice(["float16", "int8"])
        stored = net.constant(net.some_data(shape, narrow), narrow, net.some_grid(narrow) if narrow == "int8" else None)
        if stored.grid and shape and chance.random() < 0.5:
            net.quantize_per_channel(stored, chance.randrange(len(shape)))
        return net.op("DEQUANTIZE", [stored], stored.shape, x)
    constant = net.constant(net.some_data(shape, x.dtype), x.dtype, grid)
    if way > 0.75:
        return net.op("RESHAPE", [chance.choice([reshape, transpose])(net, constant), net.constant(shape)], (*shape,))
    return net.op("MAXIMUM", [constant, constant], constant.shape) if way > 0.7 else constant


def _broadcast(a: Dims, b: Dims) -> Dims:
    rank = max(len(a), len(b))
    pairs = zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True)
    return tuple(
        p if q in (1, p) else q if p == 1 or isinstance(q, int) else p if isinstance(p, int) else f"{p}|{q}"
        for p, q in pairs
    )


def _combine(net: Net, op: str, a: Tensor, b: Tensor) -> Tensor:
    options: dict[str, Any] = {}
    if op in _WITH_ACTIVATION and net.chance.random() < 0.9:
        options["fusedActivationFunction"] = net.chance.choice([0, 0, 0, 1, 2, 3])
        options |= {"potScaleInt16": net.chance.random() < 0.3} if op in ("ADD", "SUB") else {}
    like = _result_like(net, a) if op in _RESCALING else a
    return net.op(op, [a, b], _broadcast(a.shape, b.shape), like, **options)


def binary(*ops: str) -> Pattern:
    def plant(net: Net, x: Tensor) -> Tensor:
        op = net.chance.choice(ops)
        other = _partner(net, x, has_own_grid=op in _RESCALING)
        op = "MUL" if op == "PRELU" and _broadcast(x.shape, other.shape) != x.shape else op  # Only a slope stretches.
        return _combine(net, op, *((x, other) if op == "PRELU" or net.chance.random() < 0.7 else (other, x)))

    return plant


def by_one_number(op: str, *numbers: float) -> Pattern:
    def plant(net: Net, x: Tensor) -> Tensor:
        if op == "POW" and x.dtype == "int32":  # Its overflow is not defined.
            x = net.op("FLOOR_MOD", [x, net.constant(1000)], x.shape)
        shape = [int(dim) for dim in _partner_shape(net, x, is_constant=True)]
        data = net.some_data([1], x.dtype)[0] if x.grid else net.chance.choice(numbers)
        grid = net.some_grid(x.dtype) if x.grid else None
        return _combine(net, op, x, net.constant(np.full(shape, data), x.dtype, grid))

    return plant


def unary(*ops: str) -> Pattern:
    return lambda net, x: net.op(net.chance.choice(ops), [x], x.shape, _result_like(net, x))


def select(net: Net, x: Tensor) -> Tensor:
    limit, other = (_partner(net, x, has_own_grid=False) for _ in range(2))
    condition = net.op("LESS", [x, limit], _broadcast(x.shape, limit.shape), Tensor(0, (), "bool"))
    return net.op("SELECT_V2", [condition, x, other], _broadcast(condition.shape, other.shape), x)


def add_n(net: Net, x: Tensor) -> Tensor:
    others = [net.op("MAXIMUM", [x, net.constant(n, x.dtype)], x.shape) for n in range(net.chance.randint(1, 3))]
    return net.op("ADD_N", [x, *others], x.shape)


def mean(net: Net, x: Tensor) -> Tensor:
    if not x.rank or not all(dim in ("N", "M") or (isinstance(dim, int) and dim) for dim in x.shape):
        return x  # The mean of nothing is whatever lay in memory.
    net.root.takes_empty_inputs &= x.is_static and not net.has_false_shapes
    axes, keeps = net.chance.choices(range(x.rank), k=net.chance.randint(1, 3)), net.chance.random() < 0.5
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape) if keeps or axis not in axes)
    spelt = net.constant([net.chance.choice([axis, axis - x.rank]) for axis in axes])
    return net.op("MEAN", [x, spelt], shape, _result_like(net, x), keepDims=keeps)


def requantize(net: Net, x: Tensor) -> Tensor:
    op = net.chance.choice(["DEQUANTIZE", "CAST"]) if x.grid else "CAST"
    real = net.op(op, [x], x.shape, Tensor(0, (), "float32"))
    dtype = net.chance.choice(["int8", "uint8", "int16"]) if not net.is_body else x.dtype
    seen = Tensor(0, (), dtype, x.grid if op == "DEQUANTIZE" else (1, 0))
    return net.op("QUANTIZE", [real], x.shape, _result_like(net, seen))


def repeated(net: Net, x: Tensor) -> Tensor:
    """Two nodes that are equal, or that differ in an option, a grid or a constant."""
    op, data = net.chance.choice(["ADD", "MUL"]), net.some_data([], x.dtype)
    state = net.chance.getstate()
    first = _combine(net, op, x, net.constant(data, x.dtype, x.grid))
    if net.chance.random() < 0.5:
        net.chance.setstate(state)
    second = _combine(net, op, x, net.constant(data, x.dtype, net.chance.choice([x.grid, _result_like(net, x).grid])))
    return net.op("MAXIMUM", [first, second], x.shape)


_SUB = binary("SUB")
_ANY_TYPE = (_SUB, _SUB, _SUB, binary("ADD", "MUL", "MAXIMUM", "MINIMUM"), select, repeated)
_32_BITS = (binary("SQUARED_DIFFERENCE"), by_one_number("POW", 2), add_n, mean, unary("NEG"))
_QUANTIZED = (*_ANY_TYPE, mean, requantize, by_one_number("DIV"))
BY_TYPE: dict[tuple[str, bool], tuple[Pattern, ...]] = {
    ("float32", False): (
        *(*_ANY_TYPE, *_32_BITS, by_one_number("DIV", 3, 41, -0.1, 2), binary("PRELU", "DIV")),
        by_one_number("POW", 2, 3),
        unary("SQUARE", "SQUARE", "ABS", "TANH", "RELU", "FLOOR"),
    ),
    ("float16", False): (binary("ADD", "MUL", "MAXIMUM"), unary("NEG")),
    ("int32", False): (*_ANY_TYPE, *_32_BITS, by_one_number("DIV", 2, -3), binary("FLOOR_DIV", "FLOOR_MOD")),
    ("int64", False): (*_ANY_TYPE, mean, unary("NEG")),
    ("int16", False): (binary("ADD", "MUL", "MAXIMUM"), unary("NEG")),
    ("int8", False): (binary("MAXIMUM"), unary("NEG"), requantize),
    ("uint8", False): (binary("MINIMUM"), requantize),
    ("int8", True): (*_QUANTIZED, unary("NEG"), binary("SQUARED_DIFFERENCE", "PRELU")),
    ("uint8", True): _QUANTIZED,
    ("int16", True): (*_QUANTIZED, unary("NEG")),
}
"""By type, and whether it is quantized."""
