"""Writes what replaces an ONNX node op by op: `f("Mul", x, f("Sigmoid", x))`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from core.engine.context import Context
from core.engine.matching import has_plain_attributes
from core.formats.onnx.ops import first_axes_input_opset
from core.graph.builder import Attribute
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import is_static
from core.graph.tensor import Array, DType, is_plain

Operand = Value | float | list[int] | Array | None
"""A number takes the type of the data beside it, a list is one of int64, and an array stays as it is."""


class Formula:
    def __init__(self, node: Node, ctx: Context) -> None:
        if not has_plain_attributes(node):
            raise Declined("an attribute is set by the function's callers")
        if fault := ctx.ops.why_malformed(node):
            raise Declined(f"it {fault}")
        self._node, self._ctx = node, ctx

    def __call__(self, op: str, *operands: Operand, **attributes: Attribute) -> Value:
        name = f"{self._node.name}/{op}"
        data = [value for value in operands if isinstance(value, Value) and value.dtype != "bool"]
        beside = data[0] if data else self._node.output
        inputs = [self._value(operand, beside, f"{name}/operand{port}") for port, operand in enumerate(operands)]
        return self._shared(self._ctx.build.op(op, inputs, name, self._node, **attributes))

    def constant(self, data: Array | float, dtype: DTypeLike) -> Value:
        return self._ctx.build.constant(data, dtype, f"{self._node.name}/constant")

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        if value.dtype == dtype:
            return value
        if value.constant:
            return self.constant(value.constant.array(), dtype)
        return self._shared(self._ctx.build.cast(value, np.dtype(dtype), f"{self._node.name}/Cast"))

    def reduce(self, op: str, value: Value, axes: Sequence[int], keeps_axes: bool = True) -> Value:
        if self._ctx.ops.has_opset(first_axes_input_opset(op)):
            return self(op, value, list(axes), keepdims=int(keeps_axes))
        return self(op, value, axes=list(axes), keepdims=int(keeps_axes))

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        return self._ctx.build.reshape(value, tuple(shape), f"{self._node.name}/Reshape")

    def transpose(self, value: Value, permutation: Sequence[int]) -> Value:
        if list(permutation) == sorted(permutation):
            return value
        return self._ctx.build.transpose(value, permutation, f"{self._node.name}/Transpose")

    def cut(self, value: Value, axis: int, start: int, stop: int) -> Value:
        return self._ctx.build.slice(value, {axis: slice(start, stop)}, f"{self._node.name}/Slice")

    def result(self, value: Value) -> Value:
        """Wraps an unchanged operand in a node, since the result needs a name of its own."""
        return value if value.graph is None else self("Identity", value)

    def _value(self, operand: Operand, beside: Value, name: str) -> Value | None:
        if operand is None or isinstance(operand, Value):
            return operand
        if isinstance(operand, np.ndarray):
            return self._ctx.build.constant(operand, operand.dtype, name)
        dtype = np.dtype(np.int64) if isinstance(operand, list) else type_of(beside)
        return self._ctx.build.constant(operand, dtype, name)

    def _shared(self, value: Value) -> Value:
        """Builds equal nodes only once, so that layers with the same mask or angles share the work."""
        assert value.producer is not None
        value.producer.shared_as = self._ctx.ops.signature(value.producer)
        return value


def type_of(value: Value) -> DType:
    if value.dtype is None or not is_plain(value.dtype):
        raise Declined(f"the type of {value.name!r} is not known, or is no plain number")
    return value.dtype


def rank_of(value: Value) -> int:
    if value.rank is None:
        raise Declined(f"the rank of {value.name!r} is not known")
    return value.rank


def sizes_of(value: Value, *axes: int) -> tuple[int, ...]:
    """Along these axes, or along all. Declines unless they are static and above 0."""
    shape = value.shape and (tuple(value.shape[axis] for axis in axes) if axes else value.shape)
    if not is_static(shape) or 0 in shape:
        raise Declined(f"{value.name!r} may be empty or of any size; pin the shapes with `input_shapes`")
    return shape


def only_first_result(node: Node) -> list[None]:
    """Stands for the other results. Declines if one is read."""
    if any(value.uses for value in node.outputs[1:]):
        raise Declined("its further results are read too")
    return [None] * (len(node.outputs) - 1)
