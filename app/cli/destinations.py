"""The files that a command writes, and what it must not overwrite."""

from collections.abc import Collection
from pathlib import Path

from app.cli.task import Task
from app.problems import InvalidRequestError
from core.report.comparison import Comparison
from core.report.html import render_comparison, render_html
from core.report.model import Report


def check_report_name(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".json", ".html"):
        raise InvalidRequestError(f"--report must end in .json or .html, and {path} does not.")


def check_destinations(paths: list[Path], task: Task, companions: Collection[Path] | None = None) -> None:
    """Without `companions`, the model is read to find them, should one of the paths exist."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidRequestError("The report and the model would be written to the same file. Rename one.")
    for path in filter(Path.exists, paths):
        if not path.is_file():
            raise InvalidRequestError(f"{path} is a folder or a device. Name a file to write.")
        companions = task.inputs if companions is None else companions
        if any(map(path.samefile, [task.model.path, *task.samples, *companions])):
            raise InvalidRequestError(f"Writing {path} would overwrite an input. Choose another name.")


def write_report(report: Report | Comparison, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() != ".html":
        text = report.model_dump_json(indent=2)
    else:
        text = render_html(report) if isinstance(report, Report) else render_comparison(report)
    path.write_text(text, encoding="utf-8")
