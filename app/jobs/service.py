"""The store and the queue together: what the routes do with jobs."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import anyio
from anyio import to_thread

from app.jobs.model import Action, Inputs, Job, StoredJob
from app.jobs.queue import JobQueue
from app.jobs.store import JobFolder, JobStore
from core.options import Options

_FIRST_PAUSE_S = 0.005
_LONGEST_PAUSE_S = 0.1


@dataclass(frozen=True)
class JobService:
    store: JobStore
    queue: JobQueue

    def submit(
        self, folder: JobFolder, model_name: str, inputs: Inputs, options: Options, action: Action = "optimize"
    ) -> Job:
        job = Job(id=folder.job_id, action=action, model=model_name, options=options, created_at=datetime.now(UTC))
        self.store.save(StoredJob(job=job, inputs=inputs))
        self.queue.submit(job.id)
        return job

    async def wait(self, job_id: str, seconds: float = math.inf) -> Job:
        """The job once it has ended, or as it is when the time is up."""
        # Asking the store, not the queue, works wherever the job runs.
        deadline = anyio.current_time() + seconds
        pause = _FIRST_PAUSE_S
        while True:
            job = (await to_thread.run_sync(self.store.load, job_id)).job
            left = deadline - anyio.current_time()
            if job.has_ended or left <= 0:
                return job
            await anyio.sleep(min(pause, left))
            pause = min(pause * 1.25, _LONGEST_PAUSE_S)

    def delete(self, job_id: str) -> None:
        self.queue.cancel(job_id)
        self.store.delete(job_id)
