"""The check that a written model is valid, and gives the original's results on the CPU."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from core.checks.equivalence.cutouts import CutOuts
from core.checks.equivalence.difference import Difference
from core.checks.equivalence.inconclusive import brief
from core.checks.equivalence.samples import Samples
from core.checks.equivalence.verifier import Originals, Verifier
from core.checks.written import Written
from core.engine.steps import Step
from core.options import Options
from core.report.model import Verification

_COMPARED_AS_CUT = (
    "The original cannot run whole, so the cut itself was not checked. The model can be used: beside the original as "
    "cut, its results are {}."
)


class EquivalenceCheck:
    """One serves all candidates of a run, so that the original need not run again."""

    def __init__(
        self, originals: Originals, options: Options, cut_outs: CutOuts, samples: Samples, scratch: Path
    ) -> None:
        self._originals, self._options, self._samples = originals, options, samples
        self._cut_outs, self._scratch = cut_outs, scratch

    def __call__(self, written: Written, steps: Sequence[Step]) -> tuple[Verification, Difference | None]:
        verification = Verification(verdict="identical")
        try:
            if error := written.why_invalid():  # This needs no run, so it is done even if verification is off.
                raise Difference(brief(error), lambda other: other.why_invalid() is not None)
            if not self._options.verify.enabled:
                return Verification(verdict="skipped", reason="Verification was turned off."), None
            self._whole.verify(written, steps, verification)
            if self._options.cut_at and verification.verdict == "inconclusive" and not self._samples:
                # What was cut off may be the very thing that cannot run.
                verification = Verification(verdict="identical")
                self._as_cut.verify(written, steps, verification)
                if verification.verdict != "inconclusive":
                    verification.reason = _COMPARED_AS_CUT.format(verification.verdict)
                    verification.verdict = "inconclusive"
        except Difference as difference:
            verification.verdict = "different"
            return verification, difference.with_traceback(None)
        return verification, None

    @cached_property
    def _whole(self) -> Verifier:
        return self._verifier(is_cut=False)

    @cached_property
    def _as_cut(self) -> Verifier:
        return self._verifier(is_cut=True)

    def _verifier(self, is_cut: bool) -> Verifier:
        return Verifier(self._originals, is_cut, self._options, self._cut_outs, self._samples, self._scratch)
