"""The check that the compiled model gives the original's results."""

from collections.abc import Iterator

from core.backends.answer import Answer
from core.checks.device_results.errors import GROSS_ERROR
from core.checks.finding import Finding, Problem
from core.options import Options


def check_device_results(answer: Answer, options: Options) -> Iterator[Finding]:
    if answer.results and answer.is_wrong:
        error = answer.results.relative_error
        # A gross error counts double, so that curing the worse of two faults is progress.
        amount = 2 if error > GROSS_ERROR else 1
        yield Finding(Problem.WRONG_ON_THE_DEVICE, f"gives results that are {error:.1%} off", amount)
    elif answer.results and (count := answer.results.failed_extreme_runs):
        yield Finding(Problem.WRONG_ON_EXTREME_INPUTS, "gives wrong results on large inputs or on zeros", count)
