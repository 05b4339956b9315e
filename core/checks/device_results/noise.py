"""Perturbs inputs and weights by as much as a device's rounding does, to measure how far the model amplifies that."""

from collections.abc import Iterable, Mapping

import numpy as np

from core.graph.graph import Value
from core.graph.model import Feeds, Model
from core.graph.tensor import Array

_SHARE_MOVED_BY_A_STEP = 0.1


def quantization_steps(inputs: Iterable[Value], model: Model) -> dict[str, float]:
    """By name, for the float inputs that the model quantizes at once. A float16 rounding seldom changes those."""
    steps: dict[str, float] = {}
    for value in (value for value in inputs if value.dtype == "float32"):
        for node in filter(model.dialect.quantizes, (reader for reader in value.readers if reader.outputs)):
            later = (result for reader in node.output.readers for result in reader.outputs)
            grid = next(filter(None, map(model.dialect.quantization, (node.output, *later))), None)
            if grid and grid.per_tensor:
                steps[value.name] = grid.per_tensor[0]
    return steps


def perturbed_inputs(feeds: Feeds, steps: Mapping[str, float], seed: int) -> Feeds:
    random = np.random.default_rng(seed)
    moved = {name: perturbed(array, random) for name, array in feeds.items()}
    for name in (name for name in moved if name in steps):
        moved[name] = moved[name] + np.float32(steps[name]) * _some_elements(moved[name], random)
    return moved


def perturbed(array: Array, random: np.random.Generator) -> Array:
    """Floats move by a float16 rounding, and some small integers by one step. Masks and counts stay as they are."""
    if array.dtype.kind == "f":
        noise = (random.random(array.shape, np.float32) - 0.5) * np.finfo(np.float16).eps
        return np.where(array == np.round(array), array, array * (1 + noise)).astype(array.dtype)
    if array.dtype.kind in "iu" and array.dtype.itemsize <= 2:  # Quantized values or pixels.
        return np.asarray(array ^ _some_elements(array, random), array.dtype)
    return array


def _some_elements(array: Array, random: np.random.Generator) -> Array:
    return np.asarray(random.random(array.shape) < _SHARE_MOVED_BY_A_STEP)
