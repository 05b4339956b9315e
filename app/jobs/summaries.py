"""What counting and expiry need of an ended job, spelt as a file's name, so that one listing gives a thousand."""

import re
from dataclasses import dataclass

from app.jobs.model import StoredJob

_NAME = re.compile(r"([0-9a-f]+)_(succeeded|failed)_([a-z]*)_([0-9]+)_([0-9]*)_([0-9a-f]*)")


@dataclass(frozen=True, slots=True)
class Summary:
    job_id: str
    state: str
    verdict: str | None
    finished_ms: int
    duration_ms: int | None
    owner: str | None

    @classmethod
    def of(cls, stored: StoredJob) -> "Summary | None":
        """None unless the job has ended."""
        job = stored.job
        if job.finished_at is None:
            return None
        ran_ms = max(round(1000 * (job.finished_at - job.started_at).total_seconds()), 0) if job.started_at else None
        return cls(job.id, job.state, job.verdict, round(1000 * job.finished_at.timestamp()), ran_ms, stored.owner)

    @classmethod
    def parse(cls, name: str) -> "Summary | None":
        if not (found := _NAME.fullmatch(name)):
            return None
        job_id, state, verdict, finished, duration, owner = found.groups()
        return cls(job_id, state, verdict or None, int(finished), int(duration) if duration else None, owner or None)

    @property
    def name(self) -> str:
        fields = self.job_id, self.state, self.verdict, self.finished_ms, self.duration_ms, self.owner
        return "_".join("" if field is None else str(field) for field in fields)
