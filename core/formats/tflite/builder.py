"""Proposes TFLite operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core.formats.tflite.kernels import check_has_kernel
from core.formats.tflite.ops import OperatorRecord, new_code, new_operator, options_of
from core.formats.tflite.tensors import (
    is_variable,
    new_record,
    quantization_of,
    record_like,
    signature_of,
)
from core.formats.tflite.versions import lowest_version
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Shape, inserted_axes, is_static, pad_left, show
from core.graph.tensor import Tensor


class Builder:
    def constant(self, data: Any, dtype: DTypeLike, name: str, like: Value | None = None) -> Value:
        """`like` lends its quantization."""
        tensor = Tensor.of(np.array(data, dtype))
        record = new_record(tensor.dtype) if like is None else record_like(like, tensor.shape)
        return Value(name, tensor.dtype, tensor.shape, tensor, record)

    def op(
        self,
        op: str,
        inputs: Sequence[Value | None],
        name: str,
        *,
        shape: Shape | None,
        like: Value,
        shared: bool = False,
        **options: Any,
    ) -> Value:
        """`like` lends its type and quantization. A `shared` node is built once for all who need it."""
        if op in ("ADD", "SUB") and like.dtype == "int16":
            # Without options, the runtime reads every field as 0, and not as the schema's default.
            options.setdefault("potScaleInt16", False)
        operator = new_operator(op, options)
        output = Value(name, like.dtype, shape, source=record_like(like, shape))
        node = Node(op, name, list(inputs), [output], attrs=options_of(operator))
        check_has_kernel(node)
        node.source = OperatorRecord(operator, new_code(op, lowest_version(node)), is_new=True)
        # A variable may have changed between two of its readers.
        if shared and not any(map(is_variable, node.operands)):
            node.shared_as = (repr(node.attrs), shape, like.dtype, quantization_of(output))
        return output

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        check_channels_stay(value, shape)
        dims = signature_of(shape) or []
        if is_static(shape) or (dims.count(-1) == 1 and 0 not in dims):
            target = self.constant(dims, np.int32, f"{name}/shape")
            return self.op("RESHAPE", [value, target], name, shape=shape, like=value, shared=True, newShape=dims)
        held = value.shape
        if held is None or (axes := inserted_axes(held, shape)) is None:
            raise Declined(f"no RESHAPE takes {show(held)} to {show(shape)} for every size")
        for axis in axes:
            held = (*held[:axis], 1, *held[axis:])
            step = name if axis == axes[-1] else f"{name}/axis{axis}"
            inputs = [value, self.constant(axis, np.int32, f"{step}/axis")]
            value = self.op("EXPAND_DIMS", inputs, step, shape=held, like=value, shared=True)
        return value

    def tile(self, value: Value, shape: Shape, name: str) -> Value:
        """Stretches a value that has the rank of `shape`."""
        multiples = self.constant(multiples_for(value, shape), np.int32, f"{name}/multiples")
        return self.op("TILE", [value, multiples], name, shape=shape, like=value, shared=True)

    def broadcast_to(self, value: Value, shape: tuple[int, ...], name: str) -> Value:
        target = self.constant(shape, np.int32, f"{name}/shape")
        return self.op("BROADCAST_TO", [value, target], name, shape=shape, like=value, shared=True)


def multiples_for(value: Value, shape: Shape) -> list[int]:
    """How often the value repeats along each axis of `shape`. Declines if that is known only at run time."""
    assert value.shape is not None
    multiples = []
    for axis, (held, dim) in enumerate(zip(pad_left(value.shape, len(shape)), shape, strict=True)):
        if dim is not None and held == dim:
            multiples.append(1)
        elif held == 1 and isinstance(dim, int):
            multiples.append(dim)
        else:
            raise Declined(
                f"how far {value.name!r} {show(value.shape)} stretches along axis {axis} of {show(shape)} "
                "is known only at run time"
            )
    return multiples


def check_channels_stay(value: Value, shape: Shape) -> None:
    """A reshape must leave the elements of a per-channel tensor with their scales."""
    quantization = quantization_of(value)
    if quantization and quantization.axis is not None:
        from_channels = (value.shape or ())[quantization.axis :]
        if not from_channels or shape[-len(from_channels) :] != from_channels:
            raise Declined(f"{value.name!r} is quantized per channel, and {show(shape)} would mix its channels")
