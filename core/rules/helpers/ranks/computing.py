"""The ops that compute, at a lower rank."""

import math
from collections.abc import Sequence
from itertools import groupby

from core.engine.matching import sees_operands_as_they_are
from core.formats.onnx.ops import FIRST_SINGLE_AXIS_SOFTMAX_OPSET
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.operations import Operation, Reduction
from core.graph.proposals import Declined
from core.graph.shapes import pad_left
from core.rules.helpers.ranks.folding import Dims, Folding, dims_of, fewest_axes, fold
from core.rules.helpers.ranks.moving import axis_in, like
from core.rules.helpers.ranks.views import Views


def unary(node: Node, views: Views) -> Value:
    value = views.held(node.operands[0])
    if len(shape := dims_of(value)) > views.limit or not shape:
        value = views.seen_as(value, fold(shape, views.limit).of(shape))
    inputs = [value, *node.inputs[1:]]
    if views.ops.operation(node) in (Operation.QUANTIZE, Operation.DEQUANTIZE):
        return views.build.rebuild(node, inputs, value.shape, views.name)
    return views.build.restate(node, inputs, value.shape, views.name)


def elementwise(node: Node, views: Views) -> Value:
    full = dims_of(node.output)
    if not sees_operands_as_they_are(node, views.ops) and any(value.shape != full for value in node.operands):
        raise Declined("it does not place its operands by the numpy rule")
    shapes = [pad_left(dims_of(value), len(full)) for value in node.operands]
    grown = _grown_to_fit(shapes, full, views.limit)
    folding = fold(full, views.limit, kinds=_stretching(grown))
    operands = [
        views.seen_as(views.stretched(value, shape, wider), folding.of(wider))
        for value, shape, wider in zip(node.operands, shapes, grown, strict=True)
    ]
    return views.build.restate(node, operands, folding.of(full), views.name)


def _stretching(shapes: Sequence[Dims]) -> list[tuple[bool, ...]]:
    """For each axis, the operands that stretch along it. Neighbours that agree in this can merge."""
    return [tuple(size == 1 for size in sizes) for sizes in zip(*shapes, strict=True)]


def _grown_to_fit(shapes: list[Dims], full: Dims, limit: int) -> list[Dims]:
    """The operands' shapes, stretched beforehand by as little as lets the axes merge into `limit`."""

    def cost(candidate: list[Dims]) -> tuple[int, int]:
        return max(limit, fewest_axes(full, kinds=_stretching(candidate))), sum(map(math.prod, candidate))

    while cost(shapes)[0] > limit:
        wide = (axis for axis, size in enumerate(full) if size > 1)
        runs = [list(axes) for _, axes in groupby(wide, _stretching(shapes).__getitem__)]
        candidates = [
            [*shapes[:port], tuple(full[a] if a in axes else n for a, n in enumerate(shape)), *shapes[port + 1 :]]
            for port, shape in enumerate(shapes)
            for axes in runs
            if shape[axes[0]] == 1
        ]
        shapes = min(candidates, key=cost)
    return shapes


def reduce(node: Node, views: Views) -> Value:
    data = node.operands[0]
    shape, reduction = dims_of(data), views.ops.reduction(node)
    if reduction is None and (node.input(1) or "axes" in node.attrs or node.attrs.get("noop_with_empty_axes")):
        raise Declined("its axes are not a constant list")
    axes = reduction.axes if reduction else range(len(shape))
    wide = [axis for axis, size in enumerate(shape) if size > 1]
    if fewest_axes(shape, kinds=[axis in axes for axis in range(len(shape))]) > views.limit:
        # Two reductions in turn would round twice.
        last_kept = max(axis for axis in wide if axis not in axes)
        wide.sort(key=lambda axis: 1 if axis in axes else 2 * (axis == last_kept))
        data = views.transposed(data, shape, wide)
    # Reduced neighbours always merge: LiteRT has another quantized kernel for a mean over height and width.
    parts: list[tuple[int, bool]] = []
    for is_reduced, run in groupby(wide, lambda axis: axis in axes):
        sizes = [shape[axis] for axis in run]
        parts += [(size, is_reduced) for size in ([math.prod(sizes)] if is_reduced else sizes)]
    if not any(is_reduced for _, is_reduced in parts):
        parts.insert(max(len(parts) - 1, 0), (1, True))
    merged, apart = tuple(size for size, _ in parts), [place for place, part in enumerate(parts) if part[1]]
    folding = fold(merged, views.limit, apart)
    lowered = Reduction(tuple(map(folding.place, apart)), keeps_axes=True)
    return views.build.reduce(node, views.seen_as(data, folding.of(merged)), lowered, views.name)


def along_axis(node: Node, views: Views) -> Value:
    """An op that treats each line along one axis by itself."""
    data = node.operands[0]
    shape, argument = dims_of(data), node.input(1)
    default = 0 if node.op.startswith("Arg") else -1
    if node.op.endswith("max") and not views.ops.has_opset(FIRST_SINGLE_AXIS_SOFTMAX_OPSET):
        first = axis_in(node.attrs.get("axis", 1), len(shape))
        shape, axis = (*shape[:first], math.prod(shape[first:])), first
    else:
        given = next(iter(ints_in(argument) or ()), None) if argument else node.attrs.get("axis", default)
        axis = axis_in(given, len(shape))
    folding = fold(shape, views.limit, [axis])
    seen, place = views.seen_as(data, folding.of(shape)), folding.place(axis)
    if argument is None:
        return views.build.restate(node, [seen], None, views.name, axis=place)
    result = tuple(size for a, size in enumerate(dims_of(seen)) if a != place or not node.op.startswith("ARG"))
    inputs = [seen, like(argument, [place] if argument.rank else place, views)]
    return views.build.restate(node, inputs, result, views.name)


def along_last_axes(node: Node, views: Views) -> Value:
    """A norm or a dense layer, to which all earlier axes are a batch."""
    data, result = node.operands[0], dims_of(node.output)
    shape = dims_of(data)
    if node.op == "FULLY_CONNECTED" and not node.attrs.get("keepNumDims"):
        rows = views.seen_as(data, (math.prod(result[:-1]), dims_of(node.operands[1])[-1]))
        return views.build.restate(node, [rows, *node.inputs[1:]], result, views.name)
    first = axis_in(node.attrs.get("axis", -1), len(shape))
    if node.op != "FULLY_CONNECTED" and any(len(dims_of(v)) > len(shape) - first for v in node.operands[1:]):
        raise Declined("its scale or bias varies along the batch")
    folding = fold(shape, views.limit, range(first, len(shape)))
    inputs = [views.seen_as(data, folding.of(shape)), *node.inputs[1:]]
    axis = {"axis": first - len(shape)} if "axis" in node.attrs else {}
    return views.build.restate(node, inputs, folding.of(result), views.name, **axis)


def matmul(node: Node, views: Views) -> Value:
    (a, b), result = node.operands, dims_of(node.output)
    left, right = dims_of(a), dims_of(b)
    if len(left) == 1:
        left, result = (1, *left), (*result[:-1], 1, result[-1])
    if len(right) == 1:
        right, result = (*right, 1), (*result, 1)
    left, right = pad_left(left, len(result)), pad_left(right, len(result))
    # Matrices that share their right operand, as grouped queries do their keys, are more rows of one matrix.
    while len(result) > 2 and right[-3] == 1 and not node.attrs.get("adjX"):
        left, right, result = ((*s[:-3], s[-3] * s[-2], s[-1]) for s in (left, right, result))
    batch, room = result[:-2], views.limit - 2
    grown = _grown_to_fit([left[:-2], right[:-2]], batch, room)
    last_two = range(len(batch), len(result))
    folding = fold(result, views.limit, last_two, [*_stretching(grown), None, None])
    operands = [
        _matrices(value, shape, (*wider, *shape[-2:]), folding, views)
        for value, shape, wider in zip((a, b), (left, right), grown, strict=True)
    ]
    return views.build.restate(node, operands, folding.of(result), views.name)


def _matrices(value: Value, shape: Dims, wider: Dims, folding: Folding, views: Views) -> Value:
    if value.shape == shape[-2:] == wider[-2:] and math.prod(wider[:-2]) == 1:
        return value  # Weights stay a plain matrix.
    return views.seen_as(views.stretched(value, shape, wider), folding.of(wider))
