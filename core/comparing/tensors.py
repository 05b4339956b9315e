"""Runs two models on the same inputs, and compares the tensors that both compute."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from core.errors import InvalidModelError
from core.graph.graph import Value
from core.graph.model import Feeds, Model, RunError
from core.graph.tensor import Array
from core.options import VerifyOptions
from core.report.comparison import Comparison, TensorPair
from core.sandbox import allowing
from core.verify.baseline import Baseline, record_baseline
from core.verify.compare import Agreement, compare
from core.verify.inconclusive import Inconclusive, brief
from core.verify.rounding import Reach
from core.verify.watching import thinned


class TensorComparer:
    def __init__(self, first: Model, second: Model, options: VerifyOptions) -> None:
        self._first, self._second, self._options = first, second, options
        self._inputs = self._paired(first.main.inputs, second.main.inputs)
        self._outputs = self._paired(first.main.outputs, second.main.outputs)
        needed = [v for v in second.main.inputs if v.name not in second.optional_inputs(second.main)]
        if unfed := [value.name for value in needed if value not in self._inputs.values()]:
            raise InvalidModelError(f"The second model has the input {unfed[0]!r}, and the first has none like it.")
        self._coarse = {name for model in (first, second) for name in Reach.everywhere(model).coarse}
        self._pairs: dict[Value, TensorPair] = {}

    def _paired(self, ours: Sequence[Value], theirs: Sequence[Value]) -> dict[Value, Value]:
        """By any of their names. If as many are then left on both sides, those go by their order."""
        by_name = {name: value for value in theirs for name in (*self._second.aliases(value), value.name)}
        found = {v: by_name[name] for v in ours for name in (v.name, *self._first.aliases(v)) if name in by_name}
        left = [v for v in ours if v not in found], [v for v in theirs if v not in found.values()]
        return found | (dict(zip(*left, strict=True)) if len(left[0]) == len(left[1]) else {})

    def run(self, samples: Mapping[str, Feeds], scratch: Path, found: Comparison) -> None:
        first, main = self._first, self._first.main
        theirs = {v.name: v for node in self._second.main.nodes for v in node.outputs if self._second.can_watch(v)}
        watch = thinned(first, main, theirs.keys() - {""})
        try:
            names = [value.name for value in main.outputs]
            baseline = record_baseline(first, main, names, watch, samples, self._options, scratch, with_extras=False)
        except Inconclusive as inconclusive:
            found.verdict, found.reason = "inconclusive", f"{inconclusive.cause} {inconclusive.next_step}"
            return
        twins = {v: theirs[v.name] for v in main.values() if v.name in baseline.setup.watch} | self._outputs
        found.runtime = baseline.setup.runtime
        try:
            self._run_second(baseline, twins, found)
        except RunError as error:
            found.verdict, found.reason = "different", f"The first model runs, and the second does not: {brief(error)}."
            return
        order = {value: place for place, value in enumerate(v for node in main.ordered() for v in node.outputs)}
        found.tensors = [self._pairs[value] for value in sorted(self._pairs, key=lambda value: order.get(value, -1))]
        self._conclude(found)

    def _run_second(self, baseline: Baseline, twins: Mapping[Value, Value], found: Comparison) -> None:
        second = self._second
        inner = [value.name for value in twins.values() if not value.is_output]
        session = second.open(second.main, replace(baseline.setup, watch=list(dict.fromkeys(inner))))
        for run in baseline.runs:
            feeds, expected = run.load()
            given = {b.name: self._as_input(feeds[a.name], a, b) for a, b in self._inputs.items() if a.name in feeds}
            with allowing(run.allowance):
                actual = session.run(given)
            found.runs += 1
            for a, b in twins.items():
                self._note(a, _real(expected[a.name], a, self._first), _real(actual[b.name], b, second))

    def _as_input(self, array: Array, ours: Value, theirs: Value) -> Array:
        grid = self._second.dialect.quantization(theirs)
        if theirs.dtype is None or (theirs.dtype == ours.dtype and grid == self._first.dialect.quantization(ours)):
            return array
        real = _real(array, ours, self._first)
        if grid and grid.per_tensor and theirs.dtype.kind in "iu":
            limits = np.iinfo(theirs.dtype)
            real = np.clip(np.round(real / grid.per_tensor[0]) + grid.per_tensor[1], limits.min, limits.max)
        return np.asarray(real, theirs.dtype)

    def _note(self, value: Value, expected: Any, actual: Any) -> None:
        is_coarse = value.name in self._coarse
        if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
            if expected.shape != actual.shape and not value.is_output:
                return  # The name has gone to another tensor.
            if expected.dtype != actual.dtype and {expected.dtype.kind, actual.dtype.kind} <= set("fiu"):
                narrower = min(expected.dtype, actual.dtype, key=lambda dtype: (dtype.kind != "f", dtype.itemsize))
                expected, actual = expected.astype(narrower), actual.astype(narrower)
        found = compare(expected, actual, self._options, is_coarse)
        error = found.error
        relative = error / found.magnitude if found.magnitude else math.inf if error else 0.0
        op = self._first.dialect.op_name(value.producer) if value.producer else None
        pair = self._pairs.setdefault(
            value,
            TensorPair(
                name=value.name,
                op=op or "the model",
                is_output=value.is_output,
                agrees=True,
                max_abs_error=0,
                relative_error=0,
                cosine_similarity=None,
            ),
        )
        pair.agrees &= found.agreement is not Agreement.DIFFERENT
        pair.max_abs_error = max(float(pair.max_abs_error), error)
        pair.relative_error = max(float(pair.relative_error), relative)
        pair.fault = pair.fault or (None if math.isfinite(error) else f"it {found.detail}")
        similarities = (pair.cosine_similarity, _cosine_similarity(expected, actual))
        pair.cosine_similarity = min((known for known in similarities if known is not None), default=None)

    def _conclude(self, found: Comparison) -> None:
        wrong = [pair for pair in found.tensors if not pair.agrees]
        lost = [value.name for value in self._first.main.outputs if value not in self._outputs]
        found.first_wrong = wrong[0].name if wrong else None
        if lost:
            found.verdict, found.reason = "different", f"The second model lacks the output {lost[0]!r}."
        elif wrong:
            outputs = "Outputs are among them." if any(p.is_output for p in wrong) else "The outputs are within it."
            found.verdict = "different"
            found.reason = f"{len(wrong)} of the {len(found.tensors)} tensors are beyond the tolerance. {outputs}"
        else:
            found.verdict = "close" if any(pair.max_abs_error for pair in found.tensors) else "identical"


def _real(result: Any, value: Value, model: Model) -> Any:
    """The numbers that a quantized tensor stands for."""
    result = np.asarray(result) if isinstance(result, np.generic) else result
    grid = model.dialect.quantization(value)
    if not (grid and grid.per_tensor and isinstance(result, np.ndarray) and result.dtype.kind in "iu"):
        return result
    return np.asarray((result.astype(np.float32) - grid.per_tensor[1]) * np.float32(grid.per_tensor[0]))


def _cosine_similarity(a: Any, b: Any) -> float | None:
    if not all(isinstance(x, np.ndarray) and x.dtype.kind in "fiub" for x in (a, b)) or a.shape != b.shape:
        return None
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = a[finite].astype(np.float64), b[finite].astype(np.float64)
    with np.errstate(all="ignore"):
        cosine = float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
    return min(max(cosine, -1.0), 1.0) if math.isfinite(cosine) else None
