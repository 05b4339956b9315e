"""The `optimize` command: its files are made aside, and put in place only once all is well."""

from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.destinations import check_destinations, check_report_name, write_report
from app.cli.exits import ExitCode, fail
from app.cli.local import optimize_here
from app.cli.remote import optimize_on_server
from app.cli.summary import print_summary
from app.cli.task import Task
from app.cli.terminal import progress_bar, say
from app.problems import InvalidRequestError
from core.files import relative_name


def run_optimize(task: Task, report_path: Path | None, server: str | None) -> None:
    reports = [report_path] if report_path else []
    assert task.output is not None
    check_report_name(report_path)
    check_destinations([task.output, *reports], task, companions=())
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
                result = optimize_here(task, staging, progress, with_pictures=bool(report_path))
        written = [*(folder / name for name in result.files), *reports]
        check_destinations(written, task, None if server else result.companions)
        if report_path:
            write_report(result.report, report_path)
        # The model goes last, so that it never appears without its companions.
        for name in reversed(result.files):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)

    print_summary(result.report)
    for path in written:
        say(f"Wrote {path}")
    if result.failure:
        fail(result.failure, ExitCode.NOT_VERIFIED)
