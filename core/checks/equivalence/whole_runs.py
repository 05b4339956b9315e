"""Runs a model on a baseline's inputs, and lists where its results are not the original's."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from core.base.sandbox import allowing
from core.checks.equivalence.baseline import Baseline, Run
from core.checks.equivalence.compare import Agreement, TensorDiff, compare, for_float16, magnitude_of, unlike, within
from core.checks.equivalence.edges import Edge
from core.checks.equivalence.inconclusive import brief
from core.checks.equivalence.output_bounds import QuantizedBounds, compare_labels, float_tie
from core.checks.equivalence.output_kinds import OutputKinds
from core.checks.equivalence.rounding import Reach, jittered
from core.graph.graph import Graph
from core.graph.model import Feeds, Model, RunError
from core.options import VerifyOptions

_NOISE_FACTOR = 16


@dataclass(frozen=True)
class Mismatch:
    run: Run | None
    """None if the model does not load."""
    tensor: str | None
    """None if the model does not run."""
    found: TensorDiff
    is_noise: bool = False
    """It exceeds its tolerance, but the original moves about as far when its weights change in their last bit."""
    has_grown: bool = False
    """Each change before it kept its own bound. If it is too far off, later layers have amplified their errors."""

    @property
    def is_too_far(self) -> bool:
        return self.found.agreement is Agreement.DIFFERENT and not self.is_noise

    @property
    def is_fault(self) -> bool:
        return self.is_too_far and not self.has_grown

    def __str__(self) -> str:
        where = f", on {self.run.label}" if self.run else ""
        if self.tensor is None:
            return f"The original runs and the rewritten model does not{where}: {self.found.detail}"
        return f"The tensor {self.tensor!r} {self.found.detail}{where}"


@dataclass(frozen=True)
class WholeRuns:
    baseline: Baseline
    options: VerifyOptions
    reach: Reach
    kinds: OutputKinds
    bounds: QuantizedBounds
    needs_equal_bits: bool = False
    may_grow: Collection[str] = ()
    """Tensors in which later layers may amplify errors that each began within a rule's bound."""

    def mismatches(self, model: Model) -> list[Mismatch]:
        """Ordered by run, and within a run in execution order."""
        return [self._with_noise(mismatch) for mismatch in self._compare(model)]

    def allow_for_noise(self, mismatches: list[Mismatch], twin: Callable[[], Model]) -> list[Mismatch]:
        """Marks the mismatches that rounding noise explains.

        `twin` gives the original with its weights' last bits changed, and is run only if noise could explain every
        mismatch.
        """
        faults = {mismatch.tensor for mismatch in mismatches if mismatch.is_too_far}
        if faults and all(map(self._may_be_noise, faults)) and self.baseline.noise is None:
            noise = self.baseline.noise = {}
            for moved in self._compare(twin(), _jittered_if_saturated):
                if moved.run and moved.tensor:
                    key = (moved.run.edge is not None, moved.tensor)
                    noise[key] = max(noise.get(key, 0), moved.found.error)
        return [self._with_noise(mismatch) for mismatch in mismatches]

    def watched_in(self, model: Model) -> list[str]:
        """The baseline's tensors that are inner ones in this model."""
        entry = self._entry_of(model)
        inner = {value.name for node in entry.nodes for value in node.outputs if not value.is_output} if entry else ()
        return [name for name in (*self.baseline.setup.watch, *self.baseline.outputs) if name in inner]

    def _entry_of(self, model: Model) -> Graph | None:
        return next((graph for graph in model.entries() if graph.name == self.baseline.entry.name), None)

    def _may_be_noise(self, name: str | None) -> bool:
        """Labels, integers and quantized outputs have bounds of their own, which nothing widens."""
        is_quantized_output = name in self.reach.coarse and name in self.kinds.numbers
        has_own_bound = is_quantized_output or name in self.kinds.labels or name in self.kinds.integers
        return name in self.reach.inexact and self.options.rtol is None and not has_own_bound

    def _with_noise(self, mismatch: Mismatch) -> Mismatch:
        if not (mismatch.is_too_far and mismatch.run and self.baseline.noise and self._may_be_noise(mismatch.tensor)):
            return mismatch
        noise = self.baseline.noise.get((mismatch.run.edge is not None, mismatch.tensor or ""), 0)
        return replace(mismatch, is_noise=mismatch.found.error <= _NOISE_FACTOR * noise)

    def results(
        self, model: Model, vary: Callable[[Run, Feeds], Feeds] | None = None
    ) -> Iterator[tuple[Run, dict[str, Any], dict[str, Any] | RunError]]:
        """Each run with the original's results and the model's. Raises `RunError` if the model does not load."""
        if (entry := self._entry_of(model)) is None:
            raise RunError(f"it has no graph {self.baseline.entry.name!r}")
        session = model.open(entry, replace(self.baseline.setup, watch=self.watched_in(model)))
        for run in self.baseline.runs:
            feeds, expected = run.load()
            given = {value.name: feeds[value.name] for value in entry.inputs if value.name in feeds}
            try:
                with allowing(run.allowance):
                    actual = session.run(vary(run, given) if vary else given)
            except RunError as error:
                yield run, expected, error
                continue
            yield run, expected, actual
            for results in (expected, actual):
                results.clear()  # Frees them before the next run's results are computed.

    def compare_tensor(
        self, name: str, expected: dict[str, Any], actual: dict[str, Any], is_coarse: bool, is_inexact: bool
    ) -> TensorDiff:
        """Compares with the loosest bound that such a tensor can have. `_compare_closely` tightens it for outputs."""
        if name not in actual:
            return unlike("is missing")
        if is_inexact and (scores := self.kinds.labels.get(name)) and scores.name in expected:
            options = for_float16(self.options) if name in self.reach.after_float16 else self.options
            tie = (
                self.bounds.upper_limit(scores.name, expected)
                if is_coarse
                else float_tie(expected[scores.name], options)
            )
            return compare_labels(expected[name], actual[name], expected[scores.name], scores, tie)
        is_coarse &= name not in self.kinds.integers and name not in self.kinds.labels
        is_widened = name in self.reach.after_float16 and not is_coarse and magnitude_of(expected[name]) > 0
        options = for_float16(self.options) if is_widened else self.options
        found = compare(expected[name], actual[name], options, is_coarse)
        if found.agreement is Agreement.DIFFERENT and is_inexact:
            # A tensor that happens to be small in this run has the rounding errors of its usual size.
            usual = self.baseline.magnitudes.get(name, 0)
            found = compare(expected[name], actual[name], options, is_coarse, usual)
        if found.agreement is Agreement.DIFFERENT and is_coarse and found.magnitude and self.options.rtol is None:
            found = within(found, max(found.allowed, self.bounds.upper_limit(name, expected)))
        return found

    def _compare(self, model: Model, vary: Callable[[Run, Feeds], Feeds] | None = None) -> Iterator[Mismatch]:
        names = [*self.watched_in(model), *self.baseline.outputs]
        try:
            for run, expected, actual in self.results(model, vary):
                if isinstance(actual, RunError):
                    yield Mismatch(run, None, unlike(brief(actual)))
                else:
                    yield from self._compare_run(run, names, expected, actual)
        except RunError as error:
            yield Mismatch(None, None, unlike(brief(error)))

    def _compare_run(
        self, run: Run, names: Sequence[str], expected: dict[str, Any], actual: dict[str, Any]
    ) -> Iterator[Mismatch]:
        for name in filter(expected.__contains__, names):
            found = self._compare_closely(name, run, expected, actual)
            if found.agreement is Agreement.CLOSE and self.needs_equal_bits:
                detail = f"is off by {found.error:.3g}, where `accuracy` allows nothing"
                found = replace(found, agreement=Agreement.DIFFERENT, detail=detail)
            if found.agreement is not Agreement.IDENTICAL:
                yield Mismatch(run, name, found, has_grown=name in self.may_grow and math.isfinite(found.error))

    def _compare_closely(self, name: str, run: Run, expected: dict[str, Any], actual: dict[str, Any]) -> TensorDiff:
        is_coarse = name in self.reach.coarse
        if run.edge is Edge.SATURATED and name in self.reach.inexact and name in actual:
            actual = actual | {name: _where_the_original_is_finite(expected[name], actual[name])}
        found = self.compare_tensor(name, expected, actual, is_coarse, name in self.reach.inexact)
        if not is_coarse or found.agreement is Agreement.IDENTICAL or not math.isfinite(found.error):
            return found
        scores = self.kinds.labels[name].name if found.changed_labels else name
        if scores not in self.kinds.numbers:
            # On uniform inputs, one quantization step moves all elements at once. That matters only in an output.
            is_inner = name not in self.baseline.outputs
            return replace(found, agreement=Agreement.CLOSE) if run.edge and is_inner else found
        if self.options.rtol is not None and not found.changed_labels:
            return found
        allowed = self.bounds.allowed(scores, found.error, run, expected, actual) + (self.options.atol or 0)
        if found.changed_labels:
            return compare_labels(expected[name], actual[name], expected[scores], self.kinds.labels[name], allowed)
        return within(found, allowed)


def _where_the_original_is_finite(expected: Any, actual: Any) -> Any:
    """An inexact change need not overflow where the original does on very large inputs."""
    is_alike = isinstance(actual, np.ndarray) and (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.where(np.isfinite(expected), actual, expected) if is_alike and actual.dtype.kind == "f" else actual


def _jittered_if_saturated(run: Run, feeds: Feeds) -> Feeds:
    """The other edge cases are exact on purpose, so a difference on those is a fault and not noise."""
    if run.edge is not Edge.SATURATED:
        return feeds
    return {name: jittered(array) if array.dtype.kind == "f" else array for name, array in feeds.items()}
