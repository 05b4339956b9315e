"""Takes a stored job to its end, once, however often its id is delivered."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock

from app.jobs.claims import Claims
from app.jobs.model import Ending, Progress, StoredJob
from app.jobs.patience import patiently
from app.jobs.process import run_in_process
from app.jobs.queue import Outcome
from app.jobs.storage import StoreUnreachableError
from app.jobs.store import JobNotFoundError, JobStore, UnreadableJobError
from app.jobs.work import Assignment
from app.problems import problem, problem_from
from app.settings import Settings

_RETRY_PAUSE_S = 0.5
_END_THE_JOB = (HTTPStatus.INSUFFICIENT_STORAGE, HTTPStatus.UNPROCESSABLE_ENTITY)
"""Another attempt would meet the same full disk, or the same name that cannot be stored."""

logger = logging.getLogger(__name__)


@dataclass
class _Run:
    stored: StoredJob
    taken_over: Event
    name: str = field(default_factory=lambda: f"run-{secrets.token_hex(8)}")
    progress: Progress | None = None

    @property
    def job_id(self) -> str:
        return self.stored.job.id


class Supervisor:
    def __init__(self, store: JobStore, claims: Claims, settings: Settings, count: Callable[[Outcome], None]) -> None:
        self._store = store.waiting_while(self._has_time)
        self._hasty_store = store
        """For asking while a process runs, whose time limit must hold whatever the store does."""
        self._claims, self._settings, self._count = claims, settings, count
        self._stop_at = math.inf
        self._last_attempt = Lock()
        self.awaited: set[str] = set()
        """Jobs that may start during the drain."""

    def drain(self) -> None:
        """No job starts from now on, and those that run have a while to end."""
        self._stop_at = min(self._stop_at, time.monotonic() + self._settings.drain_s)

    def run(self, job_id: str) -> None:
        """Returns when the job's process is gone. A job that is left unfinished is found again by `recover`."""
        if not self._may_start(job_id):
            return
        try:
            with self._claims.claim(job_id) as taken_over:
                if taken_over is not None:
                    self._run_claimed(job_id, taken_over)
        except Exception:
            logger.exception("The job could not be run, and will be tried again.", extra={"job_id": job_id})

    @property
    def _is_draining(self) -> bool:
        return self._stop_at < math.inf

    def _has_time(self) -> bool:
        return time.monotonic() < self._stop_at

    def _may_start(self, job_id: str) -> bool:
        return not self._is_draining or (job_id in self.awaited and self._has_time())

    def _run_claimed(self, job_id: str, taken_over: Event) -> None:
        try:
            stored = self._store.load(job_id)
            if not stored.job.has_ended:
                self._see_through(_Run(stored, taken_over))
                stored = self._store.load(job_id)
            if stored.job.has_ended:
                self._store.tidy(stored)
        except UnreadableJobError:
            return  # A newer worker may know what to do with it.
        except (JobNotFoundError, FileNotFoundError):
            if self._store.exists(job_id):
                raise
            logger.info("The job is not in the store, so it is dropped.", extra={"job_id": job_id})
            self._store.delete(job_id)

    def _see_through(self, run: _Run) -> None:
        attempts = len(self._store.attempts(run.job_id))
        ending: Ending | None
        if attempts >= self._settings.max_attempts:
            ending = _given_up(attempts)
        else:
            with self._turn(run, is_last=0 < attempts == self._settings.max_attempts - 1) as has_turn:
                ending = self._attempt(run) if has_turn else None
        if ending and self._store.exists(run.job_id):
            self._end(run, ending)
            return
        if run.progress:
            self._count("interrupted")
        if run.taken_over.is_set():
            self._store.withdraw_attempt(run.job_id, run.name)
        else:
            self._store.clear_progress(run.job_id)
            if self._is_draining:
                self._store.withdraw_attempt(run.job_id, run.name)

    @contextmanager
    def _turn(self, run: _Run, is_last: bool) -> Iterator[bool]:
        """Last attempts take turns, so that a model that kills its worker uses up no other job's last one."""
        if not is_last:
            yield True
            return
        while not self._last_attempt.acquire(timeout=_RETRY_PAUSE_S):
            if not self._is_wanted(run):
                yield False
                return
        try:
            yield self._may_start(run.job_id)
        finally:
            self._last_attempt.release()

    def _attempt(self, run: _Run) -> Ending | None:
        logger.info("The job has started.", extra={"job_id": run.job_id})
        is_kept = False
        try:
            ending = self._work(run)
            if ending and ending.has_results:
                self._store.keep_results(run.job_id, run.name)
                is_kept = True
            return ending
        except OSError as error:
            if (found := problem_from(error)).status not in _END_THE_JOB:
                raise
            return Ending(error=found)
        finally:
            if not is_kept:
                self._store.drop_results(run.job_id, run.name)

    def _work(self, run: _Run) -> Ending | None:
        settings = self._settings
        results = self._store.begin_attempt(run.job_id, run.name)
        run.progress = Progress(started_at=datetime.now(UTC))
        self._store.save_progress(run.job_id, run.progress)
        with TemporaryDirectory(dir=self._store.scratch, ignore_cleanup_errors=True) as scratch:
            uploads = self._store.fetch_uploads(run.job_id, Path(scratch))
            assignment = Assignment(
                run.stored,
                uploads,
                results,
                Path(scratch),
                settings.limits,
                settings.job_memory_bytes,
                settings.compilers.for_owner(run.stored.owner),
            )
            arguments = assignment, settings.job_timeout_s, partial(self._tick, run), self._store.poll_s
            # Starting a process takes file descriptors, which may all be in use.
            ending: Ending | None = patiently(self._has_time, run_in_process, *arguments)
            return ending

    def _tick(self, run: _Run, stage: str | None, fraction: float) -> bool:
        assert run.progress, "it is set before the process starts"
        progress = Progress(started_at=run.progress.started_at, stage=stage, progress=fraction)
        if not self._is_wanted(run):
            return False
        try:
            if progress != run.progress:
                self._hasty_store.save_progress(run.job_id, progress)
                run.progress = progress
        except Exception as error:
            # The job needs no store until it ends, and by then the store may be back.
            logger.debug("Progress could not be saved: %s", error, extra={"job_id": run.job_id})
        return True

    def _is_wanted(self, run: _Run) -> bool:
        if not self._has_time() or run.taken_over.is_set():
            return False
        try:
            return self._hasty_store.exists(run.job_id)
        except (OSError, StoreUnreachableError):
            return True

    def _end(self, run: _Run, ending: Ending) -> None:
        while True:
            try:
                self._store.end(_ended(run, ending))
                break
            except OSError as error:
                if not _is_disk_full(error):
                    raise
                # Giving up the job's own files is likely to make room for the record.
                ending = Ending(error=problem_from(error))
                self._store.drop_results(run.job_id, run.name)
                self._store.drop_uploads(run.job_id)
                if not self._is_wanted(run):
                    return
                time.sleep(_RETRY_PAUSE_S)
        if ending.traceback:
            logger.error("The job met an internal error.\n%s", ending.traceback, extra={"job_id": run.job_id})
        self._count("failed" if ending.error else "succeeded")
        outcome = f"failed: {ending.error.title}" if ending.error else "succeeded"
        logger.info("The job has %s.", outcome, extra={"job_id": run.job_id})


def _is_disk_full(error: OSError) -> bool:
    return problem_from(error).status == HTTPStatus.INSUFFICIENT_STORAGE


def _given_up(attempts: int) -> Ending:
    detail = (
        f"The job was begun {attempts} times (SHAPEWRIGHT_MAX_ATTEMPTS), and each time its worker died. "
        "The model may need more memory than the machine has. Try it without verification."
    )
    return Ending(error=problem("job-interrupted", detail))


def _ended(run: _Run, ending: Ending) -> StoredJob:
    job = run.stored.job.model_copy(update=dict(run.progress) if run.progress else {})
    job.stage, job.finished_at, job.verdict = None, datetime.now(UTC), ending.verdict
    job.headline, job.tone = ending.headline, ending.tone
    if ending.error:
        job.state, job.error = "failed", ending.error
    else:
        job.state, job.progress, job.files = "succeeded", 1, ending.files
    return run.stored.model_copy(update={"job": job, "run": run.name if ending.has_results else None})
