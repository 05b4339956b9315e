"""Adds what the stated shapes leave open: which dynamic dimensions are equal, and which tensors are scalars."""

import itertools
import math

from core.formats.tflite.ops import POINTWISE, operation_of
from core.graph.contents import ints_in
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.shapes import ANONYMOUS, NUMPY, BroadcastError, Dim, Shape, output_shape

_KEEP_SHAPE = (*POINTWISE, "CUMSUM", "L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX")
_KEEP_BATCH = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
)
_REDUCE = ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")


def refine_shapes(graph: Graph) -> None:
    """The runtime computes every inner shape anew, so a derived dimension outranks a stated one."""
    names = (f"{ANONYMOUS}{graph.source.index}.{number}" for number in itertools.count())

    def settle(value: Value, derived: Shape | None = None) -> None:
        if derived is not None:
            stated = value.shape if value.shape is not None and value.rank == len(derived) else derived
            value.shape = tuple(old if new is None else new for old, new in zip(stated, derived, strict=True))
        if value.shape is not None:
            value.shape = tuple(next(names) if dim is None else dim for dim in value.shape)

    for value in graph.inputs:
        settle(value)
    for node in graph.nodes:
        derived = _derive(node)
        for output in node.outputs:
            settle(output, derived)


def _derive(node: Node) -> Shape | None:
    """The shape of each of the node's outputs, with None for a dimension that is left as stated."""
    if operation_of(node):
        shapes = [value.shape for value in node.operands if value.shape is not None]
        try:
            return output_shape(shapes, NUMPY) if len(shapes) == len(node.inputs) else None
        except BroadcastError:
            return None
    first = node.input(0)
    if node.domain or first is None or (shape := first.shape) is None:
        return None
    if node.op in _KEEP_SHAPE:
        return shape
    if node.op in _KEEP_BATCH and len(shape) == 4:
        return (shape[0], None, None, None)
    if node.op == "RANK" or (node.op == "UNPACK" and len(shape) == 1):
        return ()
    if node.op == "SQUEEZE" and set(shape) <= {1} and len(node.attrs.get("squeezeDims") or shape) == len(shape):
        return ()
    if node.op == "STRIDED_SLICE" and not (node.attrs.get("ellipsisMask") or node.attrs.get("newAxisMask")):
        return tuple(None for axis in range(len(shape)) if not node.attrs.get("shrinkAxisMask", 0) >> axis & 1)
    if node.op == "GATHER" and len(shape) == 1 and (indices := node.input(1)):
        return indices.shape
    given = ints_in(node.input(1)) if is_op(node, "RESHAPE", "EXPAND_DIMS", "TILE", "TRANSPOSE", *_REDUCE) else None
    return None if given is None else _derive_from_list(node, shape, given)


def _derive_from_list(node: Node, shape: Shape, given: list[int]) -> Shape | None:
    rank = len(shape)
    if node.op == "RESHAPE":
        return _reshaped(shape, given) if node.operands[1].rank == 1 else None
    if node.op == "EXPAND_DIMS" and len(given) == 1:
        axis = given[0] % (rank + 1)
        return (*shape[:axis], 1, *shape[axis:])
    if node.op == "TILE" and len(given) == rank:
        return tuple(_times(dim, multiple) for dim, multiple in zip(shape, given, strict=True))
    if not all(-rank <= axis < rank for axis in given):
        return None
    if node.op == "TRANSPOSE":
        return tuple(shape[axis] for axis in given)
    if node.op in _REDUCE:
        axes, keep = {axis % rank for axis in given}, node.attrs.get("keepDims")
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape) if keep or axis not in axes)
    return None


def _times(dim: Dim, multiple: int) -> Dim:
    return dim * multiple if isinstance(dim, int) else dim if multiple == 1 else None


def _reshaped(shape: Shape, target: list[int]) -> Shape:
    dynamic = [dim for dim in shape if not isinstance(dim, int)]
    held = math.prod(dim for dim in shape if isinstance(dim, int))
    placed = math.prod(dim for dim in target if dim >= 0)
    left_open = dynamic[0] if len(dynamic) == 1 and held == placed else None
    return tuple(dim if dim >= 0 else left_open for dim in target)
