"""Follows the elements of small integer tensors through shape arithmetic."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from onnx import numpy_helper

from core.formats.onnx.inference.shape_rules import slice_arguments, slice_range
from core.formats.onnx.inference.symbols import Symbols
from core.formats.onnx.ops import RESHAPING
from core.graph.contents import contents_of, ints_in
from core.graph.graph import Node
from core.graph.shapes import Dim, is_static
from core.graph.tensor import Array, DType


def infer_contents(node: Node, shape: tuple[int, ...], symbols: Symbols) -> Array | None:
    """The first output's elements, given that it is small and has this shape."""
    found = _contents(node, shape, symbols)
    if found is None:
        return None
    contents = np.array(found, dtype=object).reshape(shape)
    dtype = node.output.dtype
    assert dtype is not None
    if dtype.kind == "b":
        return None if any(isinstance(element, str) for element in contents.flat) else contents
    lowest, highest = _limits_of(dtype)
    for element in contents.flat:
        # A number that the type cannot hold would wrap around, and a size may not fit a narrow or unsigned type.
        if isinstance(element, int) and not lowest <= element <= highest:
            return None
        if isinstance(element, str) and (dtype.kind == "u" or dtype.itemsize < 4):
            return None
    return contents


@cache
def _limits_of(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _contents(node: Node, shape: tuple[int, ...], symbols: Symbols) -> Any:
    op, source = node.op, node.operands[0]
    if op == "Shape":
        return None if source.shape is None else source.shape[node.attrs.get("start") : node.attrs.get("end")]
    if op == "Size":
        return None if source.shape is None else [symbols.product(source.shape)]
    if op == "ConstantOfShape":
        return np.full(shape, numpy_helper.to_array(node.attrs["value"].t).item(), dtype=object)
    if op == "Range":
        bounds = [ints_in(value) for value in node.inputs]
        return list(range(*(bound[0] for bound in bounds if bound))) if all(bounds) else None
    arrays = [contents_of(value) for value in node.operands]
    if op == "Concat":
        parts = [_or_unknown(array, value.shape) for array, value in zip(arrays, node.operands, strict=True)]
        return np.concatenate(parts, node.attrs.get("axis", 1))
    data = arrays[0]
    if data is None:
        return None
    if op in RESHAPING:
        return data
    if op in ("Cast", "CastLike"):
        to_truth = node.output.dtype == np.bool_
        return [(bool(e) if to_truth else int(e)) if isinstance(e, int) else e for e in data.flat]
    if op == "Expand":
        return np.broadcast_to(data, shape)
    if op == "Transpose":
        return data.transpose(node.attrs.get("perm"))
    if op == "Gather":
        indices = ints_in(node.inputs[1])
        return None if indices is None else np.take(data, indices, node.attrs.get("axis", 0))
    if op == "Slice":
        return _slice(node, data)
    if op == "ReduceProd" and data.ndim == 1 and np.prod(shape) == 1:
        return [symbols.product(data)]
    function = _elementwise(op, symbols)
    if function is None or "broadcast" in node.attrs or any(array is None for array in arrays):
        return None
    return [function(*elements) for elements in np.broadcast(*arrays)]  # type: ignore[arg-type]


def _or_unknown(array: Array | None, shape: Any) -> Array:
    return np.full(shape, None, dtype=object) if array is None else array


def _slice(node: Node, data: Array) -> Array | None:
    cuts = slice_arguments(node)
    for cut in cuts or ():
        if not is_static(cut):
            return None
        axis, start, end, step = cut
        if (taken := slice_range(data.shape[axis], start, end, step)) is None:
            return None
        data = np.take(data, list(taken), axis)
    return data if cuts else None


def _elementwise(op: str, symbols: Symbols) -> Callable[..., Dim] | None:
    def greater(a: Dim, b: Dim) -> bool | None:
        if symbols.at_least(symbols.subtract(a, b), 1):
            return True
        return False if symbols.at_least(symbols.subtract(b, a), 0) else None

    def equal(a: Dim, b: Dim) -> bool | None:
        if a is not None and a == b:
            return True
        return False if greater(a, b) or greater(b, a) else None

    def divide(a: Dim, b: Dim) -> Dim:
        # ONNX rounds toward zero, which is rounding down only where nothing is negative.
        return symbols.divide(a, b) if symbols.at_least(a, 0) and symbols.at_least(b, 0) else None

    functions: dict[str, Callable[..., Dim]] = {
        "Add": symbols.add,
        "Sub": symbols.subtract,
        "Mul": symbols.multiply,
        "Div": divide,
        "Neg": lambda a: symbols.multiply(a, -1),
        "Equal": equal,
        "Greater": greater,
        "Less": lambda a, b: greater(b, a),
        "Not": lambda a: None if a is None else not a,
        "Where": lambda condition, a, b: None if condition is None else a if condition else b,
    }
    return functions.get(op)
