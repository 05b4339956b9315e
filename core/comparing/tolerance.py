"""Whether a tensor of one model agrees with its partner in the other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from core.checks.equivalence.compare import Agreement, TensorDiff, allowed_error, compare, for_float16, within
from core.comparing.readings import Reading
from core.graph.tensor import Array, is_plain
from core.options import VerifyOptions

_QUANTIZATION_NOISE = 0.1
"""The RMS error that a quantized inner tensor may have: a signal-to-noise ratio of 20 dB."""
_NEARLY_ZERO = 1e-5
"""A tensor this small, such as the mean of centred values, holds only rounding errors."""
_LARGEST_INDEX = 1 << 20
_STEPS_ON_ONE_GRID = 2.01
"""For an output that both models quantize alike. The margin is for the rounding of a dequantized step."""


@dataclass(frozen=True)
class Partners:
    ours: Reading
    theirs: Reading
    is_output: bool
    is_coarse: bool
    """Whether either lies at or after a quantizing node."""
    is_halved: bool
    """Whether either lies at or after a tensor of float16, or its model has such weights."""

    def judge(self, expected: Any, actual: Any, options: VerifyOptions) -> TensorDiff:
        """Takes the real numbers of both."""
        if not _are_numbers(expected, actual):
            return compare(expected, actual, options)
        # In a type that holds both, or 150,000 would overflow to float16's infinity and be equal to it.
        common = np.result_type(expected, actual)
        found = compare(expected.astype(common, copy=False), actual.astype(common, copy=False), options)
        if found.agreement is Agreement.IDENTICAL or not math.isfinite(found.error):
            return found
        found = within(found, self._allowed(expected, actual, found.magnitude, options))
        may_be_noise = self.is_coarse and not self.is_output and options.rtol is None
        if may_be_noise and self._is_noise(expected, actual, found):
            return replace(found, agreement=Agreement.CLOSE)
        return found

    def real(self, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> tuple[Any, Any]:
        """The numbers that both stand for, from the results of a run of each model."""
        expected, actual = self.ours.real(ours), self.theirs.real(theirs)
        if not self.is_output and (limits := self.ours.limits or self.theirs.limits):
            # The end of a grid stands for infinity, as in the padding before a max pool.
            expected, actual = (np.where(np.isinf(x), np.clip(x, *limits), x) for x in (expected, actual))
        return expected, actual

    def rms_error(self, expected: Any, actual: Any) -> float | None:
        if not _are_numbers(expected, actual) or expected.shape != actual.shape or self._are_labels(expected, actual):
            return None
        finite = np.isfinite(expected)
        a, b = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
        with np.errstate(all="ignore"):
            error = float(np.linalg.norm(a - b) / np.linalg.norm(a))
        return error if math.isfinite(error) else None

    def _is_noise(self, expected: Array, actual: Array, found: TensorDiff) -> bool:
        """Whether the error is quantization noise.

        Clipping a few values beyond the calibrated range counts as noise.
        """
        if found.magnitude + found.error < _NEARLY_ZERO:
            return True
        rms_error = self.rms_error(expected, actual)
        return rms_error is not None and rms_error <= _QUANTIZATION_NOISE

    def _are_labels(self, expected: Array, actual: Array) -> bool:
        """Classes, indices, sizes or truth values, which may also come as floats."""
        return not (self.ours.grid or self.theirs.grid) and _is_whole(expected) and _is_whole(actual)

    def _allowed(self, expected: Array, actual: Array, magnitude: float, options: VerifyOptions) -> float:
        if self._are_labels(expected, actual):
            return allowed_error(np.dtype(np.int64), magnitude, options)
        grid = self.ours.grid
        if self.is_output and grid and grid.per_tensor and grid == self.theirs.grid and options.rtol is None:
            return _STEPS_ON_ONE_GRID * grid.per_tensor[0] + (options.atol or 0)
        narrower = min(expected.dtype, actual.dtype, key=lambda dtype: (dtype.kind != "f", dtype.itemsize))
        is_halved = self.is_halved and not self.is_coarse
        return allowed_error(narrower, magnitude, for_float16(options) if is_halved else options, self.is_coarse)


def _are_numbers(*results: Any) -> bool:
    return all(isinstance(result, np.ndarray) and is_plain(result.dtype) for result in results)


def _is_whole(array: Array) -> bool:
    if array.dtype.kind != "f":
        return True
    # Large floats are whole for lack of bits.
    return bool((array == np.round(array)).all()) and float(np.abs(array).max(initial=0)) < _LARGEST_INDEX
