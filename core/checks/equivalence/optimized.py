"""Runs the written file as its user will: with no inner tensor watched, and as a rule with optimizations on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from core.checks.equivalence.baseline import Run
from core.checks.equivalence.compare import Agreement, TensorDiff, unlike
from core.checks.equivalence.inconclusive import brief
from core.checks.equivalence.rounding import Reach
from core.checks.equivalence.whole_runs import Mismatch, WholeRuns
from core.graph.model import Model, RunError

_TIMES_THE_ORIGINALS_ERROR = 4


class OptimizedRuns:
    """A runtime's optimizations change the original's results too, so only a larger change counts as a fault."""

    def __init__(self, plain: WholeRuns, runs: list[Run], outputs: Sequence[str], is_optimized: bool) -> None:
        baseline = self._plain = plain.baseline
        self.runs, self._outputs = runs, outputs
        setup = replace(baseline.setup, watch=(), is_optimized=is_optimized)
        self._runner = replace(plain, baseline=replace(baseline, setup=setup, runs=self.runs))

    def first_fault(self, model: Model) -> Mismatch | None:
        try:
            for run, expected, actual in self._runner.results(model):
                if isinstance(actual, RunError):
                    if self._original.get(run):
                        return Mismatch(run, None, unlike(brief(actual)))
                    continue
                for name in self._outputs:
                    found = self._compare(name, expected, actual)
                    if found.is_far_off and not self._is_like_the_original(run, name, expected, actual):
                        return Mismatch(run, name, found)
        except RunError as error:
            return Mismatch(None, None, unlike(brief(error))) if self._original else None
        return None

    def _is_like_the_original(self, run: Run, name: str, expected: dict[str, Any], actual: dict[str, Any]) -> bool:
        if run not in self._original:
            return True
        optimized = expected | self._original[run].load()[1]  # The scores of labels are not watched here.
        if self._compare(name, optimized, actual).agreement is not Agreement.DIFFERENT:
            return True
        # Takes the largest error of all runs, since how much rounding is amplified varies from run to run.
        pairs = ((plain.load()[1], other.load()[1]) for plain, other in self._original.items())
        moved = max(self._compare(name, *pair).error for pair in pairs)
        return self._compare(name, expected, actual).error <= _TIMES_THE_ORIGINALS_ERROR * moved

    def _compare(self, name: str, expected: dict[str, Any], actual: dict[str, Any]) -> TensorDiff:
        return self._runner.compare_tensor(name, expected, actual, name in self._coarse, is_inexact=True)

    @cached_property
    def _coarse(self) -> set[str]:
        model = self._plain.original
        return Reach.everywhere(model).coarse if any(map(model.dialect.quantizes, model.nodes())) else set()

    @cached_property
    def _original(self) -> dict[Run, Run]:
        """The same runs of the original with optimizations on, as far as it takes them."""
        return self._runner.baseline.repeated(self.runs)
