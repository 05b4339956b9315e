"""Tries to tell a written model from the original, and gives the verdict if it cannot."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from core.errors import InputError
from core.graph.graph import Graph
from core.graph.model import Model
from core.passes.catalog import expand
from core.passes.steps import Step
from core.report.model import TensorComparison, Verification
from core.report.words import counted
from core.verify.amplification import changes_that_matter, is_amplified
from core.verify.baseline import Baseline, record_baseline
from core.verify.compare import Agreement
from core.verify.cutouts import CutOuts
from core.verify.difference import Difference
from core.verify.fragments import FragmentChecker
from core.verify.inconclusive import NEEDS_MEMORY, NO_SAMPLES_CAN_HELP, Inconclusive, brief, explain
from core.verify.optimized import OptimizedRuns
from core.verify.rounding import Reach, step_of
from core.verify.samples import Samples
from core.verify.versions import Versions, Written
from core.verify.watching import changed_tensors, thinned
from core.verify.whole_runs import Mismatch, WholeRuns

_MOST_BRANCHES_FLIPPED_ALONE = 3
_RUNS_WITH_FLIPPED_BRANCHES = 2


def check_file(written: Written) -> None:
    """Needs no run, so it is done even if verification is off."""
    if error := written.why_invalid():
        raise Difference(brief(error), lambda other: other.why_invalid() is not None)


_SIMPLIFYING = expand(["simplify"])


class Verifier:
    """One serves every version of a rewrite, so that the original need not run again."""

    def __init__(
        self, original: Model, versions: Versions, cut_outs: CutOuts, samples: Samples, cut_at: Sequence[str] = ()
    ) -> None:
        """`cut_at` names the values of the original that are the rewritten model's outputs."""
        self._original, self._versions, self._cut_outs = original, versions, cut_outs
        self._samples, self._cut_at = samples, cut_at
        self._options = versions.options.verify
        self._baselines: dict[Graph, Baseline | Inconclusive] = {}

    def verify(self, written: Written, steps: Sequence[Step], verification: Verification) -> None:
        """Fills in `verification`, which starts as `identical`. Raises `Difference`."""
        rewritten = _read_back(written)
        entries, doubts = self._original.entries(), {}
        seen: set[Step] = set()
        for entry in entries:
            label = f"{entry.name}: " if len(entries) > 1 else ""
            try:
                seen.update(self._verify_entry(entry, rewritten, steps, verification, label))
            except Inconclusive as inconclusive:
                doubts[label] = inconclusive
            except MemoryError:
                doubts[label] = Inconclusive("Running the model needs more memory than there is.", NEEDS_MEMORY)
        self._check_nothing_lost(written)
        alone = {step for step in steps if step.place in self._cut_outs.checked}
        unseen = [step for step in steps if step not in seen and (step.exact or step not in alone)]
        alone.update(self._check_alone(unseen, rewritten))
        verification.changes_checked_alone = len(alone)
        if doubts:
            verification.verdict = "inconclusive"
            verification.reason = explain(doubts, len(steps), len(alone | seen))

    def _verify_entry(
        self, entry: Graph, rewritten: Model, steps: Sequence[Step], verification: Verification, label: str
    ) -> list[Step]:
        """Returns the changes that these runs are a strict test of."""
        outputs = self._cut_at if self._cut_at and entry is self._original.main else [v.name for v in entry.outputs]
        watch = thinned(self._original, entry, changed_tensors(rewritten, entry, steps) - set(outputs))
        baseline = self._baseline(entry, outputs, watch, with_extras=bool(steps))
        runtime = verification.runtime = baseline.setup.runtime
        fuses = self._original.always_fuses(runtime)
        rounding = [step for step in steps if fuses or not step.exact]
        needs_equal_bits = self._versions.options.accuracy == "exact" and not fuses and self._options.rtol is None
        reach = Reach.of(rounding, self._original, rewritten)
        runs = WholeRuns(baseline, self._options, reach, needs_equal_bits, self._may_grow(steps, rewritten))
        mismatches = self._agreeing_with_itself(runs, rewritten)
        _count(verification, runs, rewritten, mismatches, label)
        _raise_first_fault(runs, mismatches)
        self._raise_if_amplified(runs, rewritten, mismatches, rounding)
        if steps and self._original.optimizes(runtime):
            verification.optimized_runs += _run_unwatched(runs, rewritten, is_optimized=True)
        if baseline.setup.watch and self._original.hides_faults_when_watched(runtime):
            _run_unwatched(runs, rewritten, is_optimized=False)
        for flipped in self._with_flipped_branches(runs, rewritten) if steps else ():
            found = self._agreeing_with_itself(flipped, rewritten)
            _raise_first_fault(flipped, found, ", with a branch taken the other way")
            verification.edge_runs += len(flipped.baseline.runs)
            mismatches += found
        if mismatches:
            _call_close(verification, mismatches)
        # A run says nothing of a body that it did not enter, and a loose comparison little of one change.
        loose = runs.reach.coarse | {mismatch.tensor for mismatch in mismatches if mismatch.is_noise}
        strict = [step for step in steps if step.change.graph == entry.name and loose.isdisjoint(step.results)]
        return [] if watch and not baseline.setup.watch else strict

    def _may_grow(self, steps: Sequence[Step], rewritten: Model) -> set[str]:
        """A device needs its cures, so they stay where each has kept its bound when run alone."""
        if not self._versions.options.target or self._options.rtol is not None or self._options.atol is not None:
            return set()
        inexact = [step for step in steps if not step.exact]
        cures = {s for s in inexact if s.place in self._cut_outs.checked and s.change.pass_name not in _SIMPLIFYING}
        others = [step for step in inexact if step not in cures]
        models = self._original, rewritten
        return Reach.of(list(cures), *models).coarse - Reach.of(others, *models).inexact

    def _baseline(self, entry: Graph, outputs: Sequence[str], watch: Sequence[str], with_extras: bool) -> Baseline:
        known = self._baselines.get(entry)
        if known is None or (isinstance(known, Baseline) and not set(watch) <= set(known.setup.watch)):
            for run in known.runs if known else ():
                run.path.unlink()
            samples, scratch = self._samples.get(entry.name, {}), self._versions.scratch
            try:
                known = record_baseline(
                    self._original, entry, outputs, watch, samples, self._options, scratch, with_extras
                )
            except Inconclusive as inconclusive:
                known = inconclusive
            self._baselines[entry] = known
        if isinstance(known, Inconclusive):
            raise known
        return known

    def _agreeing_with_itself(self, runs: WholeRuns, rewritten: Model) -> list[Mismatch]:
        """The mismatches, less those of runs on which the original is no judge, since it does not repeat itself."""
        mismatches = runs.mismatches(rewritten)
        if not any(mismatch.is_fault for mismatch in mismatches):
            return mismatches
        baseline = runs.baseline
        unsteady = {mismatch.run for mismatch in runs.mismatches(self._original) if mismatch.is_fault}
        steady = [run for run in baseline.runs if run not in unsteady and None not in unsteady]
        if not baseline.setup.flipped and all(run.is_extra for run in steady):
            cause = "The original gives other results each time it runs on the same inputs."
            raise Inconclusive(cause, NO_SAMPLES_CAN_HELP)
        baseline.runs = steady
        return runs.allow_for_noise([m for m in mismatches if m.run not in unsteady], self._versions.jittered)

    def _raise_if_amplified(
        self, runs: WholeRuns, rewritten: Model, mismatches: list[Mismatch], rounding: Sequence[Step]
    ) -> None:
        def far_off(found: list[Mismatch]) -> list[Mismatch]:
            return [m for m in found if m.tensor in runs.baseline.outputs and is_amplified(m)]

        if outputs := far_off(mismatches):
            suspects = [step for step in changes_that_matter(runs, rewritten, mismatches, rounding) if not step.exact]
            likely = [step for step in suspects if step.place not in self._cut_outs.with_equal_bits]
            reason = f"The model amplifies rounding after this change. {outputs[0]}"
            raise Difference(reason, lambda other: bool(far_off(runs.mismatches(other.model))), (), likely or suspects)

    def _with_flipped_branches(self, runs: WholeRuns, rewritten: Model) -> Iterator[WholeRuns]:
        baseline = runs.baseline
        twins = [graph for graph in rewritten.entries() if graph.name == baseline.entry.name]
        branches = sorted(self._original.branches(baseline.entry).intersection(*map(rewritten.branches, twins)))
        some = [replace(run, is_extra=True) for run in baseline.runs[:_RUNS_WITH_FLIPPED_BRANCHES]]
        for flipped in [[name] for name in branches] if len(branches) <= _MOST_BRANCHES_FLIPPED_ALONE else [branches]:
            if (other_way := baseline.again(some, flipped=flipped)).runs:
                yield replace(runs, baseline=other_way)

    def _check_nothing_lost(self, written: Written) -> None:
        options = self._versions.options
        is_pinned = options.pins_shapes
        if not options.cut_at and (lost := written.model.lost_from(self._original, is_pinned)):
            raise Difference(lost.rstrip("."), lambda other: bool(other.model.lost_from(self._original, is_pinned)))

    def _check_alone(self, steps: Sequence[Step], rewritten: Model) -> Iterator[Step]:
        """Gives those that could be run."""
        if not steps:
            return
        rewritten.infer_shapes()
        checker = FragmentChecker(self._original, rewritten, self._options)
        for step in steps:
            if (found := checker.check(step)) is None:
                continue
            if found.agreement is Agreement.DIFFERENT:
                reason = f"Run alone, the result of node {step.change.node!r} {found.detail}"
                raise Difference(reason, partial(self._differs_alone, step), step.results)
            yield step

    def _differs_alone(self, step: Step, written: Written) -> bool:
        written.model.infer_shapes()
        found = FragmentChecker(self._original, written.model, self._options).check(step)
        return found is not None and found.agreement is Agreement.DIFFERENT


def _read_back(written: Written) -> Model:
    try:
        return written.model
    except InputError as error:
        raise Difference(f"The written file cannot be read: {brief(error)}", lambda other: not other.model) from error


def _raise_first_fault(runs: WholeRuns, mismatches: list[Mismatch], circumstance: str = "") -> None:
    if fault := next((mismatch for mismatch in mismatches if mismatch.is_fault), None):
        # One run is enough to tell which change caused it.
        failing = replace(runs.baseline, runs=[fault.run] if fault.run else [])
        failing.noise, failing.magnitudes = runs.baseline.noise, runs.baseline.magnitudes
        shows = replace(runs, baseline=failing).has_fault
        raise Difference(f"{fault}{circumstance}", lambda other: shows(other.model), [fault.tensor or ""])


def _run_unwatched(runs: WholeRuns, rewritten: Model, is_optimized: bool) -> int:
    optimized = OptimizedRuns(runs, is_optimized)
    if fault := optimized.first_fault(rewritten):
        circumstance = "the runtime's own optimizations on" if is_optimized else "no inner tensor watched"
        reason = f"{fault}, with {circumstance}"
        raise Difference(reason, lambda other: optimized.first_fault(other.model) is not None)
    return len(optimized.runs)


def _call_close(verification: Verification, mismatches: list[Mismatch]) -> None:
    verification.verdict = "close"
    if any((output.max_steps or 0) > 1 for output in verification.outputs):
        verification.reason = (
            "Each change is within its bound, and the model makes that more on the way to its outputs. Give `samples` "
            "to measure it on real inputs, or set `accuracy` to exact to rule it out."
        )
    elif amplified := {m.tensor for m in mismatches if m.is_noise and m.run and not m.run.edge}:
        verification.reason = (
            f"The model amplifies rounding: the usual tolerance is exceeded in {counted(len(amplified), 'tensor')}, "
            "and results move about as far when the original's weights change in their last bit."
        )


def _count(
    verification: Verification, runs: WholeRuns, rewritten: Model, mismatches: list[Mismatch], label: str
) -> None:
    baseline = runs.baseline
    extra = sum(run.is_extra for run in baseline.runs)
    verification.runs += len(baseline.runs) - extra
    verification.edge_runs += extra
    verification.inner_tensors += len(runs.watched_in(rewritten))
    errors = dict.fromkeys(baseline.outputs, 0.0)
    for mismatch in mismatches:
        # Errors on saturated values are as large as those, and would say nothing of the usual ones.
        if mismatch.tensor in errors and mismatch.run and (mismatch.is_fault or not mismatch.run.edge):
            errors[mismatch.tensor] = max(errors[mismatch.tensor], mismatch.found.error)
    values = {value.name: value for value in baseline.entry.values() if value.name in errors}
    for name, error in errors.items():
        step = step_of(values[name], baseline.original.dialect) if name in values and math.isfinite(error) else None
        steps = round(error / step) if step else None
        verification.outputs.append(TensorComparison(name=label + name, max_abs_error=error, max_steps=steps))
