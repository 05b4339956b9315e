"""Runs the written file as its user will: with no inner tensor watched, and the runtime's own optimizations on."""

from dataclasses import replace
from functools import cached_property

from core.graph.model import Model
from core.verify.baseline import Baseline
from core.verify.rounding import Reach
from core.verify.whole_runs import Mismatch, WholeRuns

_LIKE_THE_ORIGINAL = 4


class OptimizedRuns:
    """Optimizing moves the original's results too. Only what it does to the rewritten model alone is a fault."""

    def __init__(self, plain: WholeRuns) -> None:
        baseline = plain.baseline
        self.runs = [run for run in baseline.runs if not run.edge]
        setup = replace(baseline.setup, watch=(), is_optimized=True)
        self._against_plain = WholeRuns(
            replace(baseline, setup=setup, runs=self.runs), plain.options, Reach.everywhere(baseline.original)
        )

    def first_fault(self, model: Model) -> Mismatch | None:
        faults = [mismatch for mismatch in self._against_plain.mismatches(model) if mismatch.is_fault]
        if not faults:
            return None
        labels = {run.label for run in self._original.runs}
        faults = [fault for fault in faults if (fault.run.label in labels if fault.run else labels)]
        faults = [fault for fault in faults if fault.found.error > _LIKE_THE_ORIGINAL * self._moved(fault.tensor)]
        if faults and replace(self._against_plain, baseline=self._original).has_fault(model):
            return faults[0]
        return None

    @cached_property
    def _original(self) -> Baseline:
        return self._against_plain.baseline.again(self.runs)

    @cached_property
    def _own_mismatches(self) -> list[Mismatch]:
        return self._against_plain.mismatches(self._original.original)

    def _moved(self, tensor: str | None) -> float:
        """How far optimizing moves this output of the original."""
        return max((m.found.error for m in self._own_mismatches if tensor and m.tensor == tensor), default=0.0)
