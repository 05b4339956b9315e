"""Judges a rewritten model by its outputs. Shares no code with the product's verifier."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.differential.subject import CannotRunError, Feeds, Run
from core.graph.tensor import Array

_ROUNDINGS = {2: 16, 4: 512, 8: 512}
"""By the bytes of an element: what inexact changes may add up to, as a share of a tensor's largest element."""
_NUDGES = 8


@dataclass
class Expectation:
    """What the original gives on one set of inputs."""

    original: Run
    feeds: Feeds
    outputs: Sequence[Array]

    def why_not_met(self, rewritten: Run, is_exact: bool, steps: int = 0) -> str | None:
        try:
            found = rewritten(self.feeds)
        except CannotRunError as error:
            return f"it does not run: {error}"
        if len(found) != len(self.outputs):
            return f"it has {len(found)} outputs, not {len(self.outputs)}"
        for index, (expected, actual) in enumerate(zip(self.outputs, found, strict=True)):
            if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
                return (
                    f"output {index} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
                )
            with np.errstate(all="ignore"):
                is_off = (expected != actual) & ((expected == expected) | (actual == actual))
                if is_off.any() and not is_exact:
                    is_off &= ~self._is_rounding(index, actual, steps)
            if is_off.any():
                return f"output {index} has {actual[is_off][:3]} for {expected[is_off][:3]}"
        return None

    def _is_rounding(self, index: int, actual: Array, steps: int) -> Array:
        expected = self.outputs[index].astype(np.float64)
        error = np.abs(actual.astype(np.float64) - expected)
        if actual.dtype.kind != "f":
            return np.asarray(error <= steps)
        # What overflows or is undefined in the original is not promised to stay so.
        is_finite = np.isfinite(expected)
        coarsest = min([actual.dtype, *(a.dtype for a in self.feeds.values() if a.dtype.kind == "f")], key=_bytes_of)
        largest = np.abs(expected[is_finite]).max(initial=1)
        is_near = ~is_finite | (error <= _ROUNDINGS[coarsest.itemsize] * np.finfo(coarsest).eps * largest)
        has_jumped = np.all((expected == np.round(expected)) & (actual == np.round(actual)))
        if is_near.all() or has_jumped:
            return np.asarray(is_near)
        # Where the original itself moves as far when its inputs move by a few roundings, it amplifies them.
        moves = [np.abs(run[index] - expected) for run in self._nudged if run[index].shape == expected.shape]
        spread = np.max([np.zeros_like(expected), *moves], axis=0)
        return np.asarray(is_near | ~np.isfinite(spread) | (error <= 8 * spread[np.isfinite(spread)].max(initial=0)))

    @cached_property
    def _nudged(self) -> list[Sequence[Array]]:
        random, runs = np.random.default_rng(0), []
        for _ in range(_NUDGES):
            with suppress(CannotRunError):
                runs.append(self.original({name: _nudge(array, random) for name, array in self.feeds.items()}))
        return runs


def expectations(original: Run, all_feeds: Sequence[Feeds]) -> list[Expectation]:
    """For the inputs on which the original runs."""
    found = []
    for feeds in all_feeds:
        with suppress(CannotRunError):
            found.append(Expectation(original, feeds, original(feeds)))
    return found


def _bytes_of(dtype: np.dtype[np.generic]) -> int:
    return dtype.itemsize


def _nudge(array: Array, random: np.random.Generator) -> Array:
    if array.dtype.kind != "f":
        return array
    noise = random.uniform(-8, 8, array.shape) * np.finfo(array.dtype).eps
    return np.asarray(array + noise * np.maximum(np.abs(array), 1), array.dtype)
