"""Counts the jobs in a store, and removes those that are no longer wanted."""

import logging
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Lock

from app.jobs.model import StoredJob
from app.jobs.store import JobNotFoundError, JobStore, UnreadableJobError, age_s

# Until then, a folder with no record may be an upload that another process is still receiving.
_LONGEST_UPLOAD_S = 24 * 3600

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stats:
    """Of the jobs that are kept."""

    by_state: dict[str, int]
    by_verdict: dict[str, int]
    durations: list[float]


@dataclass(frozen=True, slots=True)
class _Ended:
    owner: str | None
    state: str
    verdict: str | None
    finished_at: datetime
    duration_s: float | None


class Census:
    """An ended job never changes, so its record is read once. All else is asked of the store each time."""

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._ended: dict[str, _Ended] = {}
        self._unreadable: set[str] = set()
        self._lock = Lock()

    def queued(self) -> int:
        return len(self._store.unfinished() - self._store.running())

    def may_belong_to(self, job_id: str, owner: str | None) -> bool:
        known = self._ended.get(job_id)
        return known is None or known.owner == owner

    def stats(self) -> Stats:
        unfinished, running = self._store.unfinished(), self._store.running()
        # A job that runs may have ended a moment ago.
        ended = self._refresh(self._store.ids(), skip=unfinished - running)
        unfinished -= ended.keys()
        by_state = {"queued": len(unfinished - running), "running": len(unfinished & running)}
        return Stats(
            by_state | {"succeeded": 0, "failed": 0} | Counter(job.state for job in ended.values()),
            Counter(job.verdict for job in ended.values() if job.verdict),
            [job.duration_s for job in ended.values() if job.duration_s is not None],
        )

    def sweep(self, retention_s: float) -> None:
        """Removes expired jobs, and mends what a killed process left half done."""
        ids, unfinished = self._store.ids(), self._store.unfinished()
        ended = self._refresh(ids, skip=unfinished)
        now = datetime.now(UTC)
        for job_id, job in ended.items():
            if (now - job.finished_at).total_seconds() > retention_s:
                self._store.delete(job_id)
                logger.info("The job has expired.", extra={"job_id": job_id})
        for job_id in ids - unfinished - ended.keys() - self._unreadable:
            if self._store.exists(job_id):
                self._store.mark_unfinished(job_id)
            elif age_s(job_id) > _LONGEST_UPLOAD_S:
                self._store.delete(job_id)

    def _refresh(self, ids: set[str], skip: set[str]) -> dict[str, _Ended]:
        with self._lock:
            ended = {job_id: job for job_id, job in self._ended.items() if job_id in ids}
            for job_id in ids - skip - ended.keys() - self._unreadable:
                if summary := _summary(self._load(job_id)):
                    ended[job_id] = summary
            self._ended = ended
            return ended

    def _load(self, job_id: str) -> StoredJob | None:
        try:
            return self._store.load(job_id)
        except UnreadableJobError:
            self._unreadable.add(job_id)
            logger.warning("The job's record is damaged, or of a later version.", extra={"job_id": job_id})
        except JobNotFoundError:
            pass  # Still uploading, or just deleted.
        return None


def _summary(stored: StoredJob | None) -> _Ended | None:
    if stored is None or stored.job.finished_at is None:
        return None
    job, finished_at = stored.job, stored.job.finished_at
    duration_s = (finished_at - job.started_at).total_seconds() if job.started_at else None
    return _Ended(stored.owner, job.state, job.verdict, finished_at, duration_s)
