"""A difference between two models, with what helps to find the change that caused it."""

from collections.abc import Callable, Sequence

from core.checks.written import Written
from core.engine.steps import Step
from core.report.model import TensorComparison


class Difference(Exception):  # noqa: N818 - a finding, not an error
    def __init__(
        self,
        reason: str,
        shows_in: Callable[[Written], bool],
        tensors: Sequence[str] = (),
        culprits: Sequence[Step] = (),
        approximate_outputs: Sequence[TensorComparison] = (),
    ) -> None:
        super().__init__(reason)
        self.reason, self.shows_in = reason, shows_in
        self.tensors = tensors
        """Those that went wrong first."""
        self.culprits = culprits
        """The changes at fault, if that is known without a search."""
        self.approximate_outputs = approximate_outputs
        """How far the outputs are off, if `accuracy` set to approximate would allow the difference."""
