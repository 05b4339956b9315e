"""Draws an edit for a model, and says from runs of the original alone what the edited model must give."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from bench.differential.subject import CannotRunError, Feeds, Subject
from core.graph.tensor import Array
from core.report.model import Report

Tensors = Mapping[str, Array]
"""Inputs, and the results that they must give, by name."""


@dataclass(frozen=True)
class Original:
    subject: Subject
    model: bytes
    feeds: Feeds
    """On which it runs."""

    def tensors(self, feeds: Feeds, inner: Sequence[str] = ()) -> dict[str, Array]:
        model = self.subject.with_outputs(self.model, inner)
        return {**feeds, **dict(zip(self.subject.ends(model).outputs, self.subject.load(model)(feeds), strict=False))}

    @property
    def pins(self) -> dict[str, Any]:
        return {"input_shapes": {name: list(array.shape) for name, array in self.feeds.items() if array.ndim}}


@dataclass(frozen=True)
class Edit:
    options: dict[str, Any]
    expected: Callable[[Report], Tensors]
    """The report says where the product has put a batch."""


def pin(original: Original, chance: Random) -> Edit:
    return Edit(original.pins, lambda _: original.tensors(original.feeds))


def fix_input(original: Original, chance: Random) -> Edit:
    name = chance.choice(list(original.feeds))
    options = {"input_values": {name: original.feeds[name].tolist()}}
    return Edit(options, lambda _: original.tensors(original.feeds))


def move_ends(original: Original, chance: Random) -> Edit:
    inner = original.subject.ends(original.model).inner
    options = chance.choice([["cut_at"], ["start_at"], ["start_at", "cut_at"]])[: len(inner)]
    names = [inner[place] for place in sorted(chance.sample(range(len(inner)), len(options)))]
    asked = {option: [name] for option, name in zip(options, names, strict=True)}
    return Edit(asked | chance.choice([{}, original.pins]), lambda _: original.tensors(original.feeds, names))


def set_batch(original: Original, chance: Random) -> Edit:
    stated = original.subject.ends(original.model).inputs
    old = next((len(array) for array in original.feeds.values() if array.ndim), 1)
    # Unless it is pinned, a dynamic batch counts as 1.
    is_at_one = all(len(original.feeds[name]) == 1 for name, dims in stated.items() if dims[:1] == [None])
    # A pin that equals the new batch is taken to mean the new batch.
    taken = {len(array) for array in original.feeds.values() if array.ndim}
    rows = chance.choice([size for size in range(1, 7) if size not in taken])
    options = {"batch": chance.choice([rows, rows, "B"])} | (
        {} if is_at_one and chance.random() < 0.6 else original.pins
    )
    random = np.random.default_rng(chance.getrandbits(32))

    def expected(report: Report) -> Tensors:
        batched = {change.node for change in report.changes if change.description.startswith("Changed the input")}
        draws = [
            {name: _redrawn(array, random) if name in batched else array for name, array in original.feeds.items()}
            for _ in range(rows)
        ]
        calls = [original.tensors(feeds) for feeds in draws]
        if any(call[name].shape != array.shape for call in calls for name, array in calls[0].items()):
            raise CannotRunError("its shapes depend on its data")
        return dict(_joined(calls, batched | calls[0].keys() - original.feeds.keys(), old, " ".join(report.warnings)))

    return Edit(options, expected)


def _redrawn(array: Array, random: np.random.Generator) -> Array:
    """Each row gets a magnitude of its own, so that a shared maximum or mean shows."""
    if array.dtype.kind == "f":
        return np.asarray(random.standard_normal(array.shape) * random.uniform(0.3, 3), array.dtype)
    if array.dtype.itemsize == 1 and array.dtype.kind != "b":
        return random.integers(0, 256, array.shape).astype(array.dtype)
    return random.permutation(array.ravel()).reshape(array.shape)


def _joined(calls: Sequence[Tensors], batched: set[Any], old: int, warnings: str) -> Iterator[tuple[str, Array]]:
    """One row from each call of the original, each from another place in the old batch."""
    for name, first in calls[0].items():
        if name not in batched or f"{name!r} is the same for every row" in warnings:
            is_same = all(np.array_equal(call[name], first, equal_nan=first.dtype.kind == "f") for call in calls)
            yield name, first if is_same else np.zeros(0)
            continue
        said = re.search(rf"{re.escape(repr(name))} has its batch in axis (\d+)(?:, once in each of (\w+))?", warnings)
        if said and said[2] == "its":
            raise CannotRunError("the number of its blocks is not stated")
        axis, blocks = (int(said[1]), int(said[2] or 1)) if said else (0, 1)
        before, size, after = first.shape[:axis], first.shape[axis] // old, first.shape[axis + 1 :]
        apart = [call[name].reshape(*before, blocks, old, size // blocks, *after) for call in calls]
        rows = [array.take((number + 1) % old, axis + 1) for number, array in enumerate(apart)]
        yield name, np.stack(rows, axis + 1).reshape(*before, size * len(calls), *after)


EDITS = (pin, fix_input, move_ends, move_ends, *[set_batch] * 6)
