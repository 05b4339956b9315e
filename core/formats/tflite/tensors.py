"""A tensor's record in the file: its type, shape and quantization."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from core.graph.graph import Value
from core.graph.proposals import Declined
from core.graph.quantization import Quantization
from core.graph.shapes import Shape, show
from core.graph.tensor import DType

_PLAIN_TYPES = (
    *("float16", "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
DTYPES: dict[int, DType] = {getattr(schema.TensorType, name.upper()): np.dtype(name) for name in _PLAIN_TYPES}
DTYPES[schema.TensorType.STRING] = np.dtype(object)
TENSOR_TYPES = {dtype: number for number, dtype in DTYPES.items()}
QUANTIZATION_TENSOR_FIELDS = ("scales", "zeroPoints")
"""Where blockwise and multi-axis quantization name other tensors, by index."""


@dataclass
class TensorRecord:
    """A value's `source`."""

    tensor: Any
    index: int | None = None
    """In the subgraph that was read. None for a new tensor."""
    shape: Shape | None = None
    """The value's shape as read. While it has this one, the tensor's own shape fields are written back."""
    is_constant: bool = False


def listed(vector: Any) -> list[Any]:
    """A vector of the schema, which may be absent, a list or an array."""
    return [] if vector is None else vector.tolist() if isinstance(vector, np.ndarray) else list(vector)


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="backslashreplace")


def signature_of(shape: Shape | None) -> list[int] | None:
    return None if shape is None else [dim if isinstance(dim, int) else -1 for dim in shape]


def stated_shape(tensor: Any) -> Shape | None:
    """No dimensions mean a scalar or an unknown rank, and only newer files say which."""
    dims = listed(tensor.shapeSignature) or listed(tensor.shape)
    return tuple(dim if dim >= 0 else None for dim in dims) if dims or tensor.hasRank else None


def parameters_of(value: Value) -> Any:
    return value.source.tensor.quantization if value.source else None


def quantization_of(value: Value) -> Quantization | None:
    parameters = parameters_of(value)
    if parameters is None or not (scales := listed(parameters.scale)):
        return None
    axis = parameters.quantizedDimension if len(scales) > 1 else None
    zero_points = tuple(listed(parameters.zeroPoint))
    return Quantization(value.dtype, tuple(scales), zero_points, axis, value.dtype not in ("int8", "uint8"))


def is_variable(value: Value) -> bool:
    """Whether operators change the tensor in place, as an LSTM does its state."""
    return bool(value.source and value.source.tensor.isVariable)


def new_record(dtype: DType, parameters: Any = None) -> TensorRecord:
    return TensorRecord(schema.TensorT(type=TENSOR_TYPES[dtype], quantization=parameters))


def record_for(grid: Quantization) -> TensorRecord:
    assert grid.dtype is not None
    scales, zero_points = list(grid.scales), list(grid.zero_points)
    parameters = schema.QuantizationParametersT(scale=scales, zeroPoint=zero_points, quantizedDimension=grid.axis or 0)
    return new_record(grid.dtype, parameters)


def record_like(like: Value, shape: Shape | None) -> TensorRecord:
    """For a new tensor with the type and quantization of `like`. A per-channel axis keeps its place from the end."""
    parameters = copy(parameters_of(like))
    if like.dtype is None or (parameters and parameters.detailsType):
        raise Declined(f"{like.name!r} has a packed or opaque type, or a quantization that is tied to its layout")
    if (quantization := quantization_of(like)) and quantization.axis is not None:
        axis = quantization.axis + len(shape or ()) - (like.rank or 0)
        if shape is None or not 0 <= axis < len(shape) or shape[axis] != len(quantization.scales):
            raise Declined(f"{like.name!r} is quantized per channel, and {show(shape)} has no such channel axis")
        parameters.quantizedDimension = axis
    elif quantization:  # One channel may still name its axis, which the new shape need not have.
        parameters.quantizedDimension = 0
    return new_record(like.dtype, parameters)
