"""Holding a request open until its job ends."""

import asyncio
import logging
import math
from collections.abc import Awaitable
from contextlib import suppress

from anyio import to_thread
from fastapi import Request
from starlette.requests import ClientDisconnect

from app.api.links import with_links
from app.api.stopping import stopping_of
from app.jobs.model import Job
from app.jobs.service import JobService
from app.problems import ProblemError

JOB_ID_HEADER = "Shapewright-Job-Id"

logger = logging.getLogger(__name__)


async def wait_for_success(request: Request, jobs: JobService, job: Job, owner: str | None) -> Job:
    """The job once it has succeeded. If it fails, its error is the answer. If the client hangs up, it is deleted."""
    ended = await _unless(jobs.wait(job.id, owner, math.inf), _hang_up(request))
    if ended is None:
        logger.info("The client hung up, so its job is deleted.", extra={"job_id": job.id})
        with suppress(ProblemError):  # Somebody else was quicker.
            await to_thread.run_sync(jobs.delete, job.id, owner)
        raise ClientDisconnect
    if error := with_links(ended).error:
        raise ProblemError(error)
    return ended


async def long_poll(request: Request, jobs: JobService, job: Job, owner: str | None, seconds: float) -> Job:
    """The job once it has ended, the time is up or the server stops. Hanging up leaves the job alone."""
    if job.has_ended or not seconds:
        return job
    latest = await _unless(jobs.wait(job.id, owner, seconds), _hang_up(request), stopping_of(request).wait())
    return latest or await to_thread.run_sync(jobs.get, job.id, owner)


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _unless(wanted: Awaitable[Job], *interruptions: Awaitable[object]) -> Job | None:
    waiting = asyncio.ensure_future(wanted)
    tasks = [waiting, *map(asyncio.ensure_future, interruptions)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return waiting.result() if waiting.done() else None
    finally:
        for task in tasks:
            task.cancel()
