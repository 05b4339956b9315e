"""Runs graph JSON in NumPy. It shares no shape logic with the passes, so that it can judge them."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from core.formats.graph_json.parameters import coefficients
from core.graph.graph import Node, Value
from core.graph.model import Feeds, Fragment, RunError
from core.graph.shapes import Dim
from core.graph.tensor import Array

RUNTIME = f"numpy {np.__version__}"


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b))


_FUNCTIONS: dict[str, Callable[[Array, Array], Any]] = {
    "sum": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": np.maximum,
    "min": np.minimum,
    "pow": lambda a, b: np.power(a.astype(np.float64), b.astype(np.float64)).astype(a.dtype),
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "squared_diff": lambda a, b: np.square(a - b),
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
}


class Evaluator:
    def __init__(self, fragment: Fragment) -> None:
        for node in fragment.nodes:
            if node.domain:
                raise RunError(f"layer {node.name!r} has the type {node.op!r}, whose meaning is not known here")
        self._fragment = fragment

    def run(self, feeds: Feeds) -> dict[str, Any]:
        arrays: dict[Value, Array] = {value: feeds[value.name] for value in self._fragment.inputs}
        sizes: dict[Dim, int] = {}
        for value, array in arrays.items():
            sizes |= dict(zip(value.shape or (), array.shape, strict=False))
        unread = {value: len(value.uses) for node in self._fragment.nodes for value in node.outputs}
        wanted = set(self._fragment.outputs)
        for node in self._fragment.nodes:
            try:
                operands = [value.constant.array() if value.constant else arrays[value] for value in node.operands]
                for port, shape in node.new_shapes.items():
                    operands[port] = _reshaped(operands[port], _concrete(shape, sizes))
                with np.errstate(all="ignore"):
                    result = arrays[node.output] = np.asarray(_evaluate(node, operands, sizes))
            except (ValueError, TypeError, OverflowError) as error:
                raise RunError(f"{node.op} {node.name!r}: {error}") from error
            sizes = dict(zip(node.output.shape or (), result.shape, strict=False)) | sizes
            for value in node.operands:
                unread[value] = unread.get(value, -1) - 1
                if unread[value] == 0 and value not in wanted:
                    del arrays[value]
        return {v.name: v.constant.array() if v.constant else arrays[v] for v in self._fragment.outputs}


def _concrete(shape: Sequence[Dim], sizes: dict[Dim, int]) -> list[int]:
    return [sizes.get(dim, -1) if isinstance(dim, str) else -1 if dim is None else dim for dim in shape]


def _reshaped(array: Array, dims: list[int]) -> Array:
    """Beside a size of 0, which both shapes have, -1 stands for what it would at any other size."""
    if -1 in dims and 0 in dims:
        rest = 0 if array.shape.count(0) > dims.count(0) else math.prod(filter(None, array.shape))
        dims = [rest // -math.prod(filter(None, dims)) if dim == -1 else dim for dim in dims]
    return array.reshape(dims)


def _evaluate(node: Node, operands: list[Array], sizes: dict[Dim, int]) -> Any:
    first, attrs = operands[0], node.attrs
    if node.op == "Eltwise":
        if weights := coefficients(node):
            first, *_ = operands = [_weighted(*pair) for pair in zip(operands, weights, strict=True)]
        rest = [_placed(first, operand, attrs["auto_broadcast"], attrs["axis"]) for operand in operands[1:]]
        return reduce(lambda a, b: np.asarray(_FUNCTIONS[attrs["operation"]](a, b)), rest, first)
    if node.op == "Power":
        scaled = attrs["scale"] * first
        shifted = scaled + attrs["shift"] if attrs["shift"] else scaled  # Adding 0 would turn -0.0 into 0.0.
        return np.asarray(shifted if attrs["power"] == 1 else shifted ** float(attrs["power"])).astype(first.dtype)
    if node.op == "Reshape":
        return _reshaped(first, _concrete(attrs["shape"], sizes))
    if node.op == "Broadcast":
        return np.broadcast_to(first, _concrete(attrs["shape"], sizes))
    return first


def _weighted(operand: Array, weight: float) -> Array:
    factor = np.array(weight if operand.dtype.kind == "f" else int(weight)).astype(operand.dtype)
    return np.asarray(operand * factor)


def _placed(a: Array, b: Array, rule: str, axis: int | None) -> Array:
    if rule == "none" and a.shape != b.shape:
        raise ValueError(f"the rule is none, and the shapes are {a.shape} and {b.shape}")
    if rule != "pdpd":
        return b
    start = a.ndim - b.ndim if axis in (None, -1) else axis
    assert start is not None
    dims = (*(1,) * start, *b.shape, *(1,) * a.ndim)[: a.ndim]
    return np.broadcast_to(b.reshape(dims), a.shape)
