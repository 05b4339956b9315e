"""Shapes and types of the known layer types."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from core.base.errors import InvalidModelError
from core.formats.graph_json.layers import GIVE_TRUTH, EltwiseParams
from core.graph.graph import Node
from core.graph.shapes import BroadcastError, Dim, Shape, is_static, output_shape, pad_left, show


def broadcast_of(node: Node) -> EltwiseParams:
    return EltwiseParams.model_construct(**node.attrs)


def seen_shape(node: Node, port: int) -> Shape | None:
    value = node.inputs[port]
    if value is None or port not in node.new_shapes:
        return value.shape if value else None
    where = f"The `new_shape` of the edge from {value.name!r} to {node.name!r}"
    return resolve(value.shape, node.new_shapes[port], where)


def resolve(shape: Shape | None, target: Shape, where: str) -> Shape:
    """The target with its -1 worked out where that can be done, or an error if the element counts cannot agree."""
    open_axes = [axis for axis, dim in enumerate(target) if dim in (-1, None)]
    if len(open_axes) > 1 or any(isinstance(dim, int) and dim < -1 for dim in target):
        raise InvalidModelError(f"{where} is {list(target)}. It may have sizes, names and one -1.")
    fixed = [dim for axis, dim in enumerate(target) if axis not in open_axes]
    filled = None
    if shape is not None:
        have, want = (math.prod(dim for dim in dims if isinstance(dim, int)) for dims in (shape, fixed))
        names = Counter(dim for dim in shape if not isinstance(dim, int))
        names.subtract(dim for dim in fixed if not isinstance(dim, int))
        left_over = [name for name, count in names.items() for _ in range(abs(count))]
        if not left_over and ((not want or have % want) if open_axes else have != want):
            raise InvalidModelError(f"{where} is {list(target)}, which cannot hold the elements of {show(shape)}.")
        if not left_over and open_axes:
            filled = have // want
        elif len(left_over) == 1 and names[left_over[0]] == 1 and have == want:
            return tuple(left_over[0] if axis in open_axes else dim for axis, dim in enumerate(target))
    return tuple(filled if axis in open_axes else dim for axis, dim in enumerate(target))


def put_sizes(node: Node, sizes: Mapping[Dim, Dim]) -> None:
    """Replaces pinned names by their sizes, wherever the layer and its edges have them."""

    def sized(dims: Any) -> Any:
        if isinstance(dims, list | tuple):
            return type(dims)(map(sized, dims))
        return sizes.get(dims, dims) if isinstance(dims, str) else dims

    def with_sizes(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: sized(given) if key in ("shape", "output_shapes") else given for key, given in fields.items()}

    layer = node.source.layer = with_sizes(node.source.layer)
    if node.op in ("Reshape", "Broadcast") and layer.get("params"):
        layer["params"] = with_sizes(layer["params"])
    node.attrs = with_sizes(node.attrs)
    node.new_shapes = {port: sized(shape) for port, shape in node.new_shapes.items()}
    for output in node.outputs:
        output.shape = sized(output.shape)


def infer(node: Node) -> None:
    shapes = [seen_shape(node, port) for port in range(len(node.inputs))]
    if node.domain:
        return
    output, shape = node.output, shapes[0]
    dtypes = list(dict.fromkeys(value.dtype for value in node.operands if value.dtype is not None))
    if len(dtypes) > 1:
        raise InvalidModelError(
            f"Eltwise {node.name!r} mixes {dtypes[0]} and {dtypes[1]}. Give its operands one `dtype`."
        )
    if node.op == "Eltwise":
        shape = _eltwise(node, shapes)
        dtypes = [np.dtype(np.bool_)] if node.attrs["operation"] in GIVE_TRUTH else dtypes
    elif node.op == "Reshape":
        shape = resolve(shape, tuple(node.attrs["shape"]), f"The `shape` of Reshape {node.name!r}")
    elif node.op == "Broadcast":
        shape = _broadcast(node, shape)
    output.dtype = dtypes[0] if dtypes else output.dtype
    output.shape = _merge(node, shape)


def _eltwise(node: Node, shapes: list[Shape | None]) -> Shape | None:
    if None in shapes:
        return None
    try:
        return output_shape([shape for shape in shapes if shape is not None], broadcast_of(node).broadcast)
    except BroadcastError as error:
        raise InvalidModelError(f"Eltwise {node.name!r}: {error}. Correct one of them.") from error


def _broadcast(node: Node, shape: Shape | None) -> Shape:
    target = tuple(node.attrs["shape"])
    if any(dim is None or (isinstance(dim, int) and dim < 0) for dim in target):
        raise InvalidModelError(
            f"The `shape` of Broadcast {node.name!r} is {list(target)}. It may have sizes and names."
        )
    if shape is not None:
        pairs = zip(pad_left(shape, len(target)), target, strict=False)
        if len(shape) > len(target) or any(is_static(pair) and pair[0] not in (1, pair[1]) for pair in pairs):
            raise InvalidModelError(f"Broadcast {node.name!r}: shape {show(shape)} cannot broadcast to {show(target)}.")
    return target


def _merge(node: Node, inferred: Shape | None) -> Shape | None:
    declared = node.output.shape
    if declared is None or inferred is None:
        return declared if inferred is None else inferred
    pairs = list(zip(declared, inferred, strict=False))
    if len(declared) != len(inferred) or any(is_static(pair) and pair[0] != pair[1] for pair in pairs):
        raise InvalidModelError(
            f"{node.op} {node.name!r} states the shape {show(declared)}, and its inputs give {show(inferred)}."
        )
    return inferred
