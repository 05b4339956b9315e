"""A job's progress as server-sent events."""

from collections.abc import AsyncIterator

from fastapi import APIRouter, Request
from fastapi.sse import EventSourceResponse

from app.api.access import Owner
from app.api.dependencies import Jobs, OwnJob
from app.api.links import JOBS_PATH, with_links
from app.api.stopping import stopping_of
from app.jobs.model import Job
from app.problems import ProblemError

_INTERVAL_S = 0.2

router = APIRouter(prefix=JOBS_PATH, tags=["jobs"])


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(request: Request, job: OwnJob, jobs: Jobs, owner: Owner) -> AsyncIterator[Job]:
    """The job as it is, and again whenever it has changed, until it ends or is deleted."""
    yield with_links(job)
    while not job.has_ended and not stopping_of(request).is_set():
        try:
            latest = await jobs.wait(job.id, owner, _INTERVAL_S)
        except ProblemError:
            return  # The status is sent already. A client that reconnects is told the problem.
        if latest != job:
            job = latest
            yield with_links(job)
