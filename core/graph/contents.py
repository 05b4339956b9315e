"""The elements of small integer tensors, which is how graphs compute with shapes."""

import math

from core.graph.graph import Node, Value
from core.graph.shapes import Dim, is_static
from core.graph.tensor import Array

MOST_ELEMENTS = 64
_MOST_ELEMENTS_SCANNED = 1 << 16


def contents_of(value: Value | None) -> Array | None:
    """An array of dimensions, in the value's shape."""
    if value is None:
        return None
    tensor = value.constant
    if value.contents is None and tensor and tensor.dtype.kind in "iub" and tensor.size <= MOST_ELEMENTS:
        value.contents = tensor.array().astype(object)
    return value.contents


def dims_in(value: Value | None) -> list[Dim] | None:
    """The value's elements as a list, unknown ones as None. None if not even their number is known."""
    if (contents := contents_of(value)) is not None:
        return contents.ravel().tolist()
    if value is not None and is_static(value.shape) and len(value.shape) <= 1 and sum(value.shape) <= MOST_ELEMENTS:
        return [None] * math.prod(value.shape)
    return None


def ints_in(value: Value | None) -> list[int] | None:
    """The value's elements, if all are known numbers."""
    dims = dims_in(value)
    return dims if is_static(dims) else None  # type: ignore[return-value]


def ints_given(node: Node, attribute: str, port: int) -> list[int] | None:
    """A list that older operator sets give as an attribute, and newer ones as an input. Empty if it is left out."""
    if attribute in node.attrs:
        given = node.attrs[attribute]
        return given if isinstance(given, list) else None
    return [] if node.input(port) is None else ints_in(node.input(port))


def uniform_number(value: Value | None) -> float | None:
    """The number that all of a constant's elements are."""
    tensor = value.constant if value else None
    if tensor is None or not 0 < tensor.size <= _MOST_ELEMENTS_SCANNED or tensor.dtype.kind == "c":
        return None
    array = tensor.load().reshape(-1)
    return float(array[0]) if len(array) == 1 or (array[0] == array[-1] and (array == array[0]).all()) else None
