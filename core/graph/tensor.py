"""Constant data that stays in its file until somebody looks at it."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
MOST_BYTES_COMPARED = 256


def is_plain(dtype: DType) -> bool:
    """A real number or a boolean of NumPy's own. Some types of 8 bits pass for floats, and lack what floats have."""
    return dtype.kind in "iub" or dtype in (np.float16, np.float32, np.float64)


@dataclass(eq=False, slots=True)
class Tensor:
    dtype: DType
    shape: tuple[int, ...]
    load: Callable[[], Array]
    stored: Any = None
    """The format's own record of these very bytes, so that a writer can copy them unread."""
    load_first: Callable[[int], Array] | None = None
    """Reads only so many elements."""
    _fingerprint: Hashable = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        return cls(array.dtype, array.shape, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def fingerprint(self) -> Hashable:
        """Equal for two small tensors if they are equal. A large one is not read, and is equal only to itself."""
        if self._fingerprint is None:
            if self.nbytes > MOST_BYTES_COMPARED:
                return self
            self._fingerprint = self.dtype, self.shape, self.load().tobytes()
        return self._fingerprint

    def array(self) -> Array:
        return self.load().reshape(self.shape)

    def first(self, count: int) -> Array:
        """The first elements, or all if there are fewer."""
        return self.load_first(count) if self.load_first else self.load().reshape(-1)[:count]

    def reshaped(self, shape: tuple[int, ...]) -> "Tensor":
        return replace(self, shape=shape)

    def mapped(self, function: Callable[[Array], Any], shape: tuple[int, ...] | None = None) -> "Tensor":
        """The function's result in this tensor's type, computed when it is needed."""
        return Tensor(
            self.dtype, self.shape if shape is None else shape, lambda: np.asarray(function(self.array()), self.dtype)
        )
