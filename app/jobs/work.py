"""What happens inside a job's own process."""

import logging
import os
import signal
import threading
from multiprocessing.connection import Connection

from app.jobs.model import Ending, StoredJob
from app.jobs.store import JobFolder
from app.problems import problem, problem_from
from core.errors import InputError
from core.files import ModelFiles
from core.report.html import render_html
from core.report.model import Report, Verdict

logger = logging.getLogger(__name__)


def work(stored: StoredJob, folder: JobFolder, supervisor: Connection) -> Ending:
    """Runs the job, and sends `(stage, fraction)` to the supervisor as it goes."""
    # Pebble's handler is Python code, which would wait for a running model to finish.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_when_gone, args=(supervisor,), daemon=True).start()
    try:
        return _run(stored, folder, supervisor)
    except Exception as error:
        if not isinstance(error, InputError):
            logger.exception("Job %s failed.", stored.job.id)
        return Ending(error=problem_from(error))


def _exit_when_gone(supervisor: Connection) -> None:
    # The supervisor never sends, so the line becomes readable only when it dies.
    supervisor.poll(None)
    os._exit(1)


def _run(stored: StoredJob, folder: JobFolder, supervisor: Connection) -> Ending:
    # The API's process imports this module too, and must not load parsers or runtimes.
    from core.pipeline import check, inspect, optimize

    inputs = stored.inputs
    companions = {name: folder.upload(number) for name, number in inputs.companions.items()}
    files = ModelFiles(folder.upload(inputs.model), stored.job.model, companions)
    if stored.job.action == "inspect":
        folder.description.write_text(inspect(files).model_dump_json(indent=2), encoding="utf-8")
        return Ending()

    def progress(stage: str, fraction: float) -> None:
        supervisor.send((stage, fraction))

    if stored.job.action == "check":
        return Ending(verdict=_save(check(files, stored.job.options, progress=progress), folder))
    folder.results.mkdir()
    outcome = optimize(
        files,
        stored.job.options,
        folder.results,
        samples={name: folder.upload(number) for name, number in inputs.samples.items()},
        output_name=inputs.output_name,
        progress=progress,
    )
    error = problem(outcome.failure.kind, outcome.failure.detail) if outcome.failure else None
    return Ending(verdict=_save(outcome.report, folder), files=outcome.files, error=error)


def _save(report: Report, folder: JobFolder) -> Verdict:
    folder.report_json.write_text(report.model_dump_json(indent=2), encoding="utf-8")
    folder.report_html.write_text(render_html(report), encoding="utf-8")
    return report.verification.verdict
