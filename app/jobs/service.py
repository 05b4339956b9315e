"""The store and the queue together: what the routes do with jobs."""

import logging
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from threading import Lock

from app.jobs.census import Census, Stats
from app.jobs.model import Action, Inputs, Job, StoredJob
from app.jobs.periodic import repeating
from app.jobs.pool import LocalPool
from app.jobs.queue import JobQueue, Workforce
from app.jobs.store import JobFolder, JobNotFoundError, JobStore, open_store
from app.jobs.watcher import Watcher
from app.problems import InvalidRequestError, Problem, ProblemError, problem
from app.settings import Settings
from core.backends.listing import CompilerStatus
from core.options import Options

__all__ = ["JobService", "Stats", "open_jobs"]

_LONGEST_SWEEP_INTERVAL_S = 60
_RECOVERIES_PER_LEASE = 3

logger = logging.getLogger(__name__)


class JobService:
    """Another owner's job is treated as one that does not exist."""

    def __init__(self, store: JobStore, queue: JobQueue, census: Census, settings: Settings) -> None:
        self._store, self._queue, self._census, self._settings = store, queue, census, settings
        self._watcher = Watcher(store)
        self._admission = Lock()
        self.is_draining = False

    def check_room(self, owner: str | None = None) -> None:
        queued = self._store.queued()
        if len(queued) >= (most := self._settings.max_queued_jobs):
            raise _queue_full(f"{most} jobs are waiting already (SHAPEWRIGHT_MAX_QUEUED_JOBS).")
        share = self._settings.max_queued_jobs_per_key
        if owner and share and len(queued) >= share and self._census.owned_by(owner, queued) >= share:
            raise _queue_full(f"This key has {share} jobs waiting already (SHAPEWRIGHT_MAX_QUEUED_JOBS_PER_KEY).")

    def receiving(self) -> AbstractContextManager[JobFolder]:
        """A folder to upload into, which is removed if the block fails."""
        return self._store.new_folder()

    def submit(
        self, folder: JobFolder, model_name: str, inputs: Inputs, options: Options, action: Action, owner: str | None
    ) -> Job:
        """Once this returns, the job will come to an end whatever happens."""
        job = Job(id=folder.job_id, action=action, model=model_name, options=options, created_at=datetime.now(UTC))
        job.companions, job.samples = list(inputs.companions), list(inputs.samples)
        self._store.keep_uploads(job.id)
        with self._admission:
            # The queue may have filled during the upload.
            self.check_room(owner)
            self._store.add(StoredJob(job=job, inputs=inputs, owner=owner))
        logger.info("The job is accepted.", extra={"job_id": job.id})
        self._queue.submit(job.id)
        return job

    def reuse(self, job_id: str, owner: str | None, folder: JobFolder, first: int) -> tuple[str, int, dict[str, int]]:
        """Puts a job's kept model into the folder, numbered from `first`. Gives its name, number and companions."""
        stored = self._store.load(self.get(job_id, owner).id)
        if not stored.inputs.are_kept:
            raise InvalidRequestError(f"Job {job_id!r} has not kept its model. Upload one with ?keep=true.")
        inputs = stored.inputs
        for number in (inputs.model, *inputs.companions.values()):
            self._store.copy_upload(job_id, number, folder.upload(first + number))
        return stored.job.model, first + inputs.model, {name: first + n for name, n in inputs.companions.items()}

    def get(self, job_id: str, owner: str | None) -> Job:
        stored = self._store.load(job_id)
        if stored.owner != owner:
            raise JobNotFoundError(job_id)
        return stored.job

    def changes(self, job: Job) -> AsyncGenerator[Job | Problem, None]:
        return self._watcher.changes(job)

    def list(self, owner: str | None, older_than: str | None = None) -> Iterator[Job]:
        """Newest first."""
        for job_id in sorted(self._store.ids(), reverse=True):
            if (older_than is None or job_id < older_than) and self._census.may_belong_to(job_id, owner):
                with suppress(JobNotFoundError):
                    yield self.get(job_id, owner)

    def delete(self, job_id: str, owner: str | None) -> None:
        self.get(job_id, owner)
        self._store.revoke(job_id)
        self._queue.wait_until_stopped(job_id)
        self._store.delete(job_id)
        logger.info("The job is deleted.", extra={"job_id": job_id})

    def find_result(self, job: Job, name: str) -> tuple[int, Callable[[range], Iterator[bytes]]]:
        """`name` is `report.json`, `report.html`, `description.json`, `survey.json`, or `out/` and a file's name."""
        return self._store.find_result(job.id, name)

    def compilers(self) -> Sequence[CompilerStatus]:
        return self._queue.compilers()

    def stats(self) -> Stats:
        return self._census.stats()

    def workforce(self) -> Workforce | None:
        return self._queue.workforce()

    def drain(self) -> None:
        self.is_draining = True
        self._queue.drain()

    def start_despite_drain(self, job_id: str) -> None:
        self._queue.start_despite_drain(job_id)

    def why_not_ready(self) -> str | None:
        if self.is_draining:
            return "The server is shutting down."
        try:
            self._store.check()
        except Exception as error:
            logger.warning("The store cannot be written to: %s: %s", type(error).__name__, error)
            return "The store cannot be written to."
        return self._queue.why_not_ready()


def _queue_full(cause: str) -> ProblemError:
    return ProblemError(problem("queue-full", f"{cause} Try again later.", HTTPStatus.TOO_MANY_REQUESTS))


@contextmanager
def open_jobs(settings: Settings) -> Iterator[JobService]:
    """Leaving it drains."""
    with open_store(settings) as store, closing(_open_queue(store, settings)) as queue:
        census = Census(store)
        service = JobService(store, queue, census, settings)
        sweep_interval_s = min(settings.retention_s, _LONGEST_SWEEP_INTERVAL_S)
        sweep = partial(census.sweep, settings.retention_s, lambda: not service.is_draining)
        with (
            repeating(queue.recover, settings.lease_s / _RECOVERIES_PER_LEASE, "look for lost jobs"),
            repeating(sweep, sweep_interval_s, "remove expired jobs"),
        ):
            try:
                yield service
            finally:
                service.drain()


def _open_queue(store: JobStore, settings: Settings) -> JobQueue:
    if not settings.broker_url:
        return LocalPool(store, settings)
    # A single machine need not wait for Celery's imports.
    from app.jobs.celery_queue import CeleryQueue

    return CeleryQueue(store, settings)
