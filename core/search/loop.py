"""The one loop that decides which model is delivered."""

from collections.abc import Callable, Iterator

from core.search.judge import Judged
from core.search.plan import Plan


def best_candidate(
    first: Judged, try_plan: Callable[[Plan], Judged], better_plans: Callable[[Judged, Judged], Iterator[Plan]]
) -> Iterator[Judged]:
    """Yields each candidate that is the best so far. Whoever stops listening, as at a time limit, keeps the last.

    A cure may uncover another fault, so the loop also goes on from a candidate that is no better, depth first.
    """
    yield (best := first)
    agenda, tried = [better_plans(first, first)], {first.candidate.plan.key}
    while agenda and best.findings:
        if (plan := next(agenda[-1], None)) is None:
            agenda.pop()
        elif plan.key not in tried:
            tried.add(plan.key)
            judged = try_plan(plan)
            if best.difference or judged.rank < best.rank:
                best.candidate.remove_files()
                agenda.clear()
                yield (best := judged)
            else:
                judged.candidate.remove_files()
            agenda.append(better_plans(judged, best))
