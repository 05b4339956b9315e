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
