"""The `optimize` command: its files are made aside, and put in place only once all is well."""

from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.destinations import (
    check_destinations,
    check_distinct,
    check_report_destination,
    check_writable,
    write_report,
)
from app.cli.exits import ExitCode, fail
from app.cli.local import optimize_here
from app.cli.remote import optimize_on_server
from app.cli.summary import print_summary
from app.cli.task import Task
from app.cli.terminal import progress_bar, say
from app.problems import InvalidRequestError
from core.base.files import relative_name


def run_optimize(task: Task, report_path: Path | None, server: str | None) -> None:
    reports = [report_path] if report_path else []
    assert task.output is not None
    check_distinct([task.output, *reports])
    check_report_destination(report_path, task)
    check_destinations([task.output], task, companions=())
    if relative_name(task.output.name) != task.output.name:
        raise InvalidRequestError(f"A model cannot be called {task.output.name!r}. Choose a plainer name.")
    check_writable(task.output)

    folder = task.output.parent
    folder.mkdir(parents=True, exist_ok=True)
    # Beside the output, so that putting a file in place is a rename.
    with TemporaryDirectory(prefix=".shapewright-", dir=folder) as staging_name:
        staging = Path(staging_name)
        with progress_bar() as progress:
            if server:
                result = optimize_on_server(server, task, staging, progress)
            else:
                result = optimize_here(task, staging, progress, with_pictures=bool(report_path))
        written = [folder / name for name in result.files]
        check_distinct([*written, *reports])
        check_destinations(written, task, None if server else result.companions)
        _put_in_place(result.files, staging, folder)

    # The report comes after the model, so that a failure to write it never costs the model.
    # It comes before the summary, whose reader may have closed the pipe.
    try:
        if report_path:
            write_report(result.report, report_path)
            written.append(report_path)
    finally:
        print_summary(result.report)
        for path in written:
            say(f"Wrote {path}")
    if result.failure:
        fail(result.failure, ExitCode.NOT_VERIFIED)


def _put_in_place(names: list[str], staging: Path, folder: Path) -> None:
    # The model goes last, so that it never appears without its companions.
    for name in reversed(names):
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
        except OSError as error:
            kept = staging.rename(folder / staging.name.removeprefix("."))
            detail = f"{folder / name} cannot be written: {error.strerror}. The files not yet in place are in {kept}."
            raise InvalidRequestError(detail) from error
