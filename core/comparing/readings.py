"""Where a model holds the numbers that a tensor stands for, and how to read them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.graph.dialect import Dialect
from core.graph.graph import Value
from core.graph.operations import MOVING, Operation
from core.graph.quantization import Quantization
from core.graph.tensor import Array


@dataclass(frozen=True)
class Reading:
    value: Value
    grid: Quantization | None
    """Set only where one scale serves the whole tensor."""

    @classmethod
    def of(cls, value: Value, dialect: Dialect) -> "Reading":
        grid = dialect.quantization(value) or _grid_from_readers(value, dialect)
        return cls(value, grid if grid and grid.per_tensor else None)

    @classmethod
    def after_rounding(cls, value: Value, dialect: Dialect) -> "Reading":
        """As the next layer gets it. A quantizer may leave a whole Relu to the clipping of the quantize node."""
        readers = value.readers
        is_float = value.dtype is None or value.dtype.kind == "f"
        if is_float and readers and all(dialect.operation(node) is Operation.QUANTIZE for node in readers):
            grid = dialect.result_quantization(readers[0])
            if grid and grid.per_tensor and readers[0].operands[0] is value:
                return cls(readers[0].output, grid)
        return cls.of(value, dialect)

    def real(self, results: Mapping[str, Any]) -> Any:
        result = results[self.value.name]
        result = np.asarray(result) if isinstance(result, np.generic) else result
        if not (self.grid and self.grid.per_tensor and isinstance(result, np.ndarray) and result.dtype.kind in "iu"):
            return result
        scale, zero_point = self.grid.per_tensor
        return np.asarray((result.astype(np.float32) - zero_point) * np.float32(scale))

    def stored(self, real: Array) -> Array:
        """The numbers in the tensor's own type."""
        dtype = self.value.dtype
        if self.grid and self.grid.per_tensor and dtype is not None and dtype.kind in "iu":
            scale, zero_point = self.grid.per_tensor
            real = np.clip(np.round(real / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
        with np.errstate(all="ignore"):
            return np.asarray(real, dtype)

    @property
    def limits(self) -> tuple[float, float] | None:
        """The lowest and the highest number on its grid."""
        if not (self.grid and self.grid.per_tensor and self.grid.dtype is not None and self.grid.dtype.kind in "iu"):
            return None
        (scale, zero_point), integers = self.grid.per_tensor, np.iinfo(self.grid.dtype)
        return scale * (integers.min - zero_point), scale * (integers.max - zero_point)


def _grid_from_readers(value: Value, dialect: Dialect) -> Quantization | None:
    """ONNX notes no grid on integers. The ops that read them take the scale and the zero point as the next inputs."""
    pending = [value] if value.dtype is None or value.dtype.kind in "iu" else []
    while pending:
        for node, port in pending.pop().uses:
            if dialect.dequantizes(node) or node.op.startswith("QLinear") or node.op == "QGemm":
                scale, zero_point = (_single_number(node.input(port + offset)) for offset in (1, 2))
                if scale is not None and scale.dtype.kind == "f" and zero_point is not None:
                    return Quantization(zero_point.dtype, (scale.item(),), (zero_point.item(),))
                if dialect.dequantizes(node) and port == 0:
                    return dialect.quantization(node.output)
            elif port == 0 and (dialect.operation(node) in MOVING or node.op in ("MaxPool", "Pad", "Resize")):
                pending += node.outputs[:1]
    return None


def _single_number(value: Value | None) -> Array | None:
    return value.constant.array() if value and value.constant and value.constant.size == 1 else None
