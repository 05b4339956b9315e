"""Measures how far a device's outputs are from the CPU's, leaving out what is only noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from core.backends.answer import DeviceError
from core.checks.device_results.expected import Expected
from core.checks.equivalence.compare import magnitude_of, range_of
from core.checks.equivalence.output_bounds import compare_labels, quantized_bound
from core.checks.equivalence.values import is_mask
from core.graph.graph import Value
from core.graph.tensor import Array
from core.options import DEVICE_TOLERANCE

_SMALLEST_NORMAL_FLOAT16 = 6.2e-5
_FLOAT16_STEP_BELOW_1 = 1e-3
_MASK_ON_THE_CPU, _MASK_IN_FLOAT16 = -1e9, -1e4


def output_errors(
    expected: Sequence[Expected], actual: Sequence[Mapping[str, Any]], tolerance: float
) -> Iterator[DeviceError]:
    """For each output of each run that the device has given."""
    # An output that happens to be small in one run has the rounding errors of its usual size.
    magnitudes: dict[tuple[str, str], float] = {}
    for run in expected:
        for name, result in run.results.items() if len(expected) > 1 else ():
            magnitudes[run.graph, name] = max(magnitudes.get((run.graph, name), 0), _magnitude(result))
    for run, results in zip(expected, actual, strict=True):
        for value in run.outputs:
            wanted, got = run.results[value.name], results.get(value.name)
            if isinstance(wanted, np.ndarray) and wanted.dtype.kind in "fiub" and got is not None:
                error, cosine = _error(run, value, got, magnitudes.get((run.graph, value.name), 0), tolerance)
                yield DeviceError(
                    output=value.name,
                    run=run.number,
                    relative_error=error,
                    cosine_similarity=cosine,
                    is_too_far=error > tolerance,
                )


def _error(run: Expected, value: Value, got: Array, usual: float, tolerance: float) -> tuple[float, float | None]:
    name, wanted = value.name, run.results[value.name]
    if got.size != wanted.size:
        return 1.0, None
    got = got.reshape(wanted.shape)
    if (scores := run.kinds.labels.get(name)) and scores.name in run.results:
        # A label may change at a near tie. Each of the two scores may have moved.
        gap = compare_labels(wanted, got.astype(wanted.dtype), run.results[scores.name], scores, 0).error
        return min(gap / 2 / _scale(run, scores.name, gap / 2, 0, tolerance), 1.0), None
    counts = ~_is_padding(wanted.shape, run.model_feeds) & np.isfinite(wanted)
    if name in run.kinds.integers or name in run.kinds.labels:
        return float(np.mean(got[counts] != wanted[counts])) if counts.any() else 0.0, None
    a, b = wanted[counts].astype(np.float64), got[counts].astype(np.float64)
    is_a_mask = (a <= _MASK_ON_THE_CPU) & (b <= _MASK_IN_FLOAT16)  # It hides its element either way.
    a, b = a[~is_a_mask], b[~is_a_mask]
    if not np.isfinite(b).all():
        return 1.0, 0.0
    error = float(np.abs(a - b).max(initial=0))
    is_a_share = name in run.kinds.from_0_to_1
    least = max(usual, (_FLOAT16_STEP_BELOW_1 if is_a_share else _SMALLEST_NORMAL_FLOAT16) / DEVICE_TOLERANCE)
    norms = float(np.linalg.norm(a) * np.linalg.norm(b))
    cosine = float(a @ b / norms) if norms and wanted.dtype.kind == "f" else None
    return error / _scale(run, name, error, least, tolerance), cosine


def _scale(run: Expected, name: str, error: float, least: float, tolerance: float) -> float:
    """What an error is a share of: the largest magnitude, but so much that unavoidable rounding stays in tolerance."""
    result, grid = run.results[name], run.kinds.grids.get(name)
    scale = max(_magnitude(result), least, _SMALLEST_NORMAL_FLOAT16)
    if grid:
        scale = max(scale, quantized_bound(grid) / DEVICE_TOLERANCE)
    if error > tolerance * scale and (grid or run.kinds.last_quantized):
        scale = max(scale, quantized_bound(grid, run.kernel_spread(name), range_of(result)) / DEVICE_TOLERANCE)
    return scale


def _magnitude(result: Any) -> float:
    if not isinstance(result, np.ndarray) or not result.size or result.dtype.kind not in "fiu":
        return 0.0
    if result.dtype.kind == "f":
        return magnitude_of(result[result > np.float64(_MASK_ON_THE_CPU)])
    return float(result.max()) - float(result.min())  # A quantized tensor's zero may lie anywhere.


def _is_padding(shape: tuple[int, ...], feeds: Mapping[str, Array]) -> Array:
    """The positions that an attention mask hides. No caller reads the results there."""
    hidden = np.zeros(shape, bool)
    for name, mask in feeds.items():
        fits = mask.ndim == 2 and len(shape) > 2 and shape[0] == len(mask) and mask.shape[1] in shape[1:-1]
        if fits and is_mask(name, mask.dtype):
            axis = shape.index(mask.shape[1], 1)
            hidden |= np.expand_dims(mask == 0, [other for other in range(1, len(shape)) if other != axis])
    return hidden
