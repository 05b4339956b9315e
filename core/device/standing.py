"""Which of two answers of a compiler is the better."""

from collections import Counter

from core.compilers.answer import TOLERANCE, Answer


def standing(answer: Answer) -> tuple[bool, bool, int, int]:
    """Less is better: it compiles, its results are right, it has fewer refusals, it has fewer partitions."""
    return bool(answer.error), answer.is_wrong, len(answer.refusals), answer.partitions


def standing_and_cycles(answer: Answer) -> tuple[int, ...]:
    return *standing(answer), answer.cycles or 0


def harm(before: Answer, after: Answer) -> str | None:
    """How `after` is worse, worded to follow the compiler's name."""
    if before.error or after.error:
        return None if before.error else f"no longer compiles the model ({after.error})"
    if after.relative_error and after.relative_error > max(TOLERANCE, 2 * (before.relative_error or 0)):
        # A model that was split did not run, and may have had the same fault all along.
        return None if before.relative_error is None else shortcoming(after)
    if len(after.refusals) > len(before.refusals):
        more = Counter(refusal.op for refusal in after.refusals) - Counter(refusal.op for refusal in before.refusals)
        return f"refuses more: {', '.join(more)}"
    if after.partitions > before.partitions > 0:
        return f"cuts the model into {after.partitions} partitions, where the input has {before.partitions}"
    return None


def shortcoming(answer: Answer) -> str:
    """Why it is not whole, worded to follow the compiler's name."""
    if answer.error:
        return f"{'crashes' if answer.crashed else 'fails'} ({answer.error.strip().rstrip('.')})"
    if answer.is_wrong:
        return f"gives results that are {answer.relative_error:.1%} off"
    if answer.refusals:
        return f"refuses {', '.join(dict.fromkeys(refusal.op for refusal in answer.refusals))}"
    return f"makes {answer.partitions} partitions"
