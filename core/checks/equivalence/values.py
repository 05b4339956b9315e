"""Generates input values that an ordinary model accepts."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count

import numpy as np

from core.checks.equivalence.sizes import Shapes
from core.graph.graph import Graph, Value
from core.graph.hints import InputHint, size_setters
from core.graph.model import Model, RunError
from core.graph.tensor import Array, DType

MOST_INPUT_BYTES = 1 << 30
_MOST_TENSOR_BYTES = 4 << 30
_FEW_ELEMENTS = 4
_COUNTS = (3, 1, 2, 0, 5)
_SWITCHES_COMBINED = 3
_SMALLEST_VOCABULARY = 4096
_SPECIAL_TOKENS = (1, 2, 0, -1, 102, 101)
"""Where tokenizers keep the start and the end of a text."""
_MASK = re.compile("mask", re.IGNORECASE)
_LENGTH = re.compile(r"len(s|gths?)?(\b|_)", re.IGNORECASE)


class Values(Enum):
    """The kind of values to generate. The last three apply only to integers."""

    SIGNED = auto()
    SMALL = auto()
    LARGE = auto()
    POSITIVE = auto()
    ONES = auto()
    TWOS = auto()
    ZEROS = auto()


_SCALED_BY = {Values.SMALL: 0.1, Values.LARGE: 100}
_FILLED_WITH = {Values.ZEROS: 0, Values.ONES: 1, Values.TWOS: 2}


def too_large(values: Iterable[Value]) -> Value | None:
    """A tiny file can declare a tensor that would take all of a machine's memory."""
    return next((value for value in values if not value.constant and known_bytes(value) > _MOST_TENSOR_BYTES), None)


def known_bytes(value: Value, dynamic_size: int = 1) -> int:
    elements = math.prod(dim if isinstance(dim, int) else dynamic_size for dim in value.shape or ())
    return elements * (1 if value.dtype is None else value.dtype.itemsize)


def hints_for(model: Model, entry: Graph) -> dict[Value, InputHint]:
    """For each input that needs a value."""
    optional, setters = model.optional_inputs(entry), size_setters(entry, model.dialect)
    inputs = [value for value in entry.inputs if value.name not in optional]
    return {value: replace(model.input_hint(value), sets_sizes=value in setters) for value in inputs}


def is_mask(name: str, dtype: DType) -> bool:
    return dtype.kind == "b" or (dtype.kind in "iu" and bool(_MASK.search(name)))


def is_length(name: str, dtype: DType, rank: int) -> bool:
    return dtype.kind in "iu" and rank <= 1 and bool(_LENGTH.search(name))


def make_inputs(
    inputs: Sequence[Value], hint: Callable[[Value], InputHint], shapes: Shapes, values: Values, seed: int, run: int
) -> dict[str, Array]:
    length = next((shape[-1] for shape in shapes if len(shape) > 1), _COUNTS[0])
    draw = _Draw(values, length, run, np.random.default_rng([seed, run]))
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
    switches: "count[int]" = field(default_factory=count)

    @property
    def _is_signed(self) -> bool:
        return self.values in (Values.SIGNED, *_SCALED_BY)

    def array(self, name: str, dtype: DType, shape: tuple[int, ...], hint: InputHint) -> Array:
        if dtype.kind in "OSU":
            return self.random.choice(["a", "b", "c"], shape)
        if dtype.kind == "b" and math.prod(shape) == 1:
            # Each takes one bit of the run's number, so that nested branches all get their turn.
            return np.full(shape, not self.run >> next(self.switches) % _SWITCHES_COMBINED & 1)
        if is_mask(name, dtype):
            mask = self.random.random(shape) < (1 if self.values is Values.ONES else 0.7)
            if shape and dtype.kind != "b":
                mask[..., :1] = True  # Attention over nothing is NaN.
            return mask
        return self._integers(name, dtype, shape, hint) if dtype.kind in "iu" else self._reals(dtype, shape, hint)

    def _reals(self, dtype: DType, shape: tuple[int, ...], hint: InputHint) -> Array:
        if not self._is_signed:
            return self.random.uniform(0.1, 1, shape)
        if math.prod(shape) <= _FEW_ELEMENTS:
            # Often a rate or a scale, with which a value near 0 would ask for an endless output.
            signs = self.random.choice([-1, 1], shape) if self.run > 1 else (1, -1)[self.run]
            return self.random.uniform(0.5, 1.5, shape) * (1 if hint.sets_sizes else signs)
        normal = self.random.standard_normal(shape, np.float64 if dtype.itemsize > 4 else np.float32)
        return normal * _SCALED_BY[self.values] if self.values in _SCALED_BY else normal

    def _integers(self, name: str, dtype: DType, shape: tuple[int, ...], hint: InputHint) -> Array:
        if self.values in _FILLED_WITH:
            return np.full(shape, _FILLED_WITH[self.values])
        limits, is_single = np.iinfo(dtype), math.prod(shape) == 1 and self._is_signed
        if (hint.below or 0) >= _SMALLEST_VOCABULARY and limits.max >= (hint.below or 0):
            return self._tokens(shape, hint.below or 0)
        if hint.below:
            return self.random.integers(0, min(hint.below, limits.max), shape)
        if hint.compared_with and is_single:
            return np.full(shape, hint.compared_with[self.run % len(hint.compared_with)])
        if is_length(name, dtype, len(shape)) and not (is_single and hint.sets_sizes and self.run > 2):
            return np.full(shape, self.length)
        if hint.sets_sizes and is_single:
            return np.full(shape, _COUNTS[self.run % len(_COUNTS)])
        if self.values is Values.POSITIVE:
            return self.random.integers(2, 6, shape)
        if dtype.itemsize <= 2:  # Quantized data and pixels use their whole range.
            return self.random.integers(limits.min, limits.max, shape, endpoint=True)
        # Never 0, since an integer division by 0 may crash the runtime.
        return self.random.integers(1, 10, shape) * (self.random.choice([-1, 1], shape) if limits.min else 1)

    def _tokens(self, shape: tuple[int, ...], vocabulary: int) -> Array:
        """Special and frequent tokens give a language model its largest activations, and have low numbers."""
        tokens = np.asarray(vocabulary ** self.random.random(shape), np.int64)
        if shape and (count := min(shape[-1] // 2, len(_SPECIAL_TOKENS))):
            tokens[..., -count:] = np.mod(_SPECIAL_TOKENS[count - 1 :: -1], vocabulary)
        return tokens
