"""One node with constant arguments that reshapes a tensor of any size."""

import numpy as np

from core.formats.onnx.inference.reshape_rule import open_axis
from core.formats.onnx.nodes import NodeFactory
from core.graph.graph import Node, Value
from core.graph.shapes import Shape, inserted_axes, is_static

_FIRST_RESHAPE_INPUT_OPSET = 5
_FIRST_FLATTEN_OF_ANY_TYPE_OPSET = 9


def single_reshape(value: Value, shape: Shape, name: str, like: Node, nodes: NodeFactory) -> Value | None:
    held = value.shape
    if held is not None and not is_static(shape):
        for op, axes in (("Unsqueeze", inserted_axes(held, shape)), ("Squeeze", inserted_axes(shape, held))):
            if axes and None not in held:
                return nodes.with_axes(op, value, axes, name)
    # To Reshape, 0 means "as in the operand" and -1 "the rest".
    copied = [dim is not None and (held or ())[axis : axis + 1] == (dim,) for axis, dim in enumerate(shape)]
    target = [dim if isinstance(dim, int) else 0 if same else -1 for dim, same in zip(shape, copied, strict=True)]
    if target.count(-1) > 1 or 0 in shape or nodes.opset < _FIRST_RESHAPE_INPUT_OPSET:
        return None
    if -1 not in target or can_leave_open(target.index(-1), shape, like, nodes):
        result = nodes.op("Reshape", [value, nodes.constant(target, np.int64, f"{name}/shape")], name, like=like)
    elif (axis := _flattening_axis(held, shape, nodes)) is not None:
        result = nodes.op("Flatten", [value], name, like=like, axis=axis)
    else:
        return None
    result.shape = shape
    return result


def can_leave_open(axis: int, shape: Shape, like: Node, nodes: NodeFactory) -> bool:
    """Whether -1 can stand for this size wherever `like` runs. Beside a size of 0 it is an error."""
    if like.op == "Reshape" and like.output.shape == shape and open_axis(like) == axis:
        return True
    return all(nodes.symbols.at_least(size, 1) for other, size in enumerate(shape) if other != axis)


def _flattening_axis(shape: Shape | None, matrix: Shape, nodes: NodeFactory) -> int | None:
    """The `axis` with which Flatten turns the one shape into the other."""
    if shape is None or None in matrix or nodes.opset < _FIRST_FLATTEN_OF_ANY_TYPE_OPSET:
        return None
    product = nodes.symbols.product
    return next((a for a in range(len(shape) + 1) if (product(shape[:a]), product(shape[a:])) == matrix), None)
