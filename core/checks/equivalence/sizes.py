"""Chooses the dynamic sizes of made-up inputs: guesses until one runs, and then variations of that one."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count

from core.graph.graph import Value
from core.graph.shapes import ANONYMOUS

Shapes = tuple[tuple[int, ...], ...]
_Layout = tuple[tuple[int | str, ...], ...]

# Each is a batch, a size, and by how much each further size is larger. Sequences, then images, then audio.
_FIRST = (2, 7, 2)
_WITH_A_TOTAL = ((2, 3, 0), (2, 2, 0), (1, 3, 0))
_LATER = ((2, 32, 32), (2, 2, 0), (1, 32, 0), (1, 1, 0), (1, 3, 0), (1, 224, 0), (1, 256, 0), (1, 512, 0))
_LONG = ((1, 640, 0), (1, 3000, 0), (1, 16000, 0))
_MOST_TOTALS = 6
_MOST_VARIED = 12
_MOST_ELEMENTS = 1 << 21
_MOST_GROWTH = 64
_IMAGE_STEP = 32
_SOUNDS_LIKE_A_TOTAL = re.compile(r"\+|total|mask", re.IGNORECASE)


@dataclass(frozen=True)
class Sizes:
    layout: _Layout
    """The inputs' shapes, with a key for each dynamic dimension."""
    chosen: Mapping[str, int]
    total: str | None = None
    """The key that is the sum of two others, as a decoder's mask covers the past tokens and the new ones."""

    @property
    def shapes(self) -> Shapes:
        return tuple(tuple(d if isinstance(d, int) else self.chosen[d] for d in shape) for shape in self.layout)

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def with_one_row(self) -> "Sizes":
        return replace(self, chosen={**self.chosen, **dict.fromkeys(_batch_keys(self.layout), 1)})

    def changed(self, changes: Mapping[str, int]) -> list["Sizes"]:
        """With these sizes changed.

        Gives several if there is a `total`, since it is not known which two sizes it sums.
        """
        chosen = {**self.chosen, **changes}
        if self.total is None:
            return [replace(self, chosen=chosen)]
        terms = [size for key, size in reversed(chosen.items()) if key != self.total]
        sums = list(dict.fromkeys(map(sum, combinations(terms, 2))))
        return [replace(self, chosen=chosen | {self.total: total}) for total in sums[:_MOST_TOTALS]]


def guesses(inputs: Sequence[Value]) -> list[Sizes]:
    """Sizes to try, the cheapest first. A static model has only one."""
    layout, with_states = _layout(inputs, splits_last_axis=False), _layout(inputs, splits_last_axis=True)
    last_keys = {shape[-1] for shape in with_states if shape}

    def both_ways(batch: int, size: int, step: int) -> list[Sizes]:
        # The second suits a recurrent model: all is 1 but the length of its signal.
        signal = _filled(with_states, batch, size, step)
        ones = {key: 1 for key in signal.chosen if key not in last_keys}
        return [_filled(layout, batch, size, step), *signal.changed(ones)]

    found = both_ways(*_FIRST)
    for batch, size, step in _WITH_A_TOTAL:
        for with_total, key in _totals(inputs, layout):
            sizes = _filled(with_total, batch, size, step)
            found.append(Sizes(with_total, {**sizes.chosen, key: 2 * size}, key))
    # Thousands of tokens would make attention take gigabytes, and no model of tokens needs that many.
    is_signal = any(_is_dynamic(shape) and _is_float(value) for value, shape in zip(inputs, layout, strict=True))
    for guess in _LATER + _LONG * is_signal:
        found += both_ways(*guess)
    most = max(_MOST_ELEMENTS, _MOST_GROWTH * _filled(layout, 1, 1, 0).elements)
    distinct = {sizes.shapes: sizes for sizes in reversed(found) if sizes.elements <= most}
    return [distinct[shapes] for shapes in dict.fromkeys(sizes.shapes for sizes in found) if shapes in distinct]


def small_guesses(inputs: Sequence[Value]) -> list[Shapes]:
    """Small shapes, for running a few nodes in isolation."""
    layout = _layout(inputs, splits_last_axis=False)
    return list(dict.fromkeys(_filled(layout, *guess).shapes for guess in ((2, 3, 1), (2, 2, 0), (1, 1, 0))))


def variations(base: Sizes) -> Iterator[list[Sizes]]:
    """Other sizes, the most useful first. Each list holds alternatives, in case the model does not run on its first."""
    size = base.chosen
    keys = [key for key in size if key != base.total][:_MOST_VARIED]
    if not keys:
        return
    inner = [key for key in keys if key not in _batch_keys(base.layout)]

    def any_of(*changes: Mapping[str, int]) -> list[Sizes]:
        return [sizes for change in changes for sizes in base.changed(change)]

    def grown(some: Sequence[str], by: int) -> dict[str, int]:
        return {key: size[key] + by for key in some}

    one_by_one = [grown([key], 1) for key in reversed(keys)]
    other_parity = grown(keys, 1) | {key: _with_other_parity(size[key]) for key in inner}
    larger_image = grown(inner, _IMAGE_STEP) if min(map(size.__getitem__, inner), default=0) >= _IMAGE_STEP else {}
    yield any_of(_all_unequal(other_parity), other_parity, grown(keys, 1), grown(inner, 1), larger_image, *one_by_one)
    yield any_of(dict.fromkeys(keys, 1), *({key: 1} for key in keys))
    yield any_of(*({key: 0} for key in keys))
    for key in keys:
        yield any_of({key: 1})
        yield any_of({key: 0})
        yield any_of(grown([key], 1))
    for sizes in _with_one_unnamed_at_1(base):
        yield [sizes]
    for small in (2, 3, 4):
        yield any_of(dict.fromkeys(keys, small))
    for by in (2, 3, 4, 5, 9):  # Every remainder by a usual stride.
        yield any_of(grown(inner or keys, by))


def _with_other_parity(size: int) -> int:
    """Odd for even and even for odd. A short sequence shrinks, to make up for the cost of the larger batch."""
    return size - 3 if _FIRST[1] <= size < _IMAGE_STEP else size + 1


def _all_unequal(sizes: Mapping[str, int]) -> dict[str, int]:
    """Raises sizes in steps of 2 until no two are equal."""
    unequal: dict[str, int] = {}
    for key, size in sizes.items():
        unequal[key] = next(larger for larger in count(size, 2) if larger not in unequal.values())
    return unequal


def _layout(inputs: Sequence[Value], splits_last_axis: bool) -> _Layout:
    def key(dim: int | str | None, axis: int, rank: int) -> int | str:
        if isinstance(dim, int) or (dim and not dim.startswith(ANONYMOUS)):
            return dim
        # Unnamed dimensions at one axis of several inputs are usually meant to be equal.
        return f"{ANONYMOUS}{axis}{' last' * (splits_last_axis and axis == rank - 1)}"

    shapes = [(None,) if value.shape is None else value.shape for value in inputs]
    return tuple(tuple(key(dim, axis, len(shape)) for axis, dim in enumerate(shape)) for shape in shapes)


def _batch_keys(layout: _Layout) -> list[str]:
    return [shape[0] for shape in layout if len(shape) > 1 and isinstance(shape[0], str)]


def _filled(layout: _Layout, batch: int, size: int, step: int) -> Sizes:
    chosen = dict.fromkeys(_batch_keys(layout), batch)
    others = dict.fromkeys(dim for shape in layout for dim in shape if isinstance(dim, str) and dim not in chosen)
    return Sizes(layout, chosen | {key: size + step * min(place, 3) for place, key in enumerate(others)})


def _totals(inputs: Sequence[Value], layout: _Layout) -> list[tuple[_Layout, str]]:
    """Each last dimension that may be a sum, in a layout in which it has a key of its own."""
    if sum(map(_is_dynamic, layout)) < 2:
        return []
    found: dict[tuple[_Layout, str], bool] = {}
    for place, (value, shape) in enumerate(zip(inputs, layout, strict=True)):
        if shape and isinstance(key := shape[-1], str):
            own = f"{key} total" if key.startswith(ANONYMOUS) else key
            is_likely = bool(_SOUNDS_LIKE_A_TOTAL.search(f"{value.name} {key}"))
            found[_with_key(layout, place, len(shape) - 1, own), own] = is_likely
    return sorted(found, key=lambda total: not found[total])[:_MOST_TOTALS]


def _with_one_unnamed_at_1(base: Sizes) -> list[Sizes]:
    """Nothing says that unnamed dimensions are equal, so one may broadcast against the others."""
    slots = [(place, axis, dim) for place, shape in enumerate(base.layout) for axis, dim in enumerate(shape)]
    unnamed = [(place, axis) for place, axis, dim in slots if str(dim).startswith(ANONYMOUS)]
    return [replace(base, layout=_with_key(base.layout, *slot, 1)) for slot in unnamed[:_MOST_VARIED]]


def _with_key(layout: _Layout, place: int, axis: int, key: int | str) -> _Layout:
    shape = layout[place]
    return (*layout[:place], (*shape[:axis], key, *shape[axis + 1 :]), *layout[place + 1 :])


def _is_dynamic(shape: Sequence[int | str]) -> bool:
    return any(isinstance(dim, str) for dim in shape)


def _is_float(value: Value) -> bool:
    return value.dtype is not None and (value.dtype.kind == "f" or value.dtype.itemsize <= 2)
