"""Gathers and scatters, at a lower rank."""

import math

import numpy as np

from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.tensor import Array
from core.rules.helpers.ranks.folding import Dims, dims_of, fold
from core.rules.helpers.ranks.moving import axis_in, like, sliced
from core.rules.helpers.ranks.views import Views


def gather(node: Node, views: Views) -> Value:
    if node.op in ("GatherND", "GATHER_ND"):
        return _gather_nd(node, views)
    data, indices = node.operands
    shape, count = dims_of(data), math.prod(dims_of(indices))
    axis = axis_in(node.attrs.get("axis", 0), len(shape))
    if batch_axes := node.attrs.get("batchDims"):
        return _gather_by_batch(node, axis, axis_in(batch_axes, len(dims_of(indices)) + (batch_axes > 0)), views)
    result = (*shape[:axis], count, *shape[axis + 1 :])
    if indices.constant:
        picked = indices.constant.array().reshape(-1).astype(np.int64)
        first = int(picked[0]) + shape[axis] * bool(picked[-1] < 0)
        if 0 <= first <= shape[axis] - count and (np.diff(picked) == 1).all():
            return sliced(data, shape, {axis: slice(first, first + count)}, result, views)
    folding = fold(shape, views.limit, [axis])
    inputs = [views.seen_as(data, folding.of(shape)), views.seen_as(indices, (count,))]
    return views.build.restate(node, inputs, folding.of(result), views.name, axis=folding.place(axis))


def _gather_by_batch(node: Node, axis: int, batch_axes: int, views: Views) -> Value:
    data, indices = node.operands
    shape = dims_of(data)
    batch, outer, inner = map(math.prod, (shape[:batch_axes], shape[batch_axes:axis], shape[axis + 1 :]))
    count = math.prod(dims_of(indices)[batch_axes:])
    inputs = [views.seen_as(data, (batch, outer, shape[axis], inner)), views.seen_as(indices, (batch, count))]
    return views.build.restate(node, inputs, (batch, outer, count, inner), views.name, axis=2, batchDims=1)


def _gather_nd(node: Node, views: Views) -> Value:
    if node.attrs.get("batch_dims"):
        raise Declined("it gathers batch by batch")
    data, indices = _rows_and_indices(node, views)
    return views.build.restate(node, [data, indices], (dims_of(indices)[0], dims_of(data)[-1]), views.name)


def scatter_nd(node: Node, views: Views) -> Value:
    data, indices = _rows_and_indices(node, views)
    updates = views.seen_as(node.operands[2], (dims_of(indices)[0], dims_of(data)[-1]))
    return views.build.restate(node, [data, indices, updates], dims_of(data), views.name)


def _rows_and_indices(node: Node, views: Views) -> tuple[Value, Value]:
    """The data with one axis for all that is not indexed, and the indices as a matrix."""
    data, indices = node.operands[:2]
    shape, depth = dims_of(data), dims_of(indices)[-1]
    indexed, row = shape[:depth], math.prod(shape[depth:])
    if depth < views.limit:
        return views.seen_as(data, (*indexed, row)), views.seen_as(indices, (math.prod(dims_of(indices)[:-1]), depth))
    return views.seen_as(data, (math.prod(indexed), row)), like(indices, flat_indices(indices, indexed)[:, None], views)


def flat_indices(indices: Value, sizes: Dims) -> Array:
    """Each row of the constant as one index into axes of these sizes."""
    if indices.constant is None:
        raise Declined(f"its indices into {len(sizes)} axes are computed")
    rows = indices.constant.array().reshape(-1, len(sizes)).astype(np.int64)
    if np.any(rows >= sizes) or np.any(rows < np.negative(sizes)):
        raise Declined("an index is out of range")
    return np.asarray(np.ravel_multi_index(tuple(rows.T), sizes, mode="wrap"))


def by_elements(node: Node, views: Views) -> Value:
    """GatherElements and ScatterElements, whose indices may cover only the start of an axis."""
    shape, covered = dims_of(node.operands[0]), dims_of(node.operands[1])
    axis = axis_in(node.attrs.get("axis", 0), len(shape))
    folding = fold(shape, views.limit, [a for a, size in enumerate(shape) if a == axis or size != covered[a]])
    inputs = [views.seen_as(value, folding.of(dims_of(value))) for value in node.operands]
    return views.build.restate(node, inputs, folding.of(dims_of(node.output)), views.name, axis=folding.place(axis))
