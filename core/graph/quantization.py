"""A quantized value is a tensor of real numbers that lie on a grid: `scale * (integer - zero_point)`.

TFLite stores the integers and notes the grid on the tensor. ONNX spells it out: the value is what a DequantizeLinear
gives, and DequantizeLinear, an op and QuantizeLinear are one quantized node. Rules see no difference.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from core.graph.proposals import Declined
from core.graph.tensor import Array, DType

_STEPS_BELOW_ZERO = 128


@dataclass(frozen=True)
class Quantization:
    dtype: DType | None
    """Of the integers."""
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    """Either is empty if it is known only at run time, or differs from block to block."""
    axis: int | None = None
    """None if one scale serves the whole tensor."""
    is_symmetric: bool = False
    """Whether runtimes need the zero point to be 0."""
    unknown_part: Hashable = None
    """What stands for the empty scales or zero points, so that two such grids are not taken to be equal."""
    source: Any = field(default=None, compare=False)
    """The format's own record."""

    @property
    def per_tensor(self) -> tuple[float, int] | None:
        """The scale and the zero point, if there is one of each."""
        is_single = len(self.scales) == 1 and self.unknown_part is None
        return (self.scales[0], (*self.zero_points, 0)[0]) if is_single else None

    def with_one_scale(self, scale: float, zero_point: int) -> "Quantization":
        return replace(self, scales=(scale,), zero_points=(zero_point,), axis=None, unknown_part=None)

    def holding(self, number: float) -> tuple["Quantization", int]:
        """A grid of this type on which the number lies exactly, and its integer there."""
        assert self.dtype is not None
        if number >= 0:
            return self.with_one_scale(number or 1.0, 0), int(number > 0)
        # Rescaling by a power of two is exact, and a scale below 1 needs no later version of TFLite's MUL.
        zero_point = _STEPS_BELOW_ZERO if self.dtype.kind == "u" else 0
        return self.with_one_scale(-number / _STEPS_BELOW_ZERO, zero_point), zero_point - _STEPS_BELOW_ZERO

    def mirrored(self) -> "Quantization":
        """The grid that holds the negative of each number on this one."""
        if not self.zero_points:
            raise Declined("its zero point is not a constant, so the quantized operand cannot be mirrored")
        return replace(self, zero_points=tuple(self.mirror(np.array(self.zero_points, self.dtype)).tolist()))

    def mirror(self, integers: Array) -> Array:
        """Reflects them in the type's range, so that none saturates: `~q - ~z` is exactly `-(q - z)`.

        A symmetric grid is reflected in 0 instead, which leaves its lowest integer without a counterpart.
        """
        mirrored: Array = np.negative(integers) if self.is_symmetric else np.invert(integers)
        return mirrored
