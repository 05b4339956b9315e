"""Other shapes for the same elements. Only the batch may be dynamic, and then it stays an axis of its own."""

import math
from collections.abc import Sequence

from core.engine.context import Context
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined
from core.graph.shapes import Dim, Shape, is_static


def fixed_sizes(shape: Shape | None) -> tuple[int, ...]:
    if not is_static(shape):
        raise Declined("its shapes are not constant; pin them with `input_shapes`")
    if 0 in shape:
        raise Declined("its operand or its result is empty")
    return tuple(shape)


def batch_and_rest(value: Value) -> tuple[Dim, tuple[int, ...]]:
    """A dynamic batch, or else 1, and the sizes of all axes, in which a dynamic batch counts as 1."""
    shape = value.shape
    if shape and not isinstance(shape[0], int):
        return shape[0], (1, *fixed_sizes(shape[1:]))
    return 1, fixed_sizes(shape)


def image_shape(value: Value) -> tuple[Dim, int, int, int]:
    if value.shape is None or len(value.shape) != 4:
        raise Declined("its operand is not known to have 4 dimensions")
    height, width, depth = fixed_sizes(value.shape[1:])
    return value.shape[0], height, width, depth


def around(value: Value, first: int, stop: int) -> tuple[Dim, int, int, int]:
    """The shape [batch, outer, middle, inner], whose middle joins the axes from `first` up to `stop`."""
    batch, sizes = batch_and_rest(value)
    if first == 0 and batch != 1:
        raise Declined("it works along a dynamic batch; pin that with `input_shapes`")
    return batch, math.prod(sizes[:first]), math.prod(sizes[first:stop]), math.prod(sizes[stop:])


def with_size(shape: Shape | None, axis: int, size: Dim) -> Shape:
    assert shape is not None
    return (*shape[:axis], size, *shape[axis + 1 :])


def near_square(count: int) -> tuple[int, int]:
    """Two factors, as alike as they can be. The first is the larger."""
    width = next(factor for factor in range(math.isqrt(count), 0, -1) if count % factor == 0)
    return count // width, width


def reshaped(value: Value, shape: Shape | None, name: str, ctx: Context) -> Value:
    """Adds no node if the shape is already right, and merges with a reshape that was just proposed."""
    if shape is None:
        raise Declined("the rank of its result is not known")
    if value.graph is None and value.producer and ctx.ops.operation(value.producer) is Operation.RESHAPE:
        value = value.producer.operands[0]
    if value.shape is not None and _open(value.shape) == _open(shape) and _open(shape).count(None) <= 1:
        return value
    return ctx.build.reshape(value, shape, f"{name}/Reshape")


def copied(value: Value, reader: Node, ctx: Context) -> Value:
    """A tensor of its own, through a reshape that changes nothing."""
    name, shape = f"{reader.name}/Copy", value.shape
    if shape is None or not (copy := ctx.build.single_reshape(value, shape, name, like=reader)):
        raise Declined(f"no RESHAPE copies {value.name!r} for every size; pin the shapes with `input_shapes`")
    return copy


def transposed(value: Value, order: Sequence[int], name: str, ctx: Context) -> Value:
    """A reshape where only axes of size 1 move."""
    assert value.shape is not None
    long_axes = [axis for axis in order if value.shape[axis] != 1]
    if long_axes == sorted(long_axes):
        return reshaped(value, tuple(value.shape[axis] for axis in order), name, ctx)
    return ctx.build.transpose(value, order, f"{name}/Transpose")


def joined(parts: Sequence[Value], axis: int, name: str, ctx: Context) -> Value:
    return parts[0] if len(parts) == 1 else ctx.build.concat(parts, axis, f"{name}/Concat")


def cut(value: Value, ranges: dict[int, range], name: str, ctx: Context) -> Value:
    assert value.shape is not None
    cuts = {axis: slice(r.start, r.stop, r.step) for axis, r in ranges.items() if len(r) != value.shape[axis]}
    return ctx.build.slice(value, cuts, f"{name}/Slice") if cuts else value


def _open(shape: Shape) -> list[int | None]:
    return [dim if isinstance(dim, int) else None for dim in shape]
