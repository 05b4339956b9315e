"""Operators that move elements without computing."""

import numpy as np

from bench.sweep.tflite.net import ANY_RANK, Net, divisor_of, layer
from bench.sweep.tflite.program import Tensor, UnfitError


def _resized(shape: tuple[int, ...], axis: int, size: int) -> list[int]:
    return [size if other == axis % len(shape) else dim for other, dim in enumerate(shape)]


@layer((*ANY_RANK, 6), weight=3)
def reshape(net: Net, x: Tensor) -> Tensor:
    shape, axis = list(x.shape), net.chance.randrange(x.rank)
    match net.pick("merge", "split", "flatten", "insert", "EXPAND_DIMS", "SQUEEZE"):
        case "merge":
            shape[axis : axis + 2] = [-1]
        case "split":
            shape[axis : axis + 1] = [divisor_of(net, shape[axis]), -1]
        case "flatten":
            shape = net.pick([-1], [shape[0], -1], [-1, shape[-1]])
        case "insert":
            shape.insert(axis, 1)
        case "EXPAND_DIMS":
            return net.op("EXPAND_DIMS", x, net.ints(net.axis(x)))
        case _:
            return net.op("SQUEEZE", x, squeezeDims=[other for other, dim in enumerate(shape) if dim == 1][:1])
    return net.reshape(x, *(shape if net.maybe(0.3) else x.data.reshape(shape).shape))


@layer((*ANY_RANK[1:], 5, 6), weight=4)
def transpose(net: Net, x: Tensor) -> Tensor:
    first = int(x.rank > 2 and net.maybe(0.7))
    return net.transpose(x, *range(first), *net.chance.sample(range(first, x.rank), x.rank - first))


@layer(weight=3)
def concatenation(net: Net, x: Tensor) -> Tensor:
    axis, packs = net.axis(x), net.maybe(0.25)
    parts = [x]
    for _ in range(net.pick(1, 1, 1, 2, 4)):
        shape = x.shape if packs else _resized(x.shape, axis, net.pick(1, 3, 4))
        parts.append(x if net.maybe(0.15) else net.weights(shape) if net.maybe(0.25) else net.input(shape))
    net.chance.shuffle(parts)
    return net.op("PACK", *parts, axis=axis, valuesCount=len(parts)) if packs else net.concat(parts, axis)


@layer(weight=3)
def split(net: Net, x: Tensor) -> Tensor:
    axis, op = net.axis(x), net.pick("SPLIT", "SPLIT", "SPLIT_V", "UNPACK")
    size = x.shape[axis]
    if op == "SPLIT":
        count = divisor_of(net, size)
        parts = net.op_with_results(op, [net.ints(axis), x], [np.float32] * count, numSplits=count)
    elif op == "SPLIT_V":
        sizes = net.ints([size // 3, net.pick(-1, size - size // 3)])
        parts = net.op_with_results(op, [x, sizes, net.ints(axis)], [np.float32] * 2, numSplits=2)
    elif size <= 8:
        parts = net.op_with_results(op, [x], [np.float32] * size, num=size, axis=axis)
    else:
        raise UnfitError("too many results")
    return net.pick(*parts)


@layer(weight=2)
def plain_slice(net: Net, x: Tensor) -> Tensor:
    begin = [net.chance.randrange(dim) if net.maybe(0.4) else 0 for dim in x.shape]
    sizes = [net.pick(-1, dim - at, net.chance.randint(1, dim - at)) for dim, at in zip(x.shape, begin, strict=True)]
    start = net.parameter(begin)
    if net.maybe(0.05):
        start = Tensor(start.data * 0)
    return net.op("SLICE", x, start, net.ints(sizes, start.data.dtype))


@layer(weight=4)
def strided_slice(net: Net, x: Tensor) -> Tensor:
    begin, end, strides = [0] * x.rank, list(x.shape), [1] * x.rank
    options = dict.fromkeys(("beginMask", "endMask", "shrinkAxisMask"), 0)
    for axis, dim in enumerate(x.shape):
        match net.chance.choices(["all", "open", "part", "from end", "step", "back", "drop"], [6, 6, 3, 1, 3, 0.5, 1])[
            0
        ]:
            case "open":
                end[axis] = 0
                options["beginMask"] |= 1 << axis
                options["endMask"] |= 1 << axis
            case "part":
                begin[axis], end[axis] = sorted(net.chance.sample(range(dim + 1), 2))
            case "from end":
                begin[axis] = -net.chance.randint(1, dim)
            case "step":
                begin[axis], strides[axis] = net.pick(0, min(1, dim - 1)), net.pick(2, 2, 3)
            case "back":
                strides[axis] = -1
                options["beginMask"] |= 1 << axis
                options["endMask"] |= 1 << axis
            case "drop":
                begin[axis] = net.pick(0, dim - 1, -1)
                end[axis] = begin[axis] + 1
                options["shrinkAxisMask"] |= 1 << axis
    if net.maybe(0.08):  # x[..., 1:] or x[..., None]
        begin, end, strides = [0, 1], [0, 0], [1, 1]
        options = {"ellipsisMask": 1, net.pick("endMask", "newAxisMask"): 2}
    return net.op_with_results("STRIDED_SLICE", [x, *map(net.ints, (begin, end, strides))], [np.float32], **options)[0]


@layer(weight=4)
def pad(net: Net, x: Tensor) -> Tensor:
    padded = [1, 2] if x.rank == 4 and net.maybe() else [net.chance.randrange(x.rank) for _ in range(2)]
    widths = net.parameter([[net.pick(0, 1, 1, 2, 3) * (axis in padded) for _ in "<>"] for axis in range(x.rank)])
    match net.pick("PAD", "PAD", "PADV2", "MIRROR_PAD"):
        case "PADV2":
            return net.op("PADV2", x, widths, net.floats(net.pick(0, 0.5, -1)))
        case "MIRROR_PAD" if np.all(widths.data.max(1) < x.shape):
            return net.op("MIRROR_PAD", x, widths, mode=net.pick(0, 0, 1))
    return net.op("PAD", x, widths)


@layer(weight=2)
def repeat(net: Net, x: Tensor) -> Tensor:
    if net.maybe(0.25):
        return net.op("BROADCAST_TO", x, net.parameter([net.pick(1, 3) if dim == 1 else dim for dim in x.shape]))
    return net.op("TILE", x, net.parameter([net.pick(1, 1, 2, 3) for _ in x.shape]))


@layer(weight=1)
def reverse(net: Net, x: Tensor) -> Tensor:
    return net.op("REVERSE_V2", x, net.ints([1, 2] if x.rank == 4 and net.maybe(0.2) else [net.axis(x)]))


@layer(weight=3)
def gather(net: Net, x: Tensor) -> Tensor:
    axis, dtype = net.axis(x), net.pick(np.int32, np.int32, np.int32, np.int64)
    if net.maybe(0.15):
        return net.op("GATHER_ND", x, net.indices([3, 1], x.shape[0], net.maybe(), dtype))
    if net.maybe(0.1) and x.rank > 1:
        return net.op("GATHER", x, net.indices([x.shape[0], 3], x.shape[1], net.maybe(), dtype), axis=1, batchDims=1)
    shape = net.pick((), (1,), (3,), (5,), (1, 4), (2, 3))
    return net.op("GATHER", x, net.indices(shape, x.shape[axis], net.maybe(0.6), dtype), axis=axis)


@layer([2, 3], weight=1)
def embedding(net: Net, x: Tensor) -> Tensor:
    table, tokens = net.weights([20, x.shape[-1]]), net.indices(x.shape[:-1], 20, is_constant=False)
    match net.pick("GATHER", "GATHER", "EMBEDDING_LOOKUP", "ONE_HOT"):
        case "GATHER":
            rows = net.op("GATHER", table, tokens)
        case "EMBEDDING_LOOKUP":
            rows = net.reshape(net.op("EMBEDDING_LOOKUP", net.reshape(tokens, -1), table), *x.shape)
        case _:
            rows = net.op("ONE_HOT", tokens, net.ints(x.shape[-1]), net.floats(1), net.floats(0), axis=-1)
    return net.op("ADD", rows, x)


@layer(weight=0.7)
def update(net: Net, x: Tensor) -> Tensor:
    if net.maybe(0.4):
        rows = net.ints([[2 * row] for row in range(x.shape[0])])
        return net.op("SCATTER_ND", rows, x, net.ints([2 * x.shape[0], *x.shape[1:]]))
    start = net.indices([x.rank], 1, net.maybe(0.3))
    return net.op("DYNAMIC_UPDATE_SLICE", x, net.input(_resized(x.shape, net.axis(x), 1)), start)


@layer([4], weight=1.5)
def blocks(net: Net, x: Tensor) -> Tensor:
    return net.op(net.pick("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), x, blockSize=net.pick(2, 2, 3, 4))
