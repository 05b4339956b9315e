"""Patterns that only move elements. Each takes a tensor and gives one, or the same one where it does not fit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.differential.tflite.net import Dims, Net, Tensor

Pattern = Callable[[Net, Tensor], Tensor]
_MOST_ELEMENTS = 2000
_BOUND_MASKS = ("beginMask", "endMask")


def _static_size(shape: Dims) -> int:
    return math.prod(dim for dim in shape if isinstance(dim, int))


def _unknown(net: Net) -> str:
    return f"size{net.index}.{len(net.graph.tensors)}"


def _spelt(net: Net, axis: int, rank: int) -> int:
    return net.chance.choice([axis, axis - rank])


def reshape(net: Net, x: Tensor) -> Tensor:
    chance, rest = net.chance, _static_size(x.shape)
    dims: list[int | str] = []
    for _ in range(chance.randint(0, 5)):
        dims.append(size := chance.choice([size for size in (1, 2, 3, 4, 6) if rest % size == 0]))
        rest //= size
    dynamic = [dim for dim in x.shape if isinstance(dim, str)]
    if dynamic or rest != 1:
        last = rest if not dynamic else dynamic[0] if len(dynamic) == 1 and rest == 1 else _unknown(net)
        dims.insert(chance.randint(0, len(dims)), last)
    shape = x.shape if len(dynamic) <= 1 and chance.random() < 0.2 else tuple(dims)
    target = [dim if isinstance(dim, int) else -1 for dim in shape]
    if target and not dynamic and 0 not in target and chance.random() < 0.3:
        target[chance.randrange(len(target))] = -1
    if target and chance.random() < 0.15:
        return net.op("RESHAPE", [x], shape, newShape=target)
    return net.op("RESHAPE", [x, net.constant(target)], shape)


def reshape_to_own_shape(net: Net, x: Tensor) -> Tensor:
    sizes = net.op("SHAPE", [x], (x.rank,), Tensor(0, (), "int32"), outType=2)
    return net.op("RESHAPE", [reshape(net, x), sizes], x.shape)


def expand_dims(net: Net, x: Tensor) -> Tensor:
    axis = net.chance.randint(0, x.rank)
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return net.op("EXPAND_DIMS", [x, net.constant(_spelt(net, axis, x.rank + 1))], shape) if x.rank < 7 else x


def squeeze(net: Net, x: Tensor) -> Tensor:
    """Without axes, it states the shape that it gives while no dynamic size is 1."""
    ones = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    named = net.chance.sample(ones, net.chance.randint(0, len(ones)))
    shape = tuple(dim for axis, dim in enumerate(x.shape) if axis not in (named or ones))
    net.has_false_shapes |= not named and not x.is_static
    return net.op("SQUEEZE", [x], shape, squeezeDims=[_spelt(net, axis, x.rank) for axis in named])


def transpose(net: Net, x: Tensor) -> Tensor:
    order = net.chance.sample(range(x.rank), x.rank) if net.chance.random() < 0.8 else list(range(x.rank))
    spelt = [_spelt(net, axis, x.rank) for axis in order] if net.chance.random() < 0.2 else order
    return net.op("TRANSPOSE", [x, net.constant(spelt)], tuple(x.shape[axis] for axis in order)) if order else x


def gather(net: Net, x: Tensor) -> Tensor:
    chance = net.chance
    if not x.rank or 0 in x.shape or _static_size(x.shape) > _MOST_ELEMENTS:
        return x
    sizes = [dim if isinstance(dim, int) else 1 for dim in x.shape]
    shape, dtype = chance.choice([(), (1,), (2,), (3,), (2, 2)]), chance.choice(["int32", "int64"])
    if chance.random() < 0.3:
        depth = chance.randint(1, x.rank)
        rows = [[chance.randrange(size) for size in sizes[:depth]] for _ in range(math.prod(shape))]
        return net.op("GATHER_ND", [x, net.constant(np.reshape(rows, (*shape, depth)), dtype)], shape + x.shape[depth:])
    axis = chance.randrange(x.rank)
    batch = (sizes[0],) if axis and x.is_static and chance.random() < 0.15 else ()
    picked = np.reshape(chance.choices(range(sizes[axis]), k=math.prod(batch + shape)), batch + shape)
    result = (*x.shape[:axis], *shape, *x.shape[axis + 1 :])
    inputs = [x, net.constant(picked, dtype)]
    return net.op("GATHER", inputs, result, axis=_spelt(net, axis, x.rank), batchDims=len(batch))


def strided_slice(net: Net, x: Tensor) -> Tensor:
    """Only where LiteRT keeps to the specification. Elsewhere it reads past the operand."""
    chance, rest = net.chance, list(x.shape)
    has_offset = x.is_static and not net.has_false_shapes and chance.random() < 0.3
    kinds = chance.choices(["range", "shrinkAxisMask"], k=x.rank if has_offset else chance.randint(0, x.rank))
    kinds += ["ellipsisMask"] * (len(kinds) < x.rank and chance.random() < 0.5)
    kinds += ["newAxisMask"] * chance.choice([0, 0, 1, 2])
    chance.shuffle(kinds)
    if not kinds or not 0 < x.rank <= 5 - kinds.count("newAxisMask") or 0 in x.shape:
        return x
    if net.has_false_shapes and kinds != ["range"]:
        return x
    masks: dict[str, Any] = {mask: chance.getrandbits(len(kinds)) * chance.randint(0, 1) for mask in _BOUND_MASKS}
    masks["endMask"] *= not has_offset
    shape: list[int | str] = []
    bounds = []
    for i, kind in enumerate(kinds):
        begin, end, stride = chance.randint(-5, 3), chance.randint(-3, 6), chance.choice([1, 1, 1, 1, 2, 3, -1])
        if kind == "ellipsisMask":
            covered = len(rest) - sum(other != "newAxisMask" for other in kinds[i + 1 :])
            shape, rest = shape + rest[:covered], rest[covered:]
        elif kind == "newAxisMask":
            shape.append(1)
            end, stride = (1, 1) if has_offset else (end, stride)
        elif isinstance(dim := rest.pop(0), str) and not (kind == "shrinkAxisMask" and dim in ("N", "M")):
            kind = "range"
            shape.append(f"{_unknown(net)}.{i}")
        elif isinstance(dim, str) or kind == "shrinkAxisMask":
            size = dim if isinstance(dim, int) else 1
            begin, end, stride = chance.randrange(-size, size), 1, 1
            net.root.takes_empty_inputs &= isinstance(dim, int)
        else:
            stride = abs(stride) if has_offset else stride
            start, stop, _ = slice(
                _bound(begin, masks["beginMask"], i), _bound(end, masks["endMask"], i), stride
            ).indices(dim)
            end, stop = (length := chance.randint(0, dim - start), start + length) if has_offset else (end, stop)
            shape.append(len(range(start, stop, stride)))
        if kind != "range":
            masks[kind] = masks.get(kind, 0) | 1 << i
        bounds.append((begin, end, stride))
    inputs = [x, *(net.constant(column) for column in zip(*bounds, strict=True))]
    return net.op("STRIDED_SLICE", inputs, (*shape, *rest), offset=has_offset, **masks)


def _bound(given: int, mask: int, index: int) -> int | None:
    return None if mask >> index & 1 else given


def broadcast_to(net: Net, x: Tensor) -> Tensor:
    if not x.is_static or _static_size(x.shape) > _MOST_ELEMENTS or x.rank > 5:
        return x
    padded = (1,) * net.chance.randint(0, 2) + x.shape
    shape = tuple(net.chance.randint(1, 3) if dim == 1 else dim for dim in padded)
    return net.op("BROADCAST_TO", [x, net.constant(shape, net.chance.choice(["int32", "int64"]))], shape)


def double(net: Net, x: Tensor) -> Tensor:
    if not x.rank or _static_size(x.shape) > _MOST_ELEMENTS:
        return x
    axis = net.chance.randrange(x.rank)
    size = 2 * dim if isinstance(dim := x.shape[axis], int) else _unknown(net)
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    if net.chance.random() < 0.5:
        return net.op("CONCATENATION", [x, x], shape, axis=axis)
    return net.op("TILE", [x, net.constant([1 + (other == axis) for other in range(x.rank)])], shape)


def twice(first: Pattern, second: Pattern) -> Pattern:
    return lambda net, x: second(net, first(net, x))


MOVEMENTS: tuple[Pattern, ...] = (
    *(reshape, reshape_to_own_shape, expand_dims, squeeze, transpose, gather, strided_slice, strided_slice),
    *(broadcast_to, double, twice(transpose, transpose), twice(reshape, reshape), twice(expand_dims, squeeze)),
)
