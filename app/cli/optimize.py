"""The `optimize` command: its files are made aside, and put in place only once all is well."""

from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.exits import ExitCode, fail
from app.cli.local import optimize_here
from app.cli.remote import optimize_on_server
from app.cli.summary import print_summary
from app.cli.task import Task
from app.cli.terminal import progress_bar, say
from app.problems import InvalidRequestError
from core.files import relative_name
from core.report.html import render_html
from core.report.model import Report


def run_optimize(task: Task, report_path: Path | None, server: str | None) -> None:
    reports = [report_path] if report_path else []
    if report_path and report_path.suffix.lower() not in (".json", ".html"):
        raise InvalidRequestError(f"--report must end in .json or .html, and {report_path} does not.")
    _check_destinations([task.output, *reports], task)
    if relative_name(task.output.name) != task.output.name:
        raise InvalidRequestError(f"A model cannot be called {task.output.name!r}. Choose a plainer name.")

    folder = task.output.parent
    for path in (task.output, *reports):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, so that putting a file in place is a rename.
    with TemporaryDirectory(prefix=".shapewright-", dir=folder) as staging_name:
        staging = Path(staging_name)
        with progress_bar() as progress:
            if server:
                result = optimize_on_server(server, task, staging, progress)
            else:
                result = optimize_here(task, staging, progress)
        written = [*(folder / name for name in result.files), *reports]
        _check_destinations(written, task)
        if report_path:
            _write_report(result.report, report_path)
        # The model goes last, so that it never appears without its companions.
        for name in reversed(result.files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)

    print_summary(result.report)
    for path in written:
        say(f"Wrote {path}")
    if result.failure:
        fail(result.failure, ExitCode.NOT_VERIFIED)


def _check_destinations(paths: list[Path], task: Task) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidRequestError("The report and the model would be written to the same file. Rename one.")
    for path in filter(Path.exists, paths):
        if not path.is_file():
            raise InvalidRequestError(f"{path} is a folder or a device. Name a file to write.")
        if any(map(path.samefile, [task.model.path, *task.samples, *task.companions.values()])):
            raise InvalidRequestError(f"Writing {path} would overwrite an input. Choose another name.")


def _write_report(report: Report, path: Path) -> None:
    text = render_html(report) if path.suffix.lower() == ".html" else report.model_dump_json(indent=2)
    path.write_text(text, encoding="utf-8")
