"""Makes up inputs that an ordinary model accepts. A recipe is one guess at sizes and values."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from core.graph.graph import Value
from core.graph.hints import InputHint
from core.graph.model import RunError
from core.graph.shapes import ANONYMOUS, Dim
from core.graph.tensor import Array, DType

MOST_INPUT_BYTES = 1 << 30
_MOST_TENSOR_BYTES = 4 << 30
_FEW_ELEMENTS = 4
_MASK = re.compile("mask", re.IGNORECASE)
_LENGTH = re.compile(r"len(s|gths?)?(\b|_)", re.IGNORECASE)


class Values(Enum):
    SIGNED = auto()
    POSITIVE = auto()
    ONES = auto()
    TWOS = auto()
    ZEROS = auto()


_FILLED_WITH = {Values.ZEROS: 0, Values.ONES: 1, Values.TWOS: 2}


@dataclass(frozen=True)
class Recipe:
    batch: int
    """For a dynamic dimension that leads some input."""
    size: int
    step: int = 0
    """Each further dynamic dimension is larger by this, so that a mix-up of two of them shows."""
    last_axis_only: bool = False
    """Whether every dynamic dimension but an input's last is 1, as suits a recurrent model's state."""
    values: Values = Values.SIGNED


# Short sequences first, then the sizes of images, then those of audio.
_SIZES = ((2, 7, 2), (2, 32, 32), (2, 2, 0), (1, 32, 0), (1, 1, 0), (1, 3, 0), (1, 224, 0), (1, 256, 0), (1, 512, 0))
_LONG_SIZES = ((1, 640, 0), (1, 3000, 0), (1, 16000, 0))


def too_large(values: Iterable[Value]) -> Value | None:
    """A tiny file can declare a tensor that would take all of a machine's memory."""
    for value in values:
        elements = math.prod(dim for dim in value.shape or () if isinstance(dim, int))
        if not value.constant and value.dtype is not None and elements * value.dtype.itemsize > _MOST_TENSOR_BYTES:
            return value
    return None


def recipes() -> Iterator[Recipe]:
    for values in Values:
        for batch, size, step in _SIZES + _LONG_SIZES:
            yield Recipe(batch, size, step, False, values)
            yield Recipe(batch, size, step, True, values)


def shapes_for(inputs: Sequence[Value], recipe: Recipe) -> list[tuple[int, ...]]:
    def key(dim: Dim, axis: int) -> Dim:
        # Unnamed dimensions at one axis of several inputs are usually meant to be equal.
        return dim if isinstance(dim, str) and not dim.startswith(ANONYMOUS) else axis

    shapes = [(None,) if value.shape is None else value.shape for value in inputs]
    if recipe.last_axis_only:
        shapes = [tuple(1 if i < len(s) - 1 and not isinstance(d, int) else d for i, d in enumerate(s)) for s in shapes]
    sizes = {key(shape[0], 0): recipe.batch for shape in shapes if len(shape) > 1 and not isinstance(shape[0], int)}
    further = 0
    for shape in shapes:
        for axis, dim in enumerate(shape):
            if not isinstance(dim, int) and key(dim, axis) not in sizes:
                sizes[key(dim, axis)] = recipe.size + recipe.step * min(further, 3)
                further += 1
    return [tuple(d if isinstance(d, int) else sizes[key(d, axis)] for axis, d in enumerate(s)) for s in shapes]


def make_inputs(
    inputs: Sequence[Value], hint: Callable[[Value], InputHint], recipe: Recipe, seed: int, run: int
) -> dict[str, Array]:
    shapes = shapes_for(inputs, recipe)
    length = next((shape[-1] for shape in shapes if len(shape) > 1), recipe.size)
    draw = _Draw(recipe.values, length, run, np.random.default_rng([seed, run]))
    feeds, needed = {}, 0
    for value, shape in zip(inputs, shapes, strict=True):
        if value.dtype is None:
            raise RunError(f"the input {value.name!r} is no tensor of a known type")
        needed += math.prod(shape) * value.dtype.itemsize
        if needed > MOST_INPUT_BYTES:
            raise RunError(f"its inputs would pass the limit of {MOST_INPUT_BYTES:,} bytes for made-up inputs")
        feeds[value.name] = np.asarray(draw.array(value.name, value.dtype, shape, hint(value)), value.dtype)
    return feeds


@dataclass(frozen=True)
class _Draw:
    values: Values
    length: int
    """Of the first input's sequences."""
    run: int
    random: np.random.Generator

    def array(self, name: str, dtype: DType, shape: tuple[int, ...], hint: InputHint) -> Array:
        if dtype.kind in "OSU":
            return self.random.choice(["a", "b", "c"], shape)
        if dtype.kind == "b" and math.prod(shape) == 1:
            return np.full(shape, self.run % 2 == 0)  # Both branches of an If get their turn.
        if dtype.kind == "b" or (dtype.kind in "iu" and _MASK.search(name)):
            mask = self.random.random(shape) < (1 if self.values is Values.ONES else 0.7)
            if shape and dtype.kind != "b":
                mask[..., :1] = True  # Attention over nothing is NaN.
            return mask
        return self._integers(name, dtype, shape, hint) if dtype.kind in "iu" else self._reals(dtype, shape)

    def _reals(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        if self.values is not Values.SIGNED:
            return self.random.uniform(0.1, 1, shape)
        if math.prod(shape) <= _FEW_ELEMENTS:
            # Often a rate or a scale, with which a value near 0 would ask for an endless output.
            signs = self.random.choice([-1, 1], shape) if self.run > 1 else (1, -1)[self.run]
            return self.random.uniform(0.5, 1.5, shape) * signs
        if dtype.itemsize > 4:
            return self.random.standard_normal(shape)
        return self.random.standard_normal(shape, np.float32)

    def _integers(self, name: str, dtype: DType, shape: tuple[int, ...], hint: InputHint) -> Array:
        if self.values in _FILLED_WITH:
            return np.full(shape, _FILLED_WITH[self.values])
        limits = np.iinfo(dtype)
        if hint.below:
            return self.random.integers(0, min(hint.below, limits.max), shape)
        if hint.compared_with and math.prod(shape) == 1 and self.values is Values.SIGNED:
            return np.full(shape, hint.compared_with[self.run % len(hint.compared_with)])
        if _LENGTH.search(name) and len(shape) <= 1:
            return np.full(shape, self.length)
        if self.values is Values.POSITIVE:
            return self.random.integers(2, 6, shape)
        if dtype.itemsize <= 2:  # Quantized data and pixels use their whole range.
            return self.random.integers(limits.min, limits.max, shape, endpoint=True)
        # Never 0, by which a runtime may not survive dividing.
        return self.random.integers(1, 10, shape) * (self.random.choice([-1, 1], shape) if limits.min else 1)
