"""A job's progress as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.sse import EventSourceResponse

from app.api.dependencies import Jobs, OwnJob
from app.api.links import JOBS_PATH, with_links
from app.api.stopping import stopping_of
from app.api.waiting import changes, unless
from app.jobs.model import Job
from app.problems import ProblemError

_INTERVAL_S = 0.2

router = APIRouter(prefix=JOBS_PATH, tags=["jobs"])


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(request: Request, job: OwnJob, jobs: Jobs) -> AsyncIterator[Job]:
    """The job as it is, and again whenever it has changed, until it ends or is deleted."""
    yield with_links(job)
    found, stopping = changes(jobs, job, waits_for_store=True), stopping_of(request).has_begun
    # The status is sent already. A client that reconnects is told the problem.
    with suppress(ProblemError):
        while not job.has_ended and not stopping.is_set():
            await asyncio.sleep(_INTERVAL_S)
            if (latest := await unless(anext(found), stopping.wait())) and latest != job:
                yield with_links(job := latest)
