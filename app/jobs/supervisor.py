"""Runs one job in a process that can be killed, and keeps the job's record."""

import logging
import multiprocessing
import os
import shutil
from concurrent.futures import Future
from datetime import UTC, datetime
from multiprocessing import forkserver
from threading import Event

from pebble import ProcessExpired, concurrent

from app.jobs.model import Ending, StoredJob
from app.jobs.store import JobStore
from app.jobs.work import work
from app.problems import problem, problem_from

_STOP_CHECK_INTERVAL_S = 0.1

logger = logging.getLogger(__name__)

_context = multiprocessing.get_context("forkserver")
# Pebble's annotations call this argument `mp_context`, but its code ignores that name and would fork this process.
_start_work = concurrent.process(context=_context)(work)  # type: ignore[call-overload]


def start_forkserver() -> None:
    """Starts the process that pays for the heavy imports once, and from which every job is forked."""
    # Otherwise it would import `app` or `core` from the working directory, where a user may have their own.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Each child imports the main script again, and that imports the command line.
    _context.set_forkserver_preload(["core.preload", "pebble.concurrent", "app.jobs.work", "app.cli.main"])
    forkserver.ensure_running()


def supervise(store: JobStore, job_id: str, stop: Event) -> None:
    """Returns when the job's process is gone. A job that was stopped stays unfinished, and can be run again."""
    stored = store.load(job_id)
    try:
        ending = _run(store, stored, stop)
    except Exception as error:
        logger.exception("Job %s could not be run.", job_id)
        ending = Ending(error=problem_from(error))
    if ending is not None:
        _finish(store, stored, ending)


def _run(store: JobStore, stored: StoredJob, stop: Event) -> Ending | None:
    job, folder = stored.job, store.folder(stored.job.id)
    shutil.rmtree(folder.results, ignore_errors=True)
    job.state, job.progress, job.started_at = "running", 0, datetime.now(UTC)
    store.save(stored)

    line, far_end = _context.Pipe()
    with line:
        with far_end:
            future: Future[Ending] = _start_work(stored, folder, far_end)
        while True:
            if stop.is_set():
                future.cancel()
            if line.poll(_STOP_CHECK_INTERVAL_S):
                try:
                    job.stage, job.progress = line.recv()
                except EOFError:
                    break
                store.save(stored)

    if future.cancelled():
        return None
    try:
        return future.result()
    except ProcessExpired as crash:
        detail = (
            f"The job's process died with exit code {crash.exitcode}: the model ran the machine out of memory, "
            "or crashed a runtime. Try it without verification."
        )
        return Ending(error=problem("job-crashed", detail))


def _finish(store: JobStore, stored: StoredJob, ending: Ending) -> None:
    job, folder = stored.job, store.folder(stored.job.id)
    job.stage, job.finished_at, job.verdict = None, datetime.now(UTC), ending.verdict
    if ending.error:
        job.state, job.error = "failed", ending.error
        shutil.rmtree(folder.results, ignore_errors=True)
    else:
        job.state, job.progress, job.files = "succeeded", 1, ending.files
    store.save(stored)
    shutil.rmtree(folder.uploads)
