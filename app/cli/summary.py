"""A report in a few lines."""

from collections import Counter

from app.cli.terminal import say
from core.report.model import Report, Verification

_MOST_SKIPPED_LISTED = 10
_VERDICT_STYLES = {"identical": "bold green", "close": "bold green", "different": "bold red"}


def print_summary(report: Report) -> None:
    say(f"Nodes: {report.summary.nodes_before} -> {report.summary.nodes_after}")
    changes = Counter(change.pass_name for change in report.changes)
    for name in dict.fromkeys([*report.passes, *changes]):
        say(f"  {name}: {_counted(changes[name], 'change')}")
    for skipped in report.skipped[:_MOST_SKIPPED_LISTED]:
        say(f"Skipped: {skipped.node} ({skipped.pass_name}): {skipped.reason}", "yellow")
    if (unlisted := len(report.skipped) - _MOST_SKIPPED_LISTED) > 0:
        say(f"Skipped: {unlisted} more, which --report lists", "yellow")
    for warning in report.warnings:
        say(f"Warning: {warning}", "yellow")
    say(_verdict_line(report.verification), _VERDICT_STYLES.get(report.verification.verdict, "bold yellow"))


def _verdict_line(verification: Verification) -> str:
    line = f"Verdict: {verification.verdict}"
    if verification.runs:
        line += f" ({_counted(verification.runs, 'run')} in {verification.runtime})"
    return f"{line}. {verification.reason}" if verification.reason else line


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
