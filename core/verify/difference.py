"""A difference between two models, and the change that caused it."""

from collections.abc import Callable, Sequence

from core.errors import InputError
from core.passes.steps import Step
from core.report.model import TensorComparison
from core.verify.versions import Versions, Written


class Difference(Exception):  # noqa: N818 - a finding, not an error
    def __init__(
        self,
        reason: str,
        shows_in: Callable[[Written], bool],
        tensors: Sequence[str] = (),
        culprits: Sequence[Step] = (),
        approximate_outputs: Sequence[TensorComparison] = (),
    ) -> None:
        """`tensors` went wrong first. `culprits` are the changes at fault, if that is known without a search."""
        super().__init__(reason)
        self.approximate_outputs = approximate_outputs
        """How far they are off, if `accuracy` set to approximate would allow the difference."""
        self.reason, self._shows_in, self._tensors, self._culprits = reason, shows_in, set(tensors), culprits

    def culprits(self, steps: Sequence[Step], versions: Versions) -> Sequence[Step]:
        """Replays the rewrite up to chosen steps. Empty if the difference is there before any."""
        if self._culprits:
            return self._culprits
        # The tensor that goes wrong first is the best lead. Replaying the steps confirms it, or finds the true one.
        leads = [i for i, step in enumerate(steps) if not self._tensors.isdisjoint((*step.visible, *step.results))]
        trials = [count for index in leads for count in (index, index + 1)]
        good, bad = -1, len(steps)
        while bad - good > 1:
            count = next((count for count in trials if good < count < bad), (good + bad) // 2)
            if self._is_in(versions.replayed(count)):
                bad = count
            else:
                good = count
        return steps[bad - 1 : bad] if bad else []

    def _is_in(self, written: Written) -> bool:
        try:
            return self._shows_in(written)
        except InputError:  # It cannot even be read back.
            return True
