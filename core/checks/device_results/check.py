"""The check that the compiled model gives the original's results."""

from collections.abc import Iterator

from core.backends.answer import Answer
from core.checks.finding import Finding, Problem
from core.options import Options


def check_device_results(answer: Answer, options: Options) -> Iterator[Finding]:
    if answer.results and answer.is_wrong:
        yield Finding(Problem.WRONG_ON_THE_DEVICE, f"gives results that are {answer.results.relative_error:.1%} off")
    elif answer.results and answer.results.is_wrong_on_large_inputs:
        yield Finding(Problem.WRONG_ON_LARGE_INPUTS, "gives wrong results on large inputs")
