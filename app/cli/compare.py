"""The `compare` command."""

from pathlib import Path

import typer

from app.cli.destinations import check_report_destination, write_report
from app.cli.exits import ExitCode
from app.cli.remote import ask_server
from app.cli.task import Task
from app.cli.terminal import progress_bar, say
from core.report.comparison import Comparison, TensorPair
from core.report.words import counted, shortened

_MOST_NAMES = 5
_STYLES = {"identical": "bold green", "close": "bold green", "different": "bold red"}


def run_compare(task: Task, report_path: Path | None, server: str | None) -> None:
    assert task.other is not None
    check_report_destination(report_path, task)
    with progress_bar() as progress:
        if server:
            found = ask_server(server, "compare", Comparison, task, progress)
        else:
            from core.pipeline import compare

            found = compare(task.model, task.other, task.options, samples=task.named_samples, progress=progress)
    _print(found)
    if report_path:
        write_report(found, report_path)
        say(f"Wrote {report_path}")
    if found.differs:
        raise typer.Exit(ExitCode.NOT_VERIFIED)


def _print(found: Comparison) -> None:
    runs = f" ({counted(found.runs, 'run')} in {found.runtime}, {counted(len(found.tensors), 'tensor')})"
    say(f"Verdict: {found.verdict}{runs if found.runs else ''}", _STYLES.get(found.verdict, "bold yellow"))
    if found.reason:
        say(f"  {found.reason}")
    for pair in found.tensors:
        if pair.name == found.first_wrong:
            say(f"First to go wrong: {_figures(pair)}", "red")
    for pair in (pair for pair in found.tensors if pair.is_output):
        say(f"Output {_figures(pair)}")
    for title, nodes in (("Added", found.added), ("Removed", found.removed), ("Changed", found.changed)):
        if nodes:
            names = ", ".join(f"{node.op} {shortened(node.name)!r}" for node in nodes[:_MOST_NAMES])
            say(f"{title}: {counted(len(nodes), 'node')}: {names}{', ...' if len(nodes) > _MOST_NAMES else ''}")
    for warning in found.warnings:
        say(f"Warning: {warning}", "yellow")


def _figures(pair: TensorPair) -> str:
    similarity = "" if pair.cosine_similarity is None else f", cosine similarity {pair.cosine_similarity:.6f}"
    error = pair.fault or f"largest error {float(pair.max_abs_error):.3g}"
    return f"{shortened(pair.name)!r}, of {pair.op}: {error}{similarity}"
