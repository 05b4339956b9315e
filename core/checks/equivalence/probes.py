"""The inputs on which a cut-out is tried."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from core.checks.equivalence.cutting import CutOut
from core.checks.equivalence.edges import Edge, EdgeValues
from core.checks.equivalence.sizes import Shapes
from core.graph.graph import Value
from core.graph.model import Feeds
from core.graph.shapes import Shape, pad_left
from core.graph.tensor import Array, DType, is_plain

_FEW_ELEMENTS = 1 << 12
_SHRUNK_SIZE = 6
_MOST_ELEMENTS = 1 << 24
_MOST_LISTED_ELEMENTS = 1 << 22
_WANTED_ELEMENTS = 256
_MOST_REPEATS = 4
_LISTED_FLOATS = 1 << 11
_DYNAMIC_SIZES = ((2, 1), (5, 2), (3, 0), (16, 0), (1, 0), (64, 0))
_FEW = 3
_MOST_GUESSES = 48
_HIGHEST_GUESSED_RANK = 4


@dataclass(frozen=True)
class Probe:
    feeds: Feeds
    edge: Edge | None = None


class Probes:
    def __init__(self, cut: CutOut, seed: int) -> None:
        self._inputs = cut.inputs
        self._constants = cut.before.constants
        self._random = np.random.default_rng(seed)
        self._edges = EdgeValues(self._constants, self._random)
        # An unknown op's output may have no stated type. That of its neighbours is then as good as any.
        typed = [value.dtype for value in (*self._inputs, *self._constants) if value.dtype is not None]
        self._dtypes = [(*typed, np.dtype(np.float32))[0] if v.dtype is None else v.dtype for v in self._inputs]

    @property
    def can_be_made(self) -> bool:
        sizes = (dim for value in self._inputs for dim in value.shape or () if isinstance(dim, int))
        return all(map(is_plain, self._dtypes)) and min(sizes, default=0) >= 0

    def true_shapes(self) -> list[Shapes]:
        """The shapes that the inputs may have in the model, in the order in which to try them."""
        stated = [value.shape for value in self._inputs]
        highest = max((value.rank or 0 for value in (*self._inputs, *self._constants)), default=0)
        ranks = range(max(highest, 1), _HIGHEST_GUESSED_RANK + 1) if None in stated else [0]
        # A size that inference does not know may have to fit a weight.
        of_weights = dict.fromkeys((n, 0) for v in self._constants for n in v.shape or () if isinstance(n, int) and n)
        found = []
        for (size, step), rank in product((*_DYNAMIC_SIZES, *of_weights), ranks):
            shapes = [tuple(map(str, range(rank))) if shape is None else shape for shape in stated]
            names = dict.fromkeys(dim for shape in shapes for dim in shape if not isinstance(dim, int))
            sizes = {name: size + step * (place % 4) for place, name in enumerate(names)}
            found.append(_with_sizes(shapes, sizes))
            if (size, step) in of_weights:
                found += [_with_sizes(shapes, dict.fromkeys(names, _FEW) | {name: size}) for name in names]
        return list(dict.fromkeys(found))[:_MOST_GUESSES]

    def shrunk(self, shapes: Shapes) -> Shapes | None:
        """Smaller shapes, which run faster. Sizes that a weight has are kept. None if nothing shrinks."""
        fixed = {size for value in self._constants for size in value.shape or ()}
        if _elements(shapes) <= _FEW_ELEMENTS:
            return None
        small = [tuple(n if n in fixed else min(n, _SHRUNK_SIZE + n % 2) for n in shape) for shape in shapes]
        return None if tuple(small) == shapes else tuple(small)

    def of(self, shapes: Shapes, is_brief: bool) -> list[Probe]:
        """Inputs of these shapes, several for small tensors. `is_brief` asks for fewer, after a test on a long list."""
        if _elements(shapes) > _MOST_ELEMENTS:
            return []
        if is_brief:
            return [self._probe(shapes, "ordinary"), self._probe(shapes, Edge.CONSTANTS)]
        repeats = min(_MOST_REPEATS, 1 + _WANTED_ELEMENTS // max(1, _elements(shapes))) if shapes else 0
        drawn = [self._probe(shapes, kind) for kind in ("ordinary", "wide", Edge.CONSTANTS) for _ in range(repeats)]
        if not drawn:
            return [Probe({})]
        edges = (Edge.SATURATED, Edge.ZEROS, Edge.ONES) if _elements(shapes) <= 16 * _FEW_ELEMENTS else ()
        if any(dtype.kind in "iu" and dtype.itemsize > 2 for dtype in self._dtypes):
            drawn.append(self._probe(shapes, "first"))
        return drawn + [self._probe(shapes, edge) for edge in edges] + list(self._every_byte(shapes))

    def listed(self, shapes: Shapes) -> Probe | None:
        """For a function of single elements: one long list of values, each against every element of the constants.

        For 8 bits the list has every value or pair, and for 16 bits every value.
        """
        try:
            rest = np.broadcast_shapes(*(v.constant.shape for v in self._constants if v.constant))
        except ValueError:
            return None
        rest = tuple(n for n in pad_left(rest, max(map(len, shapes), default=0)) if isinstance(n, int))
        rest = rest[1:] if rest[:1] == (1,) else rest
        columns = self._columns() if 0 < len(shapes) <= 3 else []
        if not columns or len(columns[0]) * math.prod(rest) > _MOST_LISTED_ELEMENTS:
            return None
        # Floats cannot all be listed anyway, so thin them out to bound the work.
        if any(dtype.kind == "f" for dtype in self._dtypes):
            columns = [column[:: 1 + math.prod(rest) // 16] for column in columns]
        shape = (len(columns[0]), *rest)
        arrays = [np.broadcast_to(column.reshape(-1, *(1,) * len(rest)), shape).copy() for column in columns]
        return Probe(self._named(arrays), Edge.CONSTANTS)

    def filled(self, shapes: Shapes, like: Feeds, at: int | None = None) -> list[Probe]:
        """These values in other shapes. `at` picks one place of a list, whose values then fill the inputs."""
        if _elements(shapes) > _MOST_ELEMENTS:
            return []
        sources = [like[value.name] if at is None else like[value.name].reshape(-1)[at] for value in self._inputs]
        arrays = [np.resize(source, shape) for source, shape in zip(sources, shapes, strict=True)]
        return [Probe(self._named(arrays), Edge.CONSTANTS)]

    def _columns(self) -> list[Array]:
        bits = sum(8 * dtype.itemsize for dtype in self._dtypes)
        if bits <= 16 and all(dtype.kind in "iu" for dtype in self._dtypes):
            return [grid.reshape(-1) for grid in np.meshgrid(*map(_all_values, self._dtypes))]
        kinds = ("ordinary", "wide", "near", Edge.CONSTANTS, Edge.SATURATED)
        size = _LISTED_FLOATS * (1 if any(dtype.kind == "f" for dtype in self._dtypes) else 32)
        shape = (size // len(kinds),)
        return [
            self._random.permutation(np.concatenate([self._array(t, shape, k) for k in kinds])) for t in self._dtypes
        ]

    def _every_byte(self, shapes: Shapes) -> Iterator[Probe]:
        """Each value of an input of 8 bits, also where it is too small to hold them all at once."""
        sizes = [math.prod(s) for s, t in zip(shapes, self._dtypes, strict=True) if t.itemsize == 1 and t.kind in "iu"]
        size = min(filter(None, sizes), default=_FEW_ELEMENTS)
        for start in range(0, 256, size) if size < _FEW_ELEMENTS else ():
            arrays = [self._array(dtype, shape, "ordinary") for dtype, shape in zip(self._dtypes, shapes, strict=True)]
            for place, array in enumerate(arrays):
                if array.dtype.itemsize == 1 and array.dtype.kind in "iu":
                    run = (start + np.arange(array.size)) * (2 * place + 1)  # An odd factor still reaches all.
                    arrays[place] = _all_values(array.dtype)[run % 256].reshape(array.shape)
            yield Probe(self._named(arrays))

    def _probe(self, shapes: Shapes, kind: str) -> Probe:
        arrays = [self._array(dtype, shape, kind) for dtype, shape in zip(self._dtypes, shapes, strict=True)]
        return Probe(self._named(arrays), kind if isinstance(kind, Edge) else None)

    def _array(self, dtype: DType, shape: tuple[int, ...], kind: str) -> Array:
        is_wide_integer = dtype.kind in "iu" and dtype.itemsize > 2
        if isinstance(kind, Edge) and not (is_wide_integer and kind is Edge.SATURATED):
            return self._edges.array(kind, dtype, shape)
        if is_wide_integer and kind == "first":  # The only index into an axis of size 1.
            return np.zeros(shape, dtype)
        if dtype.kind == "f" and kind == "near":  # Where a constant nearly cancels.
            offsets = self._normal(dtype, shape) * 10 ** self._random.uniform(-6, -1, shape)
            return np.asarray(self._edges.array(Edge.CONSTANTS, dtype, shape) * (1 + offsets), dtype)
        if dtype.kind == "f":
            return self._edges.any_magnitude(dtype, shape) if kind == "wide" else self._normal(dtype, shape)
        if dtype.kind == "b":
            return np.asarray(self._random.random(shape) < 0.5)
        limits = np.iinfo(dtype)
        # Wide integers may be indices or sizes, and a runtime may not survive dividing by 0.
        low, high = ((1, 2) if kind == "ordinary" else (max(limits.min, -9), 9)) if is_wide_integer else _ends(dtype)
        array = self._random.integers(low, high, shape, dtype, endpoint=True)
        return np.asarray(np.where(array, array, 1) if is_wide_integer else array, dtype)

    def _normal(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._random.standard_normal(shape), dtype)

    def _named(self, arrays: Sequence[Array]) -> Feeds:
        return {value.name: array for value, array in zip(self._inputs, arrays, strict=True)}


def fits(value: Value, array: Array, sizes: dict[str, int]) -> bool:
    """Whether the array has the shape that the model states for the value. Learns the named sizes as it goes."""
    if value.shape is None:
        return True
    return len(value.shape) == array.ndim and all(
        dim is None or size == (dim if isinstance(dim, int) else sizes.setdefault(dim, size))
        for dim, size in zip(value.shape, array.shape, strict=True)
    )


def _with_sizes(shapes: Sequence[Shape], sizes: Mapping[Any, int]) -> Shapes:
    return tuple(tuple(dim if isinstance(dim, int) else sizes[dim] for dim in shape) for shape in shapes)


def _elements(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def _ends(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _all_values(dtype: DType) -> Array:
    low, high = _ends(dtype)
    return np.arange(low, high + 1).astype(dtype)
