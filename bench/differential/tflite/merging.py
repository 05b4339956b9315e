"""Patterns of several operators that `simplify` may make fewer, and their near misses."""

from dataclasses import replace

import numpy as np

from bench.differential.tflite.movement import Pattern, reshape, transpose, twice
from bench.differential.tflite.net import Net, Tensor


def _slice(net: Net, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    shape = (*x.shape[:axis], stop - start, *x.shape[axis + 1 :])
    begin = [start * (other == axis) for other in range(x.rank)]
    sizes = [dim if isinstance(dim, int) and net.chance.random() < 0.8 else -1 for dim in shape]
    sizes[axis] = stop - start
    return net.op("SLICE", [x, net.constant(begin), net.constant(sizes)], shape)


def slices(net: Net, x: Tensor) -> Tensor:
    axis = net.chance.randrange(x.rank) if 0 < x.rank < 6 and not net.has_false_shapes else None
    if axis is None or not isinstance(size := x.shape[axis], int) or size < 2:
        return x
    half = size // 2
    if net.chance.random() < 0.5:
        return _slice(net, _slice(net, x, axis, size - half, size), axis, net.chance.randrange(half), half)
    start = net.chance.choice([size - half, size - half, 0])
    first, second = _slice(net, x, axis, 0, half), _slice(net, x, axis, start, start + half)
    return net.op("CONCATENATION", [second, first], (*x.shape[:axis], 2 * half, *x.shape[axis + 1 :]), axis=axis)


def between_transposes(net: Net, x: Tensor) -> Tensor:
    if not 1 < x.rank < 5 or x.dtype == "float16" or net.has_false_shapes:
        return x
    order = net.chance.sample(range(x.rank), x.rank)
    y = net.op("TRANSPOSE", [x, net.constant(order)], tuple(x.shape[axis] for axis in order))
    shape = [dim if isinstance(dim, int) else 1 for dim in y.shape[net.chance.randint(0, x.rank) :]]
    y = net.op("MAXIMUM", [y, net.constant(net.some_data(shape, x.dtype), x.dtype, x.grid)], y.shape)
    return net.op("TRANSPOSE", [y, net.constant(np.argsort(order))], x.shape)


def packed_reshape(net: Net, x: Tensor) -> Tensor:
    if not x.rank or net.has_false_shapes or not all(isinstance(dim, int) for dim in x.shape[1:]):
        return x
    plain = Tensor(0, (), "int32")
    sizes = net.op("SHAPE", [x], (x.rank,), plain, outType=2)
    first = net.op("STRIDED_SLICE", [sizes, *(net.constant([bound]) for bound in (0, 1, 1))], (), shrinkAxisMask=1)
    rest = [1, *x.shape[1:]]
    target = net.op("PACK", [first, *map(net.constant, rest)], (len(rest) + 1,), valuesCount=len(rest) + 1)
    return net.op("RESHAPE", [x, target], (x.shape[0], *rest))


def clips(net: Net, x: Tensor) -> Tensor:
    if x.dtype != "float32":
        return x
    for op in net.chance.choices(["RELU", "RELU6", "MINIMUM", "MAXIMUM", "ADD", "MUL"], k=3):
        number = net.constant(net.chance.choice([-1, 0, 1, 6, 0.3]), x.dtype)
        x = net.op(op, [x] if op.startswith("RELU") else [x, number], x.shape)
    return x


def mean_and_reshape(net: Net, x: Tensor) -> Tensor:
    if x.dtype != "float32" or not x.rank or not x.is_static or 0 in x.shape or net.has_false_shapes:
        return x
    axis = net.chance.randrange(x.rank)
    mean = net.op("MEAN", [x, net.constant([axis])], x.shape[:axis] + x.shape[axis + 1 :], keepDims=False)
    kept = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return net.op("RESHAPE", [mean, net.constant(kept)], kept)


def concatenations(net: Net, x: Tensor) -> Tensor:
    axis = net.chance.randrange(x.rank) if x.rank and x.is_static else None
    if axis is None or (size := int(x.shape[axis])) > 8:
        return x
    inner = net.op("CONCATENATION", [x, x], (*x.shape[:axis], 2 * size, *x.shape[axis + 1 :]), axis=axis)
    return net.op("CONCATENATION", [x, inner], (*x.shape[:axis], 3 * size, *x.shape[axis + 1 :]), axis=axis)


def requantized(net: Net, x: Tensor) -> Tensor:
    """Through the other 8-bit type, on a grid that may lose nothing."""
    if x.grid is None or x.dtype not in ("int8", "uint8") or x.is_rounded:
        return x
    (scale, zero_point), (dtype, shift) = x.grid, {"int8": ("uint8", 128), "uint8": ("int8", -128)}[x.dtype]
    between = Tensor(0, (), dtype, (scale * net.chance.choice([1, 1, 1, 3]), zero_point + shift))
    last = replace(x, grid=(scale * net.chance.choice([1, 0.7, 2]), zero_point), is_rounded=True)
    return net.op("QUANTIZE", [net.op("QUANTIZE", [x], x.shape, between)], x.shape, last)


MERGINGS: tuple[Pattern, ...] = (
    *(slices, slices, between_transposes, packed_reshape, clips, clips, mean_and_reshape, concatenations, requantized),
    twice(twice(transpose, reshape), twice(transpose, reshape)),
)
