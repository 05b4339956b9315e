"""Makes up inputs that an ordinary model accepts. A recipe is one guess at sizes and values."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from core.graph.graph import Value
from core.graph.model import InputHint, RunError
from core.graph.shapes import ANONYMOUS, Dim
from core.graph.tensor import Array

MOST_INPUT_BYTES = 1 << 30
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
    for value in inputs:
        if value.dtype is None:
            raise RunError(f"the input {value.name!r} is no tensor of a known type")
    needed = sum(
        math.prod(shape) * value.dtype.itemsize
        for value, shape in zip(inputs, shapes, strict=True)
        if value.dtype is not None
    )
    if needed > MOST_INPUT_BYTES:
        raise RunError(
            f"its inputs would take {needed:,} bytes, and made-up inputs are limited to {MOST_INPUT_BYTES:,}"
        )
    random = np.random.default_rng([seed, run])
    length = next((shape[-1] for shape in shapes if len(shape) > 1), recipe.size)
    return {
        value.name: np.asarray(_fill(value, shape, hint(value), recipe.values, length, run, random)).astype(value.dtype)
        for value, shape in zip(inputs, shapes, strict=True)
    }


def _fill(
    value: Value,
    shape: tuple[int, ...],
    hint: InputHint,
    values: Values,
    length: int,
    run: int,
    random: np.random.Generator,
) -> Array:
    assert value.dtype is not None
    kind = value.dtype.kind
    if kind in "OSU":
        return random.choice(["a", "b", "c"], shape)
    if kind == "b" and math.prod(shape) == 1:
        return np.full(shape, run % 2 == 0)  # Both branches of an If get their turn.
    if kind == "b" or (kind in "iu" and _MASK.search(value.name)):
        mask = random.random(shape) < (1 if values is Values.ONES else 0.7)
        if shape and kind != "b":
            mask[..., :1] = True  # Attention over nothing is NaN.
        return mask
    if kind in "iu":
        return _integers(value, shape, hint, values, length, run, random)
    if values is not Values.SIGNED:
        return random.uniform(0.1, 1, shape)
    if math.prod(shape) <= _FEW_ELEMENTS:
        # Often a rate or a scale, with which a value near 0 would ask for an endless output.
        return random.uniform(0.5, 1.5, shape) * (random.choice([-1, 1], shape) if run > 1 else (1, -1)[run])
    return random.standard_normal(shape, np.float64 if value.dtype.itemsize > 4 else np.float32)


def _integers(
    value: Value,
    shape: tuple[int, ...],
    hint: InputHint,
    values: Values,
    length: int,
    run: int,
    random: np.random.Generator,
) -> Array:
    assert value.dtype is not None
    if values in _FILLED_WITH:
        return np.full(shape, _FILLED_WITH[values])
    if hint.below:
        return random.integers(0, hint.below, shape)
    if hint.compared_with and math.prod(shape) == 1:
        return np.full(shape, hint.compared_with[run % len(hint.compared_with)])
    if _LENGTH.search(value.name) and len(shape) <= 1:
        return np.full(shape, length)
    if values is Values.POSITIVE:
        return random.integers(2, 6, shape)
    limits = np.iinfo(value.dtype)
    if value.dtype.itemsize <= 2:  # Quantized data and pixels use their whole range.
        return random.integers(limits.min, limits.max, shape, value.dtype, endpoint=True)
    # Never 0, by which a runtime may not survive dividing.
    return random.integers(1, 10, shape) * (random.choice([-1, 1], shape) if limits.min else 1)
