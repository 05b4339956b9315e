"""The shapes that operators give, as far as they hold for every size of the operands."""

import math

from core.formats.tflite.ops import POINTWISE, REDUCTIONS, operation_of
from core.graph.contents import ints_in
from core.graph.graph import Node, is_op
from core.graph.shapes import ANONYMOUS, NUMPY, BroadcastError, Dim, Shape, is_static, output_shape

_KEEP_SHAPE = (*POINTWISE, "CUMSUM", "L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX")
_KEEP_BATCH = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
)


def rank_depends_on_sizes(node: Node) -> bool:
    """Without axes, a SQUEEZE also drops a dynamic dimension whenever that is 1."""
    if not is_op(node, "SQUEEZE") or node.attrs.get("squeezeDims") or not node.operands:
        return False
    return (shape := node.operands[0].shape) is not None and not is_static(shape)


def derive(node: Node) -> Shape | None:
    """The shape of each of the node's outputs. A dimension that is None is left as stated, and `?` is dynamic."""
    if operation_of(node):
        shapes = [value.shape for value in node.operands if value.shape is not None]
        try:
            return output_shape(shapes, NUMPY) if len(shapes) == len(node.inputs) else None
        except BroadcastError:
            return None
    first = node.input(0)
    if first and is_op(node, "RESHAPE", "BROADCAST_TO") and (target := _constant_target(node)) is not None:
        return _reshaped(first.shape, target)
    if node.domain or first is None or (shape := first.shape) is None:
        return None
    if node.op in _KEEP_SHAPE:
        return shape
    if node.op in _KEEP_BATCH and len(shape) == 4:
        size = ints_in(node.input(1)) if node.op.startswith("RESIZE") else None
        return (shape[0], *size, shape[3]) if size and len(size) == 2 else (shape[0], None, None, None)
    if node.op == "SHAPE":
        return (len(shape),)
    if node.op == "RANK" or (node.op == "UNPACK" and len(shape) == 1):
        return ()
    if node.op == "SQUEEZE" and not rank_depends_on_sizes(node):
        named = node.attrs.get("squeezeDims") or [axis for axis, dim in enumerate(shape) if dim == 1]
        return tuple(dim for axis, dim in enumerate(shape) if axis not in named and axis - len(shape) not in named)
    if node.op == "STRIDED_SLICE" and not (node.attrs.get("ellipsisMask") or node.attrs.get("newAxisMask")):
        return tuple(None for axis in range(len(shape)) if not node.attrs.get("shrinkAxisMask", 0) >> axis & 1)
    if node.op == "GATHER" and len(shape) == 1 and (indices := node.input(1)):
        return indices.shape
    given = ints_in(node.input(1)) if is_op(node, "EXPAND_DIMS", "TILE", "TRANSPOSE", *REDUCTIONS) else None
    return None if given is None else _derive_from_list(node, shape, given)


def _derive_from_list(node: Node, shape: Shape, given: list[int]) -> Shape | None:
    rank = len(shape)
    if node.op == "EXPAND_DIMS" and len(given) == 1:
        axis = given[0] % (rank + 1)
        return (*shape[:axis], 1, *shape[axis:])
    if node.op == "TILE" and len(given) == rank:
        return tuple(_times(dim, multiple) for dim, multiple in zip(shape, given, strict=True))
    if not all(-rank <= axis < rank for axis in given):
        return None
    if node.op == "TRANSPOSE":
        return tuple(shape[axis] for axis in given)
    if node.op in REDUCTIONS:
        axes, keep = {axis % rank for axis in given}, node.attrs.get("keepDims")
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape) if keep or axis not in axes)
    return None


def _times(dim: Dim, multiple: int) -> Dim:
    return dim * multiple if isinstance(dim, int) else dim if multiple == 1 else ANONYMOUS if multiple else 0


def packed_target(reshape: Node) -> list[int] | None:
    """A target that PACK puts together from positive constants and one computed size, which is given as -1."""
    target = reshape.input(1)
    if target is None or target.producer is None or not is_op(target.producer, "PACK") or target.dtype != "int32":
        return None
    parts = [ints_in(value) if value.constant and value.shape == () else None for value in target.producer.operands]
    sizes = [part[0] if part else -1 for part in parts]
    return sizes if parts.count(None) == 1 == sum(size < 1 for size in sizes) else None


def _constant_target(node: Node) -> list[int] | None:
    target = node.input(1)
    if target and target.rank == 1 and (node.op != "RESHAPE" or target.dtype == "int32"):
        return (packed_target(node) if node.op == "RESHAPE" else None) or ints_in(target)
    # A RESHAPE without such an operand goes by its options, where old converters wrote a scalar's shape as [0].
    given = node.attrs.get("newShape") if target is None or target.shape is not None else None
    return [] if given == [0] else given


def _reshaped(shape: Shape | None, target: list[int]) -> Shape:
    left_open: Dim = None
    if shape is not None:
        dynamic = [dim for dim in shape if not isinstance(dim, int)]
        held = math.prod(dim for dim in shape if isinstance(dim, int))
        placed = math.prod(dim for dim in target if dim >= 0)
        if dynamic:
            left_open = dynamic[0] if len(dynamic) == 1 and held == placed != 0 else ANONYMOUS
        elif placed:
            left_open = held // placed
    return tuple(dim if dim >= 0 else left_open for dim in target)
