"""How far quantized outputs and labels may move after an inexact change, and still be `close`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from core.checks.equivalence.baseline import Baseline, Run
from core.checks.equivalence.compare import Agreement, TensorDiff, allowed_error, compare, range_of, unlike, within
from core.checks.equivalence.output_kinds import Grid, OutputKinds, Scores
from core.options import VerifyOptions

_STEPS = 2
_TIMES_THE_KERNEL_SETS = 2
_SHARE_OF_THE_RANGE = 0.05
_MARGIN = 1.01
"""A dequantized step is itself rounded."""

Results = Mapping[str, Any]


@dataclass(frozen=True)
class QuantizedBounds:
    """For the tensors at or after a quantizing node, where a last bit can move a value to the next step."""

    baseline: Baseline
    kinds: OutputKinds
    options: VerifyOptions

    def allowed(self, name: str, error: float, run: Run, expected: Results, actual: Results) -> float:
        """The error that this tensor may have. Runs the original on other kernels only if `error` exceeds two steps."""
        grid, upper_limit = self.kinds.grids.get(name), self.upper_limit(name, expected)
        if grid and error <= quantized_bound(grid):
            return quantized_bound(grid)
        if not grid and all(self._is_close(last, run, expected, actual) for last in self.kinds.last_quantized):
            return upper_limit  # Float layers may magnify two steps of the quantized layers before them.
        spread = self.baseline.kernel_spread(name, on_edges=run.edge is not None)
        return quantized_bound(grid, spread, upper_limit / _SHARE_OF_THE_RANGE)

    def upper_limit(self, name: str, expected: Results) -> float:
        """The largest error that is ever allowed, however much the runtime's kernel sets differ from each other."""
        if grid := self.kinds.grids.get(name):
            return _SHARE_OF_THE_RANGE * grid.range
        return _SHARE_OF_THE_RANGE * max(self.baseline.ranges.get(name, 0), range_of(expected[name]))

    def _is_close(self, name: str, run: Run, expected: Results, actual: Results) -> bool:
        if name not in expected or name not in actual:
            return True
        error = compare(expected[name], actual[name], self.options).error
        return error <= self.allowed(name, error, run, expected, actual)


def quantized_bound(grid: Grid | None, kernel_spread: float = 0, float_range: float = 0) -> float:
    """Two steps, or twice what the kernel sets differ by, up to 5% of the grid's range or else of `float_range`."""
    upper_limit = _SHARE_OF_THE_RANGE * (grid.range if grid else float_range)
    return _MARGIN * max(_STEPS * grid.step if grid else 0, min(_TIMES_THE_KERNEL_SETS * kernel_spread, upper_limit))


def compare_labels(expected: Any, actual: Any, scores: Any, source: Scores, allowed: float) -> TensorDiff:
    """A label may change only to one whose score, in the original, was within `allowed` of the first one's."""
    found = compare(expected, actual, VerifyOptions())
    if found.agreement is Agreement.IDENTICAL or not math.isfinite(found.error):
        return found
    shape = list(scores.shape)
    shape[source.axis] = -1
    before, after = (np.asarray(labels).reshape(shape).astype(np.int64) for labels in (expected, actual))
    if min(before.min(), after.min()) < 0 or max(before.max(), after.max()) >= scores.shape[source.axis]:
        return unlike(f"holds {after.min()} to {after.max()}, and there are only {scores.shape[source.axis]} labels")
    first, second = (np.take_along_axis(scores, labels, source.axis).astype(float) for labels in (before, after))
    with np.errstate(invalid="ignore"):
        gap = float(np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)[first != second].max(initial=0))
    changed = int(np.count_nonzero(before != after))
    detail = (
        f"has {changed:,} of {before.size:,} labels changed, to ones whose scores were up to {gap:.3g} lower, "
        f"where {allowed:.3g} counts as a tie"
    )
    judged = within(replace(found, error=gap, magnitude=range_of(scores)), allowed)
    return replace(judged, detail=detail, changed_labels=changed, label_error=found.error)


def float_tie(scores: Any, options: VerifyOptions) -> float:
    """How near two scores that are not quantized must be, for rounding to decide between them."""
    return allowed_error(scores.dtype, range_of(scores), options)
