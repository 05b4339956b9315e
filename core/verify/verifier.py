"""Runs both models on the same inputs, and gives the verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from core.graph.graph import Graph
from core.graph.model import Model, RunError, Setup
from core.options import VerifyOptions
from core.passes.driver import Step
from core.report.model import Fault, TensorComparison, Verification
from core.verify.baseline import Baseline, Inconclusive, brief, record_baseline
from core.verify.compare import Agreement, Comparison, compare
from core.verify.fragments import FragmentChecker
from core.verify.rounding import rounded_differently
from core.verify.samples import Samples
from core.verify.versions import Versions

_WATCHED_BYTES = 768 << 20
_GUESSED_DYNAMIC_SIZE = 16
_NOISE_FACTOR = 16
_LARGEST_NOISE_SHARE = 0.05
_NEGLIGIBLE = 1e-6


@dataclass
class _Findings:
    """The worst of all runs, for each tensor."""

    tensors: dict[str, Comparison] = field(default_factory=dict)
    failure: str | None = None

    @property
    def agreement(self) -> Agreement:
        if self.failure:
            return Agreement.DIFFERENT
        return max((found.agreement for found in self.tensors.values()), default=Agreement.IDENTICAL)


class Verifier:
    def __init__(
        self, original: Model, steps: Sequence[Step], versions: Versions, options: VerifyOptions, scratch: Path
    ) -> None:
        self._original = original
        self._steps = steps
        self._versions = versions
        self._options = options
        self._scratch = scratch
        self._inexact, self._coarse = rounded_differently(original, steps)
        self._noisy: set[str] = set()
        self._noise: dict[str, float] = {}
        """How far each tensor moves when the original's weights move by their last bit, once that is measured."""

    def verify(self, rewritten: Model, samples: Samples, cut_at: Sequence[str] = ()) -> Verification:
        """`cut_at` names the values of the original that are the rewritten model's outputs."""
        verification = Verification(verdict="identical")
        entries = self._original.entries()
        doubts = []
        ran: set[str] = set()
        for entry in entries:
            label = f"{entry.name}: " if len(entries) > 1 else ""
            try:
                outputs = cut_at if cut_at and entry is self._original.main else [v.name for v in entry.outputs]
                watch = [name for name in self._watched(entry, rewritten) if name not in outputs]
                given = samples.get(entry.name, {})
                baseline = record_baseline(self._original, entry, outputs, watch, given, self._options, self._scratch)
                self._judge(baseline, rewritten, verification, label)
            except Inconclusive as inconclusive:
                doubts.append(f"{label}{inconclusive}")
            except MemoryError:
                doubts.append(f"{label}Running the model needs more memory than there is. Supply smaller `samples`.")
            else:
                ran |= {entry.name} if self._original.shows_inner_tensors(baseline.runtime) else set()
            if verification.verdict == "different":
                return verification
        if doubts:
            verification.verdict, verification.reason = "inconclusive", " ".join(doubts)
        # A whole run says nothing of a branch that it did not take, nor of a graph that could not run.
        # Nor does a coarse comparison say much of a change's own rounding.
        loose = self._coarse | self._noisy
        unproven = [s for s in self._steps if s.change.graph not in ran or not loose.isdisjoint(s.results)]
        self._check_alone(unproven, rewritten, verification)
        return verification

    def _check_alone(self, steps: Sequence[Step], rewritten: Model, verification: Verification) -> None:
        if not steps:
            return
        rewritten.infer_shapes()
        checker = FragmentChecker(self._original, rewritten, self._options)
        for step in steps:
            found = checker.check(step)
            if found is None:
                continue
            if found.agreement is Agreement.DIFFERENT:
                verification.verdict = "different"
                reason = f"Run alone, the result of node {step.change.node!r} {found.detail}"
                verification.reason, verification.fault = self._blame(
                    reason, step.results, partial(self._differs_alone, step)
                )
                return
            verification.changes_checked_alone += 1
        if verification.verdict == "inconclusive" and verification.changes_checked_alone:
            count = f"{verification.changes_checked_alone} of the {len(self._steps)} changes"
            verification.reason = f"{verification.reason} {count} were run as before and after fragments, and agree."

    def _differs_alone(self, step: Step, model: Model) -> bool:
        model.infer_shapes()
        found = FragmentChecker(self._original, model, self._options).check(step)
        return found is not None and found.agreement is Agreement.DIFFERENT

    def _watched(self, entry: Graph, rewritten: Model) -> list[str]:
        """The inner tensors that are computed in a new way, in running order; evenly thinned if they are too large."""
        changed = {name for step in self._steps if step.root == entry.name for name in step.visible}
        changed &= _computed(rewritten, entry.name)
        values = [
            value
            for node in entry.ordered()
            for value in node.outputs
            if value.name in changed and not value.is_output and self._original.can_watch(value)
        ]
        sizes = (
            math.prod(dim if isinstance(dim, int) else _GUESSED_DYNAMIC_SIZE for dim in value.shape or ())
            * (value.dtype.itemsize if value.dtype is not None else 1)
            for value in values
        )
        return [value.name for value in values[:: 1 + sum(sizes) // _WATCHED_BYTES]]

    def _judge(self, baseline: Baseline, rewritten: Model, verification: Verification, label: str) -> None:
        findings = self._compare(baseline, rewritten)
        beyond = {name for name, found in findings.tensors.items() if found.agreement is Agreement.DIFFERENT}
        if beyond and beyond <= self._inexact and self._options.rtol is None:
            twin = self._compare(baseline, self._versions.jittered()).tensors
            self._noise |= {name: found.error for name, found in twin.items() if name in self._inexact}
            findings.tensors = {name: self._allow_for_noise(name, found) for name, found in findings.tensors.items()}
            self._noisy |= beyond
        verification.runtime = baseline.runtime
        verification.runs += len(baseline.files)
        verification.inner_tensors += sum(name in findings.tensors for name in baseline.watched)
        verification.outputs += [
            TensorComparison(name=label + name, max_abs_error=findings.tensors[name].error)
            for name in baseline.outputs
            if name in findings.tensors
        ]
        if findings.agreement is Agreement.CLOSE:
            verification.verdict = "close"
            if beyond:
                verification.reason = _amplification(beyond, baseline.outputs, findings)
        elif findings.agreement is Agreement.DIFFERENT:
            if self._compare(baseline, self._original).agreement is Agreement.DIFFERENT:
                raise Inconclusive("The original gives other results each time it runs on the same inputs.")
            verification.verdict = "different"
            verification.reason, verification.fault = self._explain(baseline, findings)

    def _allow_for_noise(self, name: str, found: Comparison) -> Comparison:
        is_noise = found.agreement is Agreement.DIFFERENT and found.error <= _NOISE_FACTOR * self._noise.get(name, 0)
        return replace(found, agreement=Agreement.CLOSE) if is_noise else found

    def _compare(self, baseline: Baseline, model: Model) -> _Findings:
        findings = _Findings()
        entry = next((graph for graph in model.entries() if graph.name == baseline.entry), None)
        if entry is None:
            return _Findings(failure=f"The rewritten model has no graph {baseline.entry!r}")
        computed = _computed(model, entry.name)
        computed -= {value.name for value in entry.outputs}
        watch = [name for name in (*baseline.watched, *baseline.outputs) if name in computed]
        try:
            session = model.open(entry, Setup(baseline.runtime, self._options.seed, watch))
            for feeds, expected in baseline.runs():
                actual = session.run({value.name: feeds[value.name] for value in entry.inputs if value.name in feeds})
                for name in (*watch, *baseline.outputs):
                    if name not in actual:
                        raise RunError(f"it has no output {name!r}")
                    found = compare(expected[name], actual[name], self._options, name in self._coarse)
                    found = self._allow_for_noise(name, found)
                    findings.tensors[name] = max(found, findings.tensors.get(name, found))
                del expected, actual  # Or the next run's results would be in memory beside these.
        except RunError as error:
            findings.failure = f"The original runs and the rewritten model does not: {brief(error)}"
        return findings

    def _explain(self, baseline: Baseline, findings: _Findings) -> tuple[str, Fault | None]:
        wrong = [name for name, found in findings.tensors.items() if found.agreement is Agreement.DIFFERENT]
        reason = findings.failure or f"The tensor {wrong[0]!r} {findings.tensors[wrong[0]].detail}"
        return self._blame(
            reason, wrong[:1], lambda model: self._compare(baseline, model).agreement is Agreement.DIFFERENT
        )

    def _blame(self, reason: str, wrong: Sequence[str], differs: Callable[[Model], bool]) -> tuple[str, Fault | None]:
        # The tensor that goes wrong first is the best lead. Replaying the steps proves it, or finds the true one.
        leads = [i for i, step in enumerate(self._steps) if not set(wrong).isdisjoint((*step.visible, *step.results))]
        good, bad = -1, len(self._steps)
        trials = [count for index in leads for count in (index, index + 1)]
        while bad - good > 1:
            count = next((count for count in trials if good < count < bad), (good + bad) // 2)
            if differs(self._versions.replayed(count)):
                bad = count
            else:
                good = count
        if bad == 0:
            return f"{reason}, even with no pass run: the fault is in reading or writing the file.", None
        change = self._steps[bad - 1].change
        fault = Fault(pass_name=change.pass_name, graph=change.graph, node=change.node)
        return f"{reason}. The pass {change.pass_name} caused this at node {change.node!r}.", fault


def _amplification(beyond: set[str], outputs: Sequence[str], findings: _Findings) -> str:
    """The reason for `close`. An output that rounding alone moves far says nothing either way."""
    reason = (
        f"The model amplifies rounding: {len(beyond)} of the compared tensors pass the usual tolerance, and move about "
        "as far when the original's weights change in their last bit."
    )
    for name in beyond.intersection(outputs):
        found = findings.tensors[name]
        if found.error > max(_LARGEST_NOISE_SHARE * found.magnitude, _NEGLIGIBLE):
            raise Inconclusive(
                f"{reason} The output {name!r} {found.detail}. Supply realistic `samples`, or `skip` the group `fuse`."
            )
    return reason


def _computed(model: Model, root: str) -> set[str]:
    graphs = [graph for graph in model.roots if graph.name == root]
    return {value.name for graph in graphs for node in graph.nodes for value in node.outputs}
