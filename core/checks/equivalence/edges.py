"""Edge-case values, which random draws never hit and at which rewrites tend to go wrong."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property

import numpy as np

from core.graph.graph import Value
from core.graph.tensor import Array, DType

_LARGEST_CONSTANT_ELEMENTS = 64
_MOST_CONSTANTS = 512
_LARGEST_INTEGER = 1000
_LARGEST_FLOAT = 1e4
# Squares and sums of these still fit into float16.
_LARGEST_HALF = 50.0
_MULTIPLES = (1, 1, 1, -1, -1, 2, 3, 4, -2, 0.5)


class Edge(StrEnum):
    ZEROS = "zeros"
    SATURATED = "saturated values"
    ONES = "ones"
    CONSTANTS = "the graph's own constants"


class EdgeValues:
    def __init__(self, constants: Iterable[Value], random: np.random.Generator) -> None:
        self._random = random
        tensors = (value.constant for value in constants if value.constant)
        small = [t for t in tensors if t.dtype.kind in "fiu" and t.size <= _LARGEST_CONSTANT_ELEMENTS]
        small.sort(key=lambda tensor: tensor.dtype.kind != "f")
        self._tensors = small[:_MOST_CONSTANTS]

    @cached_property
    def _numbers(self) -> Array:
        numbers = (number for tensor in self._tensors for number in tensor.array().astype(float).flat)
        return np.array(list(dict.fromkeys((0.0, 1.0, *numbers))))

    def array(self, edge: Edge, dtype: DType, shape: tuple[int, ...], below: int | None = None) -> Array:
        """`below` is for integers that must not be negative and not reach it: indices, or a mask."""
        is_whole = dtype.kind in "iub"
        if edge is Edge.SATURATED:
            array = self._random.choice(_extremes(dtype, below), shape) if is_whole else self._large(dtype, shape)
        elif edge is Edge.CONSTANTS:
            array = self._constants(dtype, shape)
        else:
            array = np.full(shape, int(edge is Edge.ONES))
        return np.asarray(array % below if below else array).astype(dtype)

    def any_magnitude(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        """Elements whose magnitudes span many powers of ten."""
        exponents = self._random.uniform(-1.5, 1, shape)
        return np.asarray(self._signs(shape) * _largest(dtype) ** exponents, dtype)

    def _large(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._signs(shape) * self._random.uniform(0.1, 1, shape) * _largest(dtype))

    def _signs(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(2 * self._random.integers(0, 2, shape, np.int8) - 1)

    def _constants(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        """Draws from the graph's constants and their small multiples, for which a quotient is a whole number."""
        numbers = self._numbers[np.abs(self._numbers) <= (_LARGEST_INTEGER if dtype.kind in "iub" else _largest(dtype))]
        pool = np.outer(numbers, _MULTIPLES).reshape(-1)
        return np.asarray(self._random.choice(pool.astype(np.int64) if dtype.kind in "iub" else pool, shape))


def _largest(dtype: DType) -> float:
    return _LARGEST_HALF if dtype.itemsize <= 2 else _LARGEST_FLOAT


def _extremes(dtype: DType, below: int | None) -> Array:
    if below or dtype.kind == "b":
        return np.array([0, (below or 2) - 1])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
