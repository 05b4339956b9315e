"""The store and the queue together: what the routes do with jobs."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from typing import BinaryIO

import anyio
from anyio import to_thread

from app.jobs.model import Action, Inputs, Job, StoredJob
from app.jobs.pool import LocalPool
from app.jobs.queue import JobQueue
from app.jobs.store import JobFolder, JobNotFoundError, JobStore
from app.problems import ProblemError, problem
from app.settings import Settings
from core.options import Options

_FIRST_PAUSE_S = 0.005
_LONGEST_PAUSE_S = 0.1


@dataclass(frozen=True)
class Stats:
    """Of the jobs that are kept."""

    by_state: dict[str, int]
    by_verdict: dict[str, int]
    durations: list[float]


@dataclass(frozen=True)
class JobService:
    """Another owner's job is treated as one that does not exist."""

    store: JobStore
    queue: JobQueue
    settings: Settings = field(default_factory=Settings)

    def check_room(self) -> None:
        if self.stats().by_state["queued"] >= self.settings.max_queued_jobs:
            detail = f"{self.settings.max_queued_jobs} jobs are waiting already. Try again later."
            raise ProblemError(problem("queue-full", detail, HTTPStatus.TOO_MANY_REQUESTS))

    def receiving(self) -> AbstractContextManager[JobFolder]:
        return self.store.new_folder()

    def submit(
        self,
        folder: JobFolder,
        model_name: str,
        inputs: Inputs,
        options: Options,
        action: Action = "optimize",
        owner: str | None = None,
    ) -> Job:
        job = Job(id=folder.job_id, action=action, model=model_name, options=options, created_at=datetime.now(UTC))
        self.store.save(StoredJob(job=job, inputs=inputs, owner=owner))
        self.queue.submit(job.id)
        return job

    def get(self, job_id: str, owner: str | None) -> Job:
        stored = self.store.load(job_id)
        if stored.owner != owner:
            raise JobNotFoundError(job_id)
        return stored.job

    async def wait(self, job_id: str, owner: str | None = None, seconds: float = math.inf) -> Job:
        """The job once it has ended, or as it is when the time is up."""
        # Asking the store, not the queue, works wherever the job runs.
        deadline = anyio.current_time() + seconds
        pause = _FIRST_PAUSE_S
        while True:
            job = await to_thread.run_sync(self.get, job_id, owner)
            left = deadline - anyio.current_time()
            if job.has_ended or left <= 0:
                return job
            await anyio.sleep(min(pause, left))
            pause = min(pause * 1.25, _LONGEST_PAUSE_S)

    def list(self, owner: str | None, older_than: str | None = None) -> Iterator[Job]:
        """Newest first."""
        return (job for job in self.store.jobs(older_than) if self.store.load(job.id).owner == owner)

    def delete(self, job_id: str, owner: str | None = None) -> None:
        self.get(job_id, owner)
        self.queue.cancel(job_id)
        self.store.delete(job_id)

    def open_result(self, job: Job, name: str) -> BinaryIO:
        return (self.store.folder(job.id).path / name).open("rb")

    def result_size(self, job: Job, name: str) -> int:
        return (self.store.folder(job.id).path / name).stat().st_size

    def stats(self) -> Stats:
        jobs = [*self.store.jobs()]
        return Stats(
            dict.fromkeys(("queued", "running", "succeeded", "failed"), 0) | Counter(job.state for job in jobs),
            Counter(job.verdict for job in jobs if job.verdict),
            [(job.finished_at - job.started_at).total_seconds() for job in jobs if job.finished_at and job.started_at],
        )

    def why_not_ready(self) -> str | None:
        return None if self.settings.data_dir.expanduser().is_dir() else "The store cannot be reached."


@contextmanager
def open_jobs(settings: Settings) -> Iterator[JobService]:
    store = JobStore(settings.data_dir)
    with closing(LocalPool(store, settings.workers)) as queue:
        yield JobService(store, queue, settings)
