"""Static models whose operators work along random axes, so that some keep the rows of a batch apart and some do not."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np

from bench.differential.subject import Case, regrouped
from bench.differential.tflite.net import Net, Tensor
from bench.differential.tflite.runtime import REFERENCE

_Step = Callable[[Net, Tensor, list[int], int], Tensor]
"""Adds operators that read the tensor, whose sizes are given, and gives their result. The number is an axis."""


def generate_along_axes(seed: int) -> Case:
    chance = Random(seed)
    net = Net(chance)
    net.model.description = REFERENCE
    dims = (chance.choice([1, 1, 1, 2]), *chance.choices([1, 2, 3, 4], k=chance.randint(1, 3)))
    x = net.input(dims, "float32")
    for _ in range(chance.randint(1, 5)):
        sizes, axis = [int(dim) for dim in x.shape], chance.choice([*range(x.rank), *range(1, x.rank)] or [0])
        with suppress(IndexError):  # The step does not suit this rank.
            x = chance.choice(_STEPS)(net, x, sizes, axis) if x.rank < 5 else _reshape(net, x, sizes, axis)
    net.finish([net.op("TANH", [x], x.shape)])
    return Case(net.packed(), {}, [{"in0": np.random.default_rng(seed).standard_normal(dims).astype(np.float32)}])


def _spliced(sizes: Sequence[int], axis: int, *instead: int) -> tuple[int, ...]:
    return (*sizes[:axis], *instead, *sizes[axis + 1 :])


def _listing(net: Net, op: str, x: Tensor, lists: Sequence[Any], shape: Sequence[int], **options: Any) -> Tensor:
    return net.op(op, [x, *map(net.constant, lists)], tuple(shape), **options)


def _weight(net: Net, *shape: int) -> Tensor:
    return net.constant(np.random.default_rng(net.chance.getrandbits(32)).standard_normal(shape), "float32")


def _partner(net: Net, x: Tensor, sizes: list[int]) -> Tensor:
    alike = [tensor for tensor in net.computed if (tensor.shape, tensor.dtype) == (x.shape, x.dtype)]
    return net.chance.choice([*alike, _weight(net, *sizes), net.constant(np.ones(sizes), "float32")])


def _reshape(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    shape = regrouped(sizes, net.chance)
    return _listing(net, "RESHAPE", x, [_spliced(shape, axis % len(shape), -1) if axis % 2 else shape], shape)


def _transpose(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    order = net.chance.sample(range(x.rank), x.rank)
    return _listing(net, "TRANSPOSE", x, [order], [sizes[place] for place in order])


def _reduce(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    op, keeps = net.chance.choice(["MEAN", "SUM", "REDUCE_MAX"]), net.chance.random() < 0.5 or x.rank == 1
    return _listing(net, op, x, [[axis - x.rank]], _spliced(sizes, axis, *[1] * keeps), keepDims=keeps)


def _strided_slice(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    kinds = [slice(None), slice(None), slice(0, 4), slice(0, 1), slice(None, None, -1), slice(0, None, 2), 0, None]
    index: list[Any] = [net.chance.choice(kinds) for _ in range(axis + 1)]
    if net.chance.random() < 0.3:
        index[net.chance.randrange(len(index))] = ...
    cuts = [cut if isinstance(cut, slice) else slice(0, 1) for cut in index]
    marks = {
        "beginMask": [cut.start is None for cut in cuts],
        "endMask": [cut.stop is None for cut in cuts],
        "ellipsisMask": [cut is ... for cut in index],
        "newAxisMask": [cut is None for cut in index],
        "shrinkAxisMask": [cut == 0 for cut in index],
    }
    masks = {name: sum(bit << place for place, bit in enumerate(bits)) for name, bits in marks.items()}
    lists = [[0] * len(cuts), [cut.stop or 0 for cut in cuts], [cut.step or 1 for cut in cuts]]
    shape = np.zeros(sizes)[tuple(index)].shape
    return _listing(net, "STRIDED_SLICE", x, lists, shape, **masks) if 0 < len(shape) < 5 else x


def _gather_best(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    """Picks from each row by that row's own scores, or, with fewer batch axes, from every row."""
    if x.rank not in (2, 3):
        return x
    best = net.op("ARG_MAX", [x, net.constant(axis)], _spliced(sizes, axis), like=net.constant(0), outputType=2)
    shared = net.chance.randint(0, axis)
    shape = _spliced(sizes, axis, *_spliced(sizes, axis)[shared:])
    return net.op("GATHER", [_partner(net, x, sizes), best], shape, axis=axis, batchDims=shared)


def _fully_connected(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    keeps = axis == x.rank - 1 and net.chance.random() < 0.5
    shape = (*sizes[:axis], 2) if keeps else (math.prod(sizes[:axis]), 2)
    return net.op("FULLY_CONNECTED", [x, _weight(net, 2, math.prod(sizes[axis:]))], shape, keepNumDims=keeps)


def _dilated(net: Net, x: Tensor, sizes: list[int], axis: int) -> Tensor:
    if x.rank != 4 or sizes[1] % 2:
        return x
    lists = [[2, 1], [[0, 0], [0, 0]]]
    blocks = _listing(net, "SPACE_TO_BATCH_ND", x, lists, (2 * sizes[0], sizes[1] // 2, *sizes[2:]))
    return _listing(net, "BATCH_TO_SPACE_ND", blocks, lists, sizes) if axis % 2 else blocks


_STEPS: list[_Step] = [
    *[_reshape] * 5,
    *[_transpose] * 3,
    *(_reduce, _strided_slice, _strided_slice, _gather_best, _fully_connected, _dilated),
    lambda net, x, s, a: net.op("SOFTMAX", [x], x.shape, beta=1.0),
    lambda net, x, s, a: _listing(net, "CUMSUM", x, [a], s, exclusive=False),
    lambda net, x, s, a: _listing(net, "REVERSE_V2", x, [[a]], s),
    lambda net, x, s, a: _listing(net, "EXPAND_DIMS", x, [a], _spliced(s, a, 1, s[a])),
    lambda net, x, s, a: net.op("SQUEEZE", [x], _spliced(s, a), squeezeDims=[a]) if s[a] == 1 < len(s) else x,
    lambda net, x, s, a: _listing(net, "SLICE", x, [[0] * len(s), _spliced(s, a, 1)], _spliced(s, a, 1)),
    lambda net, x, s, a: _listing(net, "TILE", x, [_spliced([1] * len(s), a, 2)], _spliced(s, a, 2 * s[a])),
    lambda net, x, s, a: _listing(net, "PAD", x, [[[at == a, 0] for at in range(len(s))]], _spliced(s, a, s[a] + 1)),
    lambda net, x, s, a: _listing(net, "BROADCAST_TO", x, [[2, *s]], [2, *s]),
    lambda net, x, s, a: _listing(net, "GATHER", x, [[0, s[a] - 1]], _spliced(s, a, 2), axis=a),
    lambda net, x, s, a: net.op("MUL", [x, _partner(net, x, s)], x.shape),
    lambda net, x, s, a: net.op("PACK", [_partner(net, x, s), x], _spliced(s, a, 2, s[a]), axis=a, valuesCount=2),
    lambda net, x, s, a: net.op("CONCATENATION", [x, _partner(net, x, s)], _spliced(s, a, 2 * s[a]), axis=a),
    lambda net, x, s, a: net.op("BATCH_MATMUL", [x, _weight(net, s[-1], 3)], (*s[:-2], s[-2], 3)),
    lambda net, x, s, a: net.op("BATCH_MATMUL", [_weight(net, 3, s[-2]), x], (*s[:-2], 3, s[-1])),
]
