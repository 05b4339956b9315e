"""Reads the store on behalf of all who wait for jobs. Asking the store works wherever a job runs."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from anyio import to_thread

from app.jobs.model import Job
from app.jobs.store import JobStore, age_s
from app.problems import Problem, problem_from

_PAUSE_PER_AGE = 0.1
"""Most jobs are short, so a young one is looked at more often."""
_SHORTEST_PAUSE_IN_POLLS = 0.05
_PAUSE_PER_WORK = 25
"""Keeps the watcher to a small share of a core, however long the queue is."""


@dataclass
class _Watch:
    latest: Job | Problem
    waiters: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Watcher:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._watches: dict[str, _Watch] = {}
        self._has_new_watch = asyncio.Event()
        self._reading: asyncio.Task[None] | None = None

    async def changes(self, job: Job) -> AsyncGenerator[Job | Problem, None]:
        """Each time that the job is found changed, or cannot be read. Close it after use."""
        if job.id not in self._watches:
            self._watches[job.id] = _Watch(job)
            self._has_new_watch.set()
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read_while_watched())
        watch = self._watches[job.id]
        watch.waiters += 1
        # What is held may be older than what the caller has just read, so only an ending or a later find counts.
        told: Job | Problem = job if isinstance(watch.latest, Problem) or watch.latest.has_ended else watch.latest
        try:
            while True:
                while watch.latest == told:
                    await watch.changed.wait()
                yield (told := watch.latest)
        finally:
            watch.waiters -= 1
            if not watch.waiters:
                del self._watches[job.id]

    async def _read_while_watched(self) -> None:
        last_read, work_s = time.monotonic(), 0.0
        while self._watches:
            self._has_new_watch.clear()
            poll_s = self._store.poll_s
            by_age = min(max(_PAUSE_PER_AGE * age_s(max(self._watches)), _SHORTEST_PAUSE_IN_POLLS * poll_s), poll_s)
            if (left := last_read + max(by_age, _PAUSE_PER_WORK * work_s) - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_new_watch.wait(), left)
                continue
            watches = dict(self._watches)
            queued = [
                i for i, watch in watches.items() if isinstance(watch.latest, Job) and watch.latest.state == "queued"
            ]
            found, work_s = await to_thread.run_sync(self._read, list(watches), queued)
            last_read = time.monotonic()
            for job_id, latest in found.items():
                if (watch := watches[job_id]).latest != latest:
                    watch.changed.set()
                    watch.latest, watch.changed = latest, asyncio.Event()

    def _read(self, job_ids: Sequence[str], queued: Sequence[str]) -> tuple[dict[str, Job | Problem], float]:
        """Also says how much processor time went into finding that queued jobs are queued still."""
        began = time.thread_time()
        try:
            unchanged = self._store.queued().intersection(queued) if queued else set()
        except Exception as error:
            return dict.fromkeys(job_ids, problem_from(error)), 0
        work_s = time.thread_time() - began
        return {job_id: self._load(job_id) for job_id in job_ids if job_id not in unchanged}, work_s

    def _load(self, job_id: str) -> Job | Problem:
        try:
            return self._store.load(job_id).job
        except Exception as error:
            return problem_from(error)
