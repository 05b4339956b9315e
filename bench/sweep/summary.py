"""A sweep's results as text."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from bench.sweep.runner import Result

_LONGEST_LINE = 300


def summary(results: Sequence[Result]) -> str:
    false_passes = [result for result in results if result.is_false_pass]
    false_alarms = [result for result in results if result.is_false_alarm]
    statuses = Counter(result.verdict.status for result in results)
    agreeing = sum(result.agrees for result in results)
    return "\n".join(
        [
            *by_kind("False passes: no violation is forecast, and the model is not taken whole", false_passes),
            *by_kind("False alarms: a violation is forecast, and the model is taken whole", false_alarms),
            f"{len(results)} models: {', '.join(f'{count} {status}' for status, count in statuses.most_common())}",
            f"Agreement {agreeing / max(len(results), 1):.1%}: "
            f"{len(false_passes)} false passes, {len(false_alarms)} false alarms",
        ]
    )


def by_kind(title: str, results: Sequence[Result]) -> list[str]:
    groups = defaultdict(list)
    for result in results:
        groups[result.case.kind].append(result)
    lines = [title] if results else []
    for kind, group in sorted(groups.items(), key=lambda entry: (-len(entry[1]), entry[0])):
        lines.append(f"  {kind} ({len(group)})")
        lines += [line for result in group for line in _described(result)]
    return lines


def _described(result: Result) -> list[str]:
    forecast = [f"forecast {found.constraint} at {found.op}: {found.message}" for found in result.forecast]
    words = [" ".join(text.split())[:_LONGEST_LINE] for text in dict.fromkeys([*result.verdict.words, *forecast])]
    return [f"    {result.seed} {result.verdict.status}: {result.case.note}", *(f"      {text}" for text in words)]
