"""The check that the compiled model gives the original's results."""

from collections.abc import Iterator

from core.backends.answer import Answer
from core.checks.finding import Finding, Problem
from core.options import Options

_USELESS = 0.25


def check_device_results(answer: Answer, options: Options) -> Iterator[Finding]:
    if answer.results and answer.is_wrong:
        error = answer.results.relative_error
        # In two grades, so that a cure for the worse of two faults counts as progress.
        yield Finding(Problem.WRONG_ON_THE_DEVICE, f"gives results that are {error:.1%} off", 1 + (error > _USELESS))
    elif answer.results and (count := answer.results.wrong_extremes):
        yield Finding(Problem.WRONG_ON_EXTREME_INPUTS, "gives wrong results on large inputs or on zeros", count)
