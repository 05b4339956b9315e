"""Ops that move, pick or reduce elements."""

from typing import Any

import numpy as np

from bench.sweep.onnx.kinds import ANY_TYPE, NUMBERS, kind
from bench.sweep.onnx.net import Net, Value, require

END = 2**63 - 1


def _indices(net: Net, shape: list[int], size: int, constant: float = 0.5) -> Value:
    dtype = net.pick(np.int64, np.int64, np.int64, np.int32)
    return net.constant(net.numbers.integers(0, size, shape), dtype) if net.maybe(constant) else net.input(shape, dtype)


@kind(types=ANY_TYPE, weight=2)
def reshape(net: Net, x: Value) -> Value:
    form, axis = net.pick("flatten", "merge", "part", "unsqueeze", "squeeze"), net.chance.randrange(x.rank)
    if form == "flatten":
        return net.op("Flatten", x, axis=1)
    if form == "unsqueeze":
        return net.unsqueeze(x, axis)
    if form == "squeeze":
        require(1 in x.shape)
        return net.listing("Squeeze", x, 13, {"axes": [x.shape.index(1)]})
    if form == "merge":
        return net.reshape(x, *x.shape[:axis], -1, *x.shape[axis + 2 :])
    return net.reshape(x, *x.shape[:axis], 2, -1, *x.shape[axis + 1 :])


@kind(ranks=(2, 3, 3, 4, 4, 4, 5, 6), types=ANY_TYPE, weight=3)
def transpose(net: Net, x: Value) -> Value:
    kept = net.pick(0, 1, 1) if x.rank > 2 else 0
    perm = [*range(kept), *net.chance.sample(range(kept, x.rank), x.rank - kept)]
    require(perm != sorted(perm))
    return net.transpose(x, *perm)


@kind(types=ANY_TYPE, weight=2)
def concat(net: Net, x: Value) -> Value:
    axis, parts = net.axis_of(x), [x]
    for _ in range(net.pick(1, 1, 2, 4)):
        shape = list(x.shape)
        shape[axis] = net.pick(1, 3, shape[axis])
        parts.append(net.operand(shape, x, 0.25))
    return net.op("Concat", *net.chance.sample(parts, len(parts)), axis=axis)


@kind(types=ANY_TYPE, weight=1.5)
def split(net: Net, x: Value) -> Value:
    size = x.shape[axis := net.axis_of(x)]
    require(size > 1)
    first = net.pick(1, size // 2, size // 2)
    result, *others = net.split(x, axis, [first, size - first])
    net.also_outputs += others
    return result


@kind(types=ANY_TYPE, weight=3)
def slicing(net: Net, x: Value) -> Value:
    size = x.shape[axis := net.axis_of(x)]
    require(size > 1)
    if net.maybe(0.07):
        start = net.input([1], np.int64)
        shape = [1 if index == axis % x.rank else dim for index, dim in enumerate(x.shape)]
        return net.op("Slice", x, start, net.op("Add", start, 1), net.ints([axis]), shape=shape)
    bounds = (0, size // 2), (1, END), (0, -1), (size // 2, size), (0, END, 2), (1, END, 2), (0, END, 3), (-1, -END, -1)
    return net.slice(x, axis, *net.pick(*bounds))


@kind(ranks=(2, 3, 3, 4, 4, 4, 4, 5), types=NUMBERS, weight=2.5)
def pad(net: Net, x: Value) -> Value:
    mode = net.pick("constant", "constant", "constant", "reflect", "reflect", "edge", "wrap")
    require(mode != "wrap" or net.opset >= 19)
    axes = range(min(2, x.rank - 1), x.rank) if net.maybe(0.7) else [net.chance.randrange(x.rank)]
    amounts = (0, 1, 1, 2, 3) if mode != "constant" or net.maybe(0.9) else (-1, 0, 1)
    pads = [net.pick(*amounts) if axis % x.rank in axes else 0 for axis in range(2 * x.rank)]
    require(any(pads) and all(abs(amount) < x.shape[axis % x.rank] for axis, amount in enumerate(pads)))
    fill = net.constant(net.pick(0, 2), x.dtype) if mode == "constant" and net.maybe() else None
    return net.op("Pad", x, net.ints(pads), fill, mode=mode)


@kind(types=ANY_TYPE, weight=2)
def repeat(net: Net, x: Value) -> Value:
    if net.maybe():
        repeats = [net.pick(1, 1, 2, 3) for _ in x.shape]
        require(max(repeats) > 1)
        return net.op("Tile", x, net.ints(repeats))
    require(1 in x.shape)
    return net.op("Expand", x, net.ints([net.pick(1, 2, 4, 4) if dim == 1 else dim for dim in x.shape]))


@kind(types=ANY_TYPE, weight=3)
def gather(net: Net, x: Value) -> Value:
    size = x.shape[axis := net.axis_of(x)]
    if net.maybe(0.25):
        return net.op("Gather", x, net.ints(net.pick(0, -1, list(range(size)), [0])), axis=axis)
    return net.op("Gather", x, _indices(net, net.pick([], [1], [3], [5], [2, 3]), size, 0.65), axis=axis)


@kind(ranks=(1, 2, 2, 2), types=("int64", "int64", "int32"))
def embedding(net: Net, x: Value) -> Value:
    return net.op("Gather", net.constant(net.numbers.random([net.pick(2, 50, 300), net.pick(8, 32)]), np.float32), x)


@kind(ranks=(2, 3, 3, 4), types=(*NUMBERS, "bool"), weight=2)
def indexing(net: Net, x: Value) -> Value:
    op, axis = net.pick("GatherElements", "GatherND", "ScatterND", "ScatterElements"), net.axis_of(x)
    if op.endswith("Elements"):
        shape = [2 if index == axis % x.rank else dim for index, dim in enumerate(x.shape)]
        updates = net.operand(shape, x, 0.2) if op == "ScatterElements" else None
        return net.op(op, x, _indices(net, shape, x.shape[axis]), updates, axis=axis)
    depth, count = net.chance.randint(1, x.rank), net.pick([1], [3], [1, 4])
    places = np.stack([net.numbers.integers(0, dim, count) for dim in x.shape[:depth]], axis=-1)
    indices = net.ints(places) if net.maybe(0.6) else net.input(places.shape, np.int64)
    return net.op(op, x, indices, net.operand([*count, *x.shape[depth:]], x, 0.2) if op == "ScatterND" else None)


@kind(ranks=(4,), weight=1.5)
def blocks(net: Net, x: Value) -> Value:
    size = net.pick(2, 2, 2, 4)
    if net.maybe(0.6):
        require(x.shape[1] % size**2 == 0)
        return net.op("DepthToSpace", x, blocksize=size, mode=net.pick("DCR", "CRD"))
    require(x.shape[2] % size == x.shape[3] % size == 0)
    return net.op("SpaceToDepth", x, blocksize=size)


@kind(ranks=(3, 4, 4, 4, 4, 4, 4, 5), weight=4)
def resize(net: Net, x: Value) -> Value:
    mode = net.pick("nearest", "nearest", "nearest", "linear", "linear", "linear", "cubic")
    require(mode != "cubic" or x.rank == 4)
    usual = "asymmetric" if mode == "nearest" else "half_pixel"
    placing = net.pick(usual, usual, usual, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    rounding = net.pick("floor", "floor", "floor", None, "round_prefer_ceil", "ceil") if mode == "nearest" else "floor"
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": placing, "nearest_mode": rounding}
    scales = [1, 1, *[net.pick(2, 2, 2, 2, 3, 4, 8, 0.5, 1.5)] * (x.rank - 2)]
    require(x.size * np.prod(scales) < 300_000)
    empty = net.constant([], np.float32) if net.opset < 13 else None
    if net.maybe():
        return net.op("Resize", x, empty, net.constant(scales, np.float32), **attributes)
    sizes = [int(dim * scale) for dim, scale in zip(x.shape, scales, strict=True)]
    return net.op("Resize", x, empty, empty, net.ints(sizes), **attributes)


@kind(types=NUMBERS, weight=5)
def reduction(net: Net, x: Value) -> Value:
    common = ("ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax")
    rare = ("ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceLogSum")
    op = net.pick(*common * 4, *rare, "ReduceL2", "ReduceMin")
    require(x.dtype.kind == "f" or op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd"))
    axes = net.pick(
        [-1], [net.axis_of(x)], [net.axis_of(x)], list(range(x.rank))[-2:], list(range(x.rank))[net.pick(0, 1) :]
    )
    require(axes and any(x.shape[axis] > 1 for axis in axes))
    return net.reduce(op, x, *axes, keepdims=net.pick(0, 1))


@kind(types=NUMBERS, weight=2)
def ranking(net: Net, x: Value) -> Value:
    axis = net.pick(-1, net.axis_of(x))
    require(x.shape[axis] > 1)
    if net.maybe(0.6):
        last = net.pick(None, None, None, 1)
        return net.op(
            net.pick("ArgMax", "ArgMax", "ArgMin"), x, axis=axis, keepdims=net.pick(0, 1), select_last_index=last
        )
    values, indices = net.node("TopK", [x, net.ints([net.pick(1, 2)])], 2, axis=axis, largest=net.pick(1, 1, 1, 0))
    net.also_outputs.append(indices)
    return values


@kind(types=NUMBERS)
def cumulative_sum(net: Net, x: Value) -> Value:
    return net.op("CumSum", x, net.ints(net.axis_of(x)), exclusive=int(net.maybe(0.15)), reverse=int(net.maybe(0.15)))


@kind(ranks=(2, 3), types=("float32",), weight=0.7)
def rare_movement(net: Net, x: Value) -> Value:
    op = net.pick("Trilu", "OneHot", "RandomUniformLike", "RandomNormalLike", "Det")
    if op == "OneHot":
        return net.op(op, net.input(x.shape[:-1], np.int64), net.ints(5), net.constant([0, 1], x.dtype))
    return net.op("Add", x, net.op(op, x)) if op.startswith("Random") else net.op(op, x)
