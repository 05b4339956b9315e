"""Element types, which IR spells one way on layers and another on ports."""

import numpy as np

from core.graph.graph import Value
from core.graph.tensor import DType

_TYPES = (
    *((f"f{bits}", f"FP{bits}", np.dtype(f"float{bits}")) for bits in (16, 32, 64)),
    *((f"i{bits}", f"I{bits}", np.dtype(f"int{bits}")) for bits in (8, 16, 32, 64)),
    *((f"u{bits}", f"U{bits}", np.dtype(f"uint{bits}")) for bits in (8, 16, 32, 64)),
    ("boolean", "BOOL", np.dtype(np.bool_)),
)
_DTYPES: dict[str, DType] = {name.lower(): dtype for *names, dtype in _TYPES for name in map(str, names)}
_ELEMENT_TYPES: dict[DType, str] = {dtype: name for name, _, dtype in _TYPES}
_PRECISIONS: dict[DType, str] = {dtype: name for _, name, dtype in _TYPES}

_FLOATS = ("FP16", "BF16", "FP32", "FP64")
_NOT_NARROW = (*_FLOATS, "I32", "I64", "U32", "U64", "BOOL", "STRING", "UNSPECIFIED")

OPAQUE = np.dtype("V1")
"""Stands in a constant's tensor for a type that NumPy lacks, such as u4 or bf16. The value's own type is None."""


def dtype_of(name: str | None) -> DType | None:
    return _DTYPES.get((name or "").strip().lower())


def precision_of(value: Value) -> str:
    if value.dtype is not None:
        return _PRECISIONS[value.dtype]
    return str(value.source.element.get("precision", "UNSPECIFIED")) if value.source else "UNSPECIFIED"


def element_type_of(value: Value) -> str:
    if value.dtype is not None:
        return _ELEMENT_TYPES[value.dtype]
    precision = precision_of(value)
    return {"BIN": "u1", "UNSPECIFIED": "dynamic"}.get(precision, precision.lower())


def is_float(value: Value) -> bool:
    return precision_of(value) in _FLOATS


def is_narrow(value: Value) -> bool:
    """Whether it has a type that real numbers are quantized to: an integer of up to 16 bits, or a float of up to 8."""
    return precision_of(value) not in _NOT_NARROW


def is_opaque(value: Value) -> bool:
    return value.constant is not None and value.constant.dtype == OPAQUE
