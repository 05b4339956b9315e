"""The ops that move elements, at a lower rank."""

from itertools import accumulate

from numpy.typing import ArrayLike

from core.graph.contents import ints_given, ints_in
from core.graph.graph import Node, Value
from core.graph.operations import Cuts
from core.graph.proposals import Declined
from core.graph.shapes import pad_left
from core.rules.helpers.ranks.folding import Dims, Folding, dims_of, fold
from core.rules.helpers.ranks.views import Views
from core.rules.lowering.split_shrinking_slice import taken_ranges

_NOT_CONSTANT = "its arguments are not constants that fit its operand"


def reshape(node: Node, views: Views) -> Value:
    return views.held(node.operands[0])


def transpose(node: Node, views: Views) -> Value:
    if (permutation := views.ops.permutation(node)) is None:
        raise Declined(_NOT_CONSTANT)
    return views.transposed(node.operands[0], dims_of(node.operands[0]), permutation)


def slice_(node: Node, views: Views) -> Value:
    data, sizes = node.operands[0], dims_of(node.output)
    cuts = views.ops.cuts(node)
    if cuts is None and node.op == "STRIDED_SLICE":
        ranges = taken_ranges(node)
        cuts, sizes = {a: slice(r.start, r.stop, r.step) for a, r in enumerate(ranges)}, tuple(map(len, ranges))
    if cuts is None:
        raise Declined(_NOT_CONSTANT)
    return sliced(data, dims_of(data), cuts, sizes, views)


def sliced(data: Value, shape: Dims, cuts: Cuts, sizes: Dims, views: Views) -> Value:
    def step(seen: Value, folding: Folding, axes: list[int]) -> Value:
        return views.build.slice(seen, {folding.place(axis): cuts[axis] for axis in axes}, views.name)

    changed = [axis for axis, cut in cuts.items() if sizes[axis] < shape[axis] or (cut.step or 1) < 0 < shape[axis] - 1]
    return views.axis_by_axis(data, shape, {axis: sizes[axis] for axis in changed}, step)


def split(node: Node, views: Views) -> list[Value]:
    """Slices, since each of the results may be lowered with another run."""
    data = node.operands[node.op == "SPLIT"]
    shape = dims_of(data)
    port = {"SPLIT": 0, "SPLIT_V": 2}.get(node.op)
    if not (given := [node.attrs.get("axis", 0)] if port is None else ints_in(node.input(port))):
        raise Declined(_NOT_CONSTANT)
    check_one_grid([data, *node.outputs], views)
    axis = axis_in(given[0], len(shape))
    sizes = [1 if node.op == "UNPACK" else dims_of(piece)[axis] for piece in node.outputs]
    if sum(sizes) != shape[axis]:
        raise Declined("its results do not add up to its operand")
    return [
        sliced(data, shape, {axis: slice(stop - size, stop)}, (*shape[:axis], size, *shape[axis + 1 :]), views)
        for size, stop in zip(sizes, accumulate(sizes), strict=True)
    ]


def concat(node: Node, views: Views) -> Value:
    full = dims_of(node.output)
    axis = axis_in(node.attrs.get("axis", 0), len(full))
    folding = fold(full, views.limit, [axis])
    if node.op == "PACK":
        check_one_grid([*node.operands, node.output], views)
        piece = folding.of((*full[:axis], 1, *full[axis + 1 :]))
        return views.build.concat([views.seen_as(v, piece) for v in node.operands], folding.place(axis), views.name)
    pieces = [views.seen_as(value, folding.of(dims_of(value))) for value in node.operands]
    return views.build.restate(node, pieces, folding.of(full), views.name, axis=folding.place(axis))


def broadcast(node: Node, views: Views) -> Value:
    data, full = node.operands[0], dims_of(node.output)
    return views.stretched(data, pad_left(dims_of(data), len(full)), full)


def tile(node: Node, views: Views) -> Value:
    data, full = node.operands[0], dims_of(node.output)
    shape = dims_of(data)
    if len(ints_in(node.input(1)) or ()) != len(shape):
        raise Declined(_NOT_CONSTANT)
    check_one_grid([data, node.output], views)

    def step(seen: Value, folding: Folding, axes: list[int]) -> Value:
        multiples = [full[axis] // size if axis in axes else 1 for axis, size in enumerate(shape)]
        return views.build.tile(seen, folding.of(multiples), views.name)

    return views.axis_by_axis(data, shape, {a: size for a, size in enumerate(full) if size != shape[a]}, step)


def pad(node: Node, views: Views) -> Value:
    data, full = node.operands[0], dims_of(node.output)
    check_one_grid([data, node.output], views)
    margins = margins_of(node, len(full))

    def step(seen: Value, folding: Folding, axes: list[int]) -> Value:
        placed = {folding.place(axis): margins[axis] for axis in axes}
        pairs = [placed.get(place, (0, 0)) for place in range(len(folding.groups))]
        shape = tuple(size + sum(pair) for size, pair in zip(dims_of(seen), pairs, strict=True))
        by_side = [pair[side] for side in (0, 1) for pair in pairs]
        if "pads" in node.attrs:
            return views.build.restate(node, [seen], shape, views.name, pads=by_side)
        given = like(node.operands[1], by_side if node.op == "Pad" else pairs, views)
        return views.build.restate(node, [seen, given, *node.inputs[2:3]], shape, views.name)

    return views.axis_by_axis(data, dims_of(data), {a: full[a] for a, pair in margins.items() if any(pair)}, step)


def margins_of(pad: Node, rank: int) -> dict[int, tuple[int, int]]:
    numbers, axes = ints_given(pad, "pads", 1), ints_given(pad, "axes", 3)
    if not numbers or axes is None or len(numbers) != 2 * (count := len(axes) or rank):
        raise Declined(_NOT_CONSTANT)
    sides = (numbers[:count], numbers[count:]) if pad.op == "Pad" else (numbers[::2], numbers[1::2])
    return {
        axis_in(axis, rank): (before, after) for axis, before, after in zip(axes or range(rank), *sides, strict=True)
    }


def reverse(node: Node, views: Views) -> Value:
    data, shape = node.operands[0], dims_of(node.output)
    if (axes := ints_in(node.input(1))) is None:
        raise Declined(_NOT_CONSTANT)
    check_one_grid([data, node.output], views)
    for axis in axes:
        folding = fold(shape, views.limit, [axis_in(axis, len(shape))])
        inputs = [
            views.seen_as(data, folding.of(shape)),
            like(node.operands[1], [folding.place(axis % len(shape))], views),
        ]
        data = views.build.restate(node, inputs, folding.of(shape), views.name)
    return views.held(data)


def axis_in(axis: object, rank: int) -> int:
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Declined(_NOT_CONSTANT)
    return axis % rank


def like(argument: Value, numbers: ArrayLike, views: Views) -> Value:
    """Other numbers for a constant argument."""
    assert argument.dtype is not None
    return views.build.constant(numbers, argument.dtype, f"{views.name}/argument")


def check_one_grid(values: list[Value], views: Views) -> None:
    if len({views.ops.annotation(value) for value in values}) > 1:
        raise Declined("it moves integers between tensors of different scales")
