"""Counts the jobs in a store, and removes those that are no longer wanted."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, takewhile

from app.jobs.model import StoredJob
from app.jobs.store import JobNotFoundError, JobStore, UnreadableJobError, age_s
from app.jobs.summaries import Summary

# Until then, a folder with no record may be an upload that another process is still receiving.
_LONGEST_UPLOAD_S = 24 * 3600
_MOST_RECORDS_READ_FOR_STATS = 50

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stats:
    """Of the jobs that are kept."""

    by_state: dict[str, int]
    by_verdict: dict[str, int]
    durations: list[float]
    oldest_queued_s: float = 0


class Census:
    """Goes by listings. An ended job's record is read only if it has no summary yet."""

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._owners: dict[str, str | None] = {}
        self._unreadable: set[str] = set()

    def owned_by(self, owner: str | None, job_ids: Iterable[str]) -> int:
        for job_id in (job_ids := list(job_ids)):
            if job_id not in self._owners and (stored := self._load(job_id)):
                self._owners[job_id] = stored.owner
        return sum(self._owners.get(job_id) == owner for job_id in job_ids)

    def may_belong_to(self, job_id: str, owner: str | None) -> bool:
        return self._owners.get(job_id, owner) == owner

    def stats(self) -> Stats:
        unfinished, running = self._store.unfinished(), self._store.running()
        summaries, ids = self._store.summaries(), self._store.ids()
        ended = {job_id: summary for job_id, summary in summaries.items() if job_id in ids}
        # A job that runs may have ended a moment ago. The sweep will summarize the rest of a large store's older jobs.
        older = sorted(ids - unfinished - ended.keys(), reverse=True)[:_MOST_RECORDS_READ_FOR_STATS]
        for job_id in chain(running & unfinished, older):
            if (stored := self._load(job_id)) and (summary := Summary.of(stored)):
                ended[job_id] = summary
        unfinished -= ended.keys()
        queued = unfinished - running
        by_state = {"queued": len(queued), "running": len(unfinished & running), "succeeded": 0, "failed": 0}
        return Stats(
            by_state | Counter(job.state for job in ended.values()),
            Counter(job.verdict for job in ended.values() if job.verdict),
            [job.duration_ms / 1000 for job in ended.values() if job.duration_ms is not None],
            max(map(age_s, queued), default=0),
        )

    def sweep(self, retention_s: float, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """Removes expired jobs, and mends what a killed process left half done."""
        # In this order, a job that comes or ends meanwhile is not taken for one that has gone.
        ended, ids, unfinished = self._store.summaries(), self._store.ids(), self._store.unfinished()
        known = {job_id: owner for job_id, owner in self._owners.copy().items() if job_id in unfinished}
        self._owners = known | {job_id: summary.owner for job_id, summary in ended.items()}
        for job_id in takewhile(lambda _: may_go_on(), sorted((ids | ended.keys()) - unfinished)):
            summary = ended.get(job_id) or self._mend(job_id)
            if summary and job_id not in ids:
                self._store.drop_summary(summary)
            elif summary and time.time() - summary.finished_ms / 1000 > retention_s:
                self._store.delete(job_id)
                self._store.drop_summary(summary)
                logger.info("The job has expired.", extra={"job_id": job_id})
        with suppress(PermissionError):  # docs/operations.md names the permissions that this takes.
            self._store.drop_partial_files(
                lambda job_id: job_id in ended or (job_id not in unfinished and age_s(job_id) > _LONGEST_UPLOAD_S)
            )

    def _mend(self, job_id: str) -> Summary | None:
        """For a job that is marked neither as unfinished nor as ended."""
        stored = self._load(job_id)
        if stored and (summary := Summary.of(stored)):
            self._store.save_summary(summary)
            return summary
        if stored:
            self._store.mark_unfinished(job_id)
        elif job_id not in self._unreadable and age_s(job_id) > _LONGEST_UPLOAD_S:
            self._store.delete(job_id)
        return None

    def _load(self, job_id: str) -> StoredJob | None:
        try:
            return None if job_id in self._unreadable else self._store.load(job_id)
        except UnreadableJobError:
            self._unreadable.add(job_id)
            logger.warning("The job's record is damaged, or of a later version.", extra={"job_id": job_id})
        except JobNotFoundError:
            pass  # Still uploading, or just deleted.
        return None
