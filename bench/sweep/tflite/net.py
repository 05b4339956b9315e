"""Builds a float model operator by operator. Each is run at once, which gives its result's shape and range."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from bench.sweep.tflite.program import Program, Step, Tensor, UnfitError

T = TypeVar("T")
_MOST_ELEMENTS = 400_000
_LARGEST_NUMBER = 1e4
"""Well within float16, since what overflows on some inputs is no matter for a profile."""


class Net:
    def __init__(self, chance: Random) -> None:
        self.chance = chance
        self.steps: list[Step] = []
        self._numbers = np.random.default_rng(chance.getrandbits(32))

    def pick(self, *choices: T) -> T:
        return self.chance.choice(choices)

    def maybe(self, probability: float = 0.5) -> bool:
        return self.chance.random() < probability

    def axis(self, x: Tensor) -> int:
        """Counted from either end."""
        return self.chance.randrange(x.rank) - x.rank * self.maybe(0.3)

    def input(self, shape: Sequence[int]) -> Tensor:
        """From 0 to 1, as are the inputs on which the GPU's results are judged."""
        _check_size(shape)
        return Tensor(np.asarray(self._numbers.random(shape), np.float32))

    def indices(self, shape: Sequence[int], count: int, is_constant: bool, dtype: DTypeLike = np.int32) -> Tensor:
        return Tensor(np.asarray(self._numbers.integers(0, count, shape), dtype), is_constant)

    def mask(self, shape: Sequence[int], is_constant: bool = False) -> Tensor:
        return Tensor(np.asarray(self._numbers.random(shape) < 0.5), is_constant)

    def weights(self, shape: Sequence[int], low: float = -1, high: float = 1) -> Tensor:
        _check_size(shape)
        return self.floats(self._numbers.uniform(low, high, shape))

    def floats(self, data: Any) -> Tensor:
        return Tensor(np.asarray(data, np.float32), is_constant=True)

    def ints(self, data: Any, dtype: DTypeLike = np.int32) -> Tensor:
        return Tensor(np.asarray(data, dtype), is_constant=True)

    def parameter(self, data: Any) -> Tensor:
        """Axes, sizes or bounds. Now and then they are of 64 bits."""
        return self.ints(data, np.int64 if self.maybe(0.08) else np.int32)

    def op(self, op: str, *inputs: Tensor | None, dtype: DTypeLike = np.float32, **options: Any) -> Tensor:
        return self.op_with_results(op, inputs, [dtype], **options)[0]

    def move(self, op: str, x: Tensor, *further: Tensor, **options: Any) -> Tensor:
        """An operator whose result has the type of `x`."""
        return self.op(op, x, *further, dtype=x.data.dtype, **options)

    def op_with_results(
        self, op: str, inputs: Sequence[Tensor | None], dtypes: Sequence[DTypeLike], **options: Any
    ) -> list[Tensor]:
        step = Step(op, list(inputs), [Tensor(np.zeros((), dtype)) for dtype in dtypes], options)
        for tensor, data in zip(step.outputs, Program([step], step.outputs).run(), strict=True):
            if not 0 < data.size <= _MOST_ELEMENTS or not np.all(np.abs(data) < _LARGEST_NUMBER):
                raise UnfitError("an empty, large or overflowing result")
            tensor.data = data
        self.steps.append(step)
        return step.outputs

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self.move("RESHAPE", x, self.ints(shape))

    def transpose(self, x: Tensor, *order: int) -> Tensor:
        return self.move("TRANSPOSE", x, self.ints(order))

    def reduce(self, op: str, x: Tensor, *axes: int, keep: bool = True) -> Tensor:
        return self.move(op, x, self.ints(axes), keepDims=keep)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self.move("CONCATENATION", *parts, axis=axis)

    def slice(self, x: Tensor, axis: int, start: int, size: int) -> Tensor:
        begin, sizes = [0] * x.rank, list(x.shape)
        begin[axis], sizes[axis] = start, size
        return self.move("SLICE", x, self.ints(begin), self.ints(sizes))

    def activation(self) -> int:
        """None, RELU or RELU6, and seldom RELU_N1_TO_1."""
        return self.chance.choices([0, 1, 3, 2], [12, 5, 2, 1])[0]


def _check_size(shape: Sequence[int]) -> None:
    if np.prod(shape) > _MOST_ELEMENTS:
        raise UnfitError("too many elements")


@dataclass(frozen=True)
class Layer:
    """One operator or a short chain, with its choices drawn anew each time."""

    build: Callable[[Net, Tensor], Tensor]
    ranks: Sequence[int]
    """Of the tensors that it takes."""
    weight: float


LAYERS: dict[str, Layer] = {}
ANY_RANK = (1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5)
"""In the proportions in which they are drawn."""


def layer(ranks: Sequence[int] = ANY_RANK, weight: float = 1) -> Callable[[Callable[[Net, Tensor], Tensor]], Any]:
    def register(build: Callable[[Net, Tensor], Tensor]) -> Callable[[Net, Tensor], Tensor]:
        LAYERS[build.__name__] = Layer(build, ranks, weight)
        return build

    return register


def divisor_of(net: Net, size: int) -> int:
    """One above 1."""
    divisors = [divisor for divisor in range(2, min(size, 8) + 1) if size % divisor == 0]
    if not divisors:
        raise UnfitError(f"{size} has no small divisor")
    return net.pick(*divisors)
