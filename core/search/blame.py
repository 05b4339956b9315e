"""Finds the change that has caused a finding, for any check."""

from collections.abc import Callable, Collection, Sequence

from core.base.errors import InputError
from core.engine.steps import Step
from core.search.candidate import Candidate, Candidates


def change_at_fault(
    candidates: Candidates,
    candidate: Candidate,
    shows_in: Callable[[Candidate], bool],
    leads: Collection[Step] = (),
    good: int = -1,
) -> Sequence[Step]:
    """Replays the rewrite up to chosen steps, to find one before which the fault does not show, and after it does.

    `leads` are tried first. The first `good` steps are known to be fine. Empty if the fault is there before any step.
    """
    steps = candidate.driver.steps
    trials = [count for index, step in enumerate(steps) if step in leads for count in (index, index + 1)]
    bad = len(steps)
    while bad - good > 1:
        count = next((count for count in trials[:4] if good < count < bad), (good + bad) // 2)
        replayed = candidates.replay(candidate, count)
        try:
            is_bad = shows_in(replayed)
        except InputError:  # It cannot even be read back.
            is_bad = True
        replayed.remove_files()
        good, bad = (good, count) if is_bad else (count, bad)
    return steps[bad - 1 : bad] if bad > max(good, 0) else []
