"""Rewrites, writes and verifies, and does so again without each change that fails."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core.files import ModelFiles
from core.graph.model import Model
from core.interface import cut_values
from core.options import Options
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.steps import DEMANDED, RAISE_OPSET, Step
from core.passes.vetting import Decisions, Trial
from core.report.model import Fault, Verification
from core.rewrite import read_and_infer, rewrite
from core.stages import Stages
from core.verify.cutouts import CutOuts
from core.verify.difference import Difference
from core.verify.samples import Samples
from core.verify.verifier import Verifier, check_file
from core.verify.versions import Versions, Written, reference

_MOST_ROUNDS = 24
_FAULTS_THAT_BAN_A_PASS = 3
_COMPARED_AS_CUT = (
    "The original cannot run whole, so the cut itself was not checked. The model can be used: beside the original as "
    "cut, its results are {}."
)


@dataclass(frozen=True)
class Rewritten:
    model: Model
    driver: Driver
    written: Written
    verification: Verification


Rewriter = Callable[[Model, Decisions, Trial | None, Recording], tuple[Model, Driver]]
"""Does what `rewrite` does with the same options. It may withdraw changes, and begin again with a fresh model."""


class VerifiedRewrite:
    def __init__(
        self,
        files: ModelFiles,
        options: Options,
        samples: Samples,
        scratch: Path,
        recording: Recording,
        rewriter: Rewriter | None = None,
    ) -> None:
        self._files, self._options, self._samples, self._rewriter = files, options, samples, rewriter
        self._recording = recording
        self._decisions = Decisions()
        self._versions = Versions(files, options, scratch, self._decisions)
        self._cut_outs = CutOuts(options.verify)
        self._faults: Counter[str] = Counter()

    def run(self, model: Model, write: Callable[[Model], Written], stages: Stages) -> Rewritten:
        with stages("passes"):
            model, driver = self._rewrite(model)
        stages.move(self._cut_outs.seconds, "passes", "verify")
        with stages("write"):
            written = write(model)
        with stages("verify" if self._options.verify.enabled else "write"):
            for rounds_left in reversed(range(_MOST_ROUNDS)):
                verification = Verification(verdict="identical")
                try:
                    verification = self._verify(written, driver.steps, verification)
                    break
                except Difference as difference:
                    reason, culprits = difference.reason, difference.culprits(driver.steps, self._versions)
                if written.failure and not culprits:
                    raise written.failure
                if not (rounds_left and self._withdraw(culprits, reason)):
                    _blame(verification, culprits, reason)
                    break
                for name in written.files:
                    (written.folder / name).unlink()
                model = read_and_infer(self._files, Stages())
                model, driver = self._rewrite(model)
                written = write(model)
        return Rewritten(model, driver, written, verification)

    def _rewrite(self, model: Model) -> tuple[Model, Driver]:
        trial = self._cut_outs if self._options.verify.enabled else None
        if self._rewriter:
            return self._rewriter(model, self._decisions, trial, self._recording)
        return model, rewrite(model, self._options, self._decisions, trial, self._recording)

    def _verify(self, written: Written, steps: Sequence[Step], verification: Verification) -> Verification:
        check_file(written)
        if not self._options.verify.enabled:
            return Verification(verdict="skipped", reason="Verification was turned off.")
        self._whole.verify(written, steps, verification)
        if self._options.cut_at and verification.verdict == "inconclusive" and not self._samples:
            # What was cut off may be the very thing that cannot run.
            verification = Verification(verdict="identical")
            self._as_cut.verify(written, steps, verification)
            if verification.verdict != "inconclusive":
                verification.reason = _COMPARED_AS_CUT.format(verification.verdict)
                verification.verdict = "inconclusive"
        return verification

    @cached_property
    def _whole(self) -> Verifier:
        original = reference(self._files, self._options)
        cut_at = [value.name for value in cut_values(original, self._options.cut_at)]
        return Verifier(original, self._versions, self._cut_outs, self._samples, cut_at)

    @cached_property
    def _as_cut(self) -> Verifier:
        return Verifier(self._versions.cut(), self._versions, self._cut_outs, {})

    def _withdraw(self, culprits: Sequence[Step], reason: str) -> bool:
        """False if what is at fault was asked for by an option, or is no change at all."""
        places = [step.place for step in culprits]
        # The passes make a change again, although it is withdrawn, only if an option demands it.
        if not places or any(p.pass_name in DEMANDED or self._decisions.why_withdrawn(p) for p in places):
            return False
        if places[0].pass_name == RAISE_OPSET:  # A model between two opsets is no model, so the whole move goes.
            self._decisions.banned[RAISE_OPSET] = reason
        self._decisions.withdrawn |= dict.fromkeys(places, reason)
        if len(places) == 1:
            name = places[0].pass_name
            self._faults[name] += 1
            if self._faults[name] >= _FAULTS_THAT_BAN_A_PASS:
                self._decisions.banned[name] = f"The pass failed at {self._faults[name]} nodes. At the last: {reason}"
        return True


def _blame(verification: Verification, culprits: Sequence[Step], reason: str) -> None:
    verification.verdict = "different"
    if culprits:
        place = culprits[0].place
        verification.fault = Fault(**place._asdict())
        verification.reason = f"{reason}. The pass {place.pass_name} caused this at node {place.node!r}."
    else:
        verification.reason = f"{reason}, even with no pass run: the fault is in reading, pinning or writing the file."
