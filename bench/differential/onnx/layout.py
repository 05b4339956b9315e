"""Patterns that move elements, and that compute with sizes."""

import math

import numpy as np

from bench.differential.onnx.draft import Draft, Pattern, Tensor, pattern, with_dim

LAYOUT: list[Pattern] = []
_BOUNDS = (0, 0, 1, 2, 3, -1, -2, -9, 9, 2**31 - 1, 2**63 - 1, -(2**63), -(2**31))
_TENSORS = range(1, 6)


def size_of(d: Draft, x: Tensor, axis: int) -> str:
    """As a list of one."""
    if d.opset >= 15 and d.maybe(0.3):
        return d.op("Shape", x, start=d.spelt(axis, x.rank), end=axis + 1)
    if d.maybe():
        return d.listing("Slice", d.op("Shape", x), 10, {"starts": [axis], "ends": [axis + 1]})
    return d.listing("Unsqueeze", d.op("Gather", d.op("Shape", x), d.ints(d.spelt(axis, x.rank))), 13, {"axes": [0]})


def computed_size(d: Draft, x: Tensor) -> str:
    size = size_of(d, x, d.axis_of(x))
    for _ in range(d.pick(0, 0, 0, 1, 1, 2)):
        other = d.chance.choice([tensor for tensor in (x, *d.visible) if tensor.rank])
        op = d.pick("Add", "Sub", "Mul", "Div")
        by_constant = op == "Div" or d.maybe()
        size = d.op(op, size, d.ints([d.pick(1, 2, 3, -1)]) if by_constant else size_of(d, other, d.axis_of(other)))
    return size


@pattern(LAYOUT, _TENSORS, weight=3)
def sizes_as_values(d: Draft, x: Tensor) -> Tensor:
    """Lets a wrongly inferred size show."""
    size = computed_size(d, x)
    if d.opset >= 9 and d.maybe(0.3):
        size = d.op(d.pick("Equal", "Less", "Greater"), size, d.pick(d.ints([d.pick(0, 1, 2)]), computed_size(d, x)))
    return d.like("Add", x, d.cast(size))


def unsqueezed(d: Draft, x: Tensor, axis: int) -> Tensor:
    name = d.listing("Unsqueeze", x, 13, {"axes": [d.spelt(axis, x.rank + 1)]})
    return Tensor(name, (*x.dims[:axis], 1, *x.dims[axis:]))


def flattened(d: Draft, x: Tensor, axis: int) -> Tensor:
    return Tensor(d.op("Flatten", x, axis=axis), (_product(x.dims[:axis]), _product(x.dims[axis:])))


def _product(dims: tuple[int | None, ...]) -> int | None:
    return None if None in dims else math.prod(dim or 0 for dim in dims)


@pattern(LAYOUT, range(6), weight=3)
def reshapes(d: Draft, x: Tensor) -> Tensor:
    for _ in range(d.chance.randint(1, 3)):
        kind, ones = d.pick(0, 1, 2, 3), [axis for axis, dim in enumerate(x.dims) if dim == 1]
        if kind == 0 and ones:
            axis = d.chance.choice(ones)
            name = d.listing("Squeeze", x, 13, {"axes": [d.spelt(axis, x.rank)]})
            x = Tensor(name, x.dims[:axis] + x.dims[axis + 1 :])
        elif kind == 1 and x.rank and (d.opset >= 9 or d.dtype.kind == "f"):
            x = flattened(d, x, d.chance.randint(0, x.rank))
        elif kind == 2 and x.rank:
            kept = d.axis_of(x)
            x = Tensor(d.op("Reshape", x, d.ints([0] * kept + [-1])), (*x.dims[:kept], _product(x.dims[kept:])))
        elif x.rank < 6:
            x = unsqueezed(d, x, d.chance.randint(0, x.rank))
    return x


@pattern(LAYOUT, _TENSORS, weight=4)
def computed_reshape(d: Draft, x: Tensor) -> Tensor:
    axes = d.chance.sample(range(x.rank), x.rank) if d.maybe() else list(range(x.rank))
    sizes, dims = [size_of(d, x, axis) for axis in axes], [x.dims[axis] for axis in axes]
    if x.rank > 1 and d.maybe():
        at = d.chance.randrange(x.rank - 1)
        sizes[at : at + 2], dims[at : at + 2] = [d.op("Mul", *sizes[at : at + 2])], [_product((*dims[at : at + 2],))]
    if d.maybe(0.3):
        at = d.chance.randint(0, len(sizes))
        sizes.insert(at, d.ints([1]))
        dims.insert(at, 1)
    at, allows_zero = d.chance.randrange(len(sizes)), d.opset >= 14 and d.maybe(0.3)
    if d.maybe(0.3):
        sizes[at] = d.ints([-1])
    elif d.maybe(0.1):
        sizes[at] = d.op("Abs", sizes[at])  # Its value is no longer followed.
    return Tensor(d.op("Reshape", x, d.op("Concat", *sizes, axis=0), allowzero=1 if allows_zero else None), (*dims,))


@pattern(LAYOUT, _TENSORS)
def squeeze_all(d: Draft, x: Tensor) -> Tensor:
    squeezed = d.op("Squeeze", x, *([d.ints([])] if d.opset >= 13 and d.maybe(0.3) else []))
    result = d.op("Sub", squeezed, d.constant(d.random(d.pick([], [1], [1, 1]))))
    rank = d.cast(d.op("Shape", d.op("Shape", result)))
    return Tensor(d.op("Add", d.op("Reshape", result, d.ints([-1])), rank), (None,))


@pattern(LAYOUT, range(1, 7), weight=2)
def transposes(d: Draft, x: Tensor) -> Tensor:
    for _ in range(d.chance.randint(1, 3)):
        order = d.chance.sample(range(x.rank), x.rank) if d.maybe(0.8) else None
        x = Tensor(d.op("Transpose", x, perm=order), tuple(x.dims[a] for a in order) if order else x.dims[::-1])
    return x


@pattern(LAYOUT, _TENSORS, weight=3)
def slices(d: Draft, x: Tensor) -> Tensor:
    for _ in range(d.chance.randint(1, 2)):
        axis, step = d.axis_of(x), d.pick(1, 1, 1, 2, -1, -2, 2**62) if d.opset >= 10 else 1
        start, end = d.pick(*_BOUNDS), d.pick(*_BOUNDS)
        if d.maybe(0.7):
            start, end = (d.pick(0, 0, 1, -2), d.pick(9, 2**63 - 1, -1, 3)) if step > 0 else (-1, d.pick(-9, -(2**63)))
        if d.opset < 10:
            name = d.op("Slice", x, starts=[start], ends=[end], axes=[axis])
        else:
            bounds = [computed_size(d, x) if d.maybe(0.15) else d.ints([bound]) for bound in (start, end)]
            name = d.op("Slice", x, *bounds, d.ints([d.spelt(axis, x.rank)]), d.ints([step]))
        x = Tensor(name, with_dim(x.dims, axis, None))
    return x


@pattern(LAYOUT, _TENSORS, weight=2)
def concats(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis_of(x)
    empty = d.listing("Slice", x, 10, {"starts": [0], "ends": [0], "axes": [axis]})
    inner = d.op("Concat", x, d.pick(empty, d.op("Neg", x)), axis=d.spelt(axis, x.rank))
    name = d.op("Concat", *d.pick([inner, x], [x, inner], [inner]), axis=d.spelt(axis, x.rank))
    return Tensor(name, with_dim(x.dims, axis, None))


@pattern(LAYOUT, _TENSORS)
def split(d: Draft, x: Tensor) -> Tensor:
    axis, count = d.axis_of(x), d.pick(1, 2)
    count = count if d.opset >= 18 or (x.dims[axis] or 0) % 2 == 0 else 1
    parts = d.node("Split", [x], count, axis=d.spelt(axis, x.rank), num_outputs=count if d.opset >= 18 else None)
    return Tensor(d.pick(*parts), with_dim(x.dims, axis, None))


@pattern(LAYOUT, _TENSORS, weight=2)
def gather(d: Draft, x: Tensor) -> Tensor:
    axis, shape = d.axis_of(x), d.pick((), (), (1,), (3,), (2, 2))
    size = x.dims[axis] or 1
    indices = d.plan.numpy.integers(-size if d.opset >= 11 else 0, size, shape)
    if d.opset >= 11 and axis == 0 and d.maybe():
        return Tensor(d.op("GatherND", x, d.ints(indices[..., None])), (*shape, *x.dims[1:]))
    name = d.op("Gather", x, d.constant(indices, d.pick(np.int32, np.int64)), axis=d.spelt(axis, x.rank))
    result = Tensor(name, (*x.dims[:axis], *shape, *x.dims[axis + 1 :]))
    return unsqueezed(d, result, axis) if not shape and d.maybe() else result


def padded(d: Draft, x: Tensor, pads: list[int]) -> Tensor:
    filler, mode = d.pick(0, 0, 0, 0, 2), d.pick(None, None, None, "constant", "edge")
    if d.opset < 11:
        name = d.op("Pad", x, pads=pads, value=float(filler) if filler else None, mode=mode)
    else:
        name = d.op("Pad", x, d.ints(pads), *([d.constant(filler)] if filler or d.maybe() else []), mode=mode)
    return Tensor(name, tuple(None if pads[a] or pads[a + x.rank] else dim for a, dim in enumerate(x.dims)))


@pattern(LAYOUT, _TENSORS, types="fd")
def pad(d: Draft, x: Tensor) -> Tensor:
    return padded(d, x, [d.pick(0, 0, 0, 0, 1, 2, -1) for _ in range(2 * x.rank)])


@pattern(LAYOUT, _TENSORS, first_opset=9, weight=2)
def stretch(d: Draft, x: Tensor) -> Tensor:
    kind = d.pick(0, 1, 2, 3)
    if kind == 0:
        times = [d.pick(1, 1, 1, 2) for _ in x.dims]
        return Tensor(d.op("Tile", x, d.ints(times)), tuple(n and n * t for n, t in zip(x.dims, times, strict=True)))
    if kind == 1:
        return d.like("Add", x, d.cast(d.op("ConstantOfShape", d.op("Shape", x))))
    if kind == 2:
        return d.like("Expand", x, d.pick(d.op("Shape", x), d.ints(d.fitting_shape(x))))
    target = d.op("Concat", computed_size(d, x), d.ints([1] * x.rank), axis=0)
    return Tensor(d.op("Expand", x, target), (None, *x.dims))


@pattern(LAYOUT, range(1, 5), first_opset=11)
def positions(d: Draft, x: Tensor) -> Tensor:
    limit = d.op("Reshape", computed_size(d, x), d.ints([]))
    steps = d.cast(d.op("Range", d.ints(d.pick(0, 0, 1)), limit, d.ints(d.pick(1, 1, 2))))
    if d.dtype.char in "fd" and d.maybe(0.3):
        steps = d.op("Range", d.constant(0), d.constant(d.pick(0.3, 0.7, 1, 0.9)), d.constant(d.pick(0.1, 0.3)))
    return Tensor(d.op("Add", unsqueezed(d, x, x.rank), steps), (*x.dims, None))


@pattern(LAYOUT, range(6), weight=4)
def broadcast(d: Draft, x: Tensor) -> Tensor:
    """Against another tensor, whose sizes may be equal, 1 or neither."""

    def fits(other: Tensor) -> bool:
        return all(a == b or 1 in (a, b) for a, b in zip(x.dims[::-1], other.dims[::-1], strict=False))

    shape = [d.pick(2, 3) if dim == 1 else d.pick(1, dim or 1) for dim in (1, *x.dims)[d.chance.randint(0, x.rank) :]]
    others = [other for other in d.visible if fits(other)]
    other = d.chance.choice(others) if others and d.maybe(0.7) else Tensor(d.constant(d.random(shape)), (*shape,))
    rank = max(x.rank, other.rank)
    pairs = zip(*((1,) * (rank - tensor.rank) + tensor.dims for tensor in (x, other)), strict=True)
    name = d.either_way(d.pick("Add", "Sub", "Sub", "Mul"), x, other).name
    return Tensor(name, tuple(b if a == 1 else a for a, b in pairs))


@pattern(LAYOUT, range(1, 5))
def high_rank(d: Draft, x: Tensor) -> Tensor:
    held = x.rank
    while x.rank < 5 or (x.rank < 6 and d.maybe()):
        x = unsqueezed(d, x, d.chance.randint(0, x.rank))
    x = d.like("Abs", transposes(d, broadcast(d, x) if x.rank < 6 else x))
    return Tensor(d.op("Reshape", x, d.ints([1] * (held - 1) + [-1])), (*[1] * (held - 1), _product(x.dims)))


@pattern(LAYOUT, _TENSORS, first_opset=11)
def sequence(d: Draft, x: Tensor) -> Tensor:
    axis = d.axis_of(x)
    items = d.op("SequenceConstruct", x) if d.maybe() else d.op("SplitToSequence", x, axis=axis)
    items = d.op("SequenceInsert", items, d.op("Concat", x, x, axis=axis))
    name = (
        d.op("SequenceAt", items, d.ints(d.pick(0, -1))) if d.maybe() else d.op("ConcatFromSequence", items, axis=axis)
    )
    return Tensor(name, with_dim(x.dims, axis, None))
