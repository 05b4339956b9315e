"""The check that the compiler puts the whole model on the device."""

from collections.abc import Iterator

from core.backends.answer import Answer
from core.checks.finding import Finding, Problem
from core.options import Options


def check_placement(answer: Answer, options: Options) -> Iterator[Finding]:
    if answer.error:
        verb = "crashes" if answer.crashed else "fails"
        yield Finding(Problem.DOES_NOT_COMPILE, f"{verb} ({answer.error.strip().rstrip('.')})")
        return
    if answer.refusals:
        ops = ", ".join(dict.fromkeys(refusal.op for refusal in answer.refusals))
        yield Finding(Problem.REFUSED_NODES, f"refuses {ops}", len(answer.refusals))
    if answer.partitions > 1:
        yield Finding(Problem.PARTITIONS, f"makes {answer.partitions} partitions", answer.partitions - 1)
