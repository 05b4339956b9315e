"""Holding a request open until its job ends."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import TypeVar

from anyio import to_thread
from fastapi import Request
from starlette.requests import ClientDisconnect

from app.api.links import job_url, with_links
from app.api.stopping import stopping_of
from app.jobs.model import Job
from app.jobs.service import JobService
from app.problems import Problem, ProblemError

JOB_ID_HEADER = "Shapewright-Job-Id"
_Wanted = TypeVar("_Wanted")

logger = logging.getLogger(__name__)


async def wait_for_success(request: Request, jobs: JobService, job: Job, owner: str | None) -> Job:
    """The job once it has succeeded. If it fails, its error is the answer. If the client hangs up, it is deleted."""
    with stopping_of(request).cutting_short(f"The job is kept: wait for it with GET {job_url(job)}?wait=60."):
        ended = await unless(
            _ending(jobs, job, waits_for_store=True), _hang_up(request), _start_on_stop(request, jobs, job)
        )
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
    interruptions = asyncio.sleep(seconds), _hang_up(request), stopping_of(request).has_begun.wait()
    ended = await unless(_ending(jobs, job, waits_for_store=False), *interruptions)
    return ended or await to_thread.run_sync(jobs.get, job.id, owner)


async def changes(jobs: JobService, job: Job, waits_for_store: bool) -> AsyncGenerator[Job, None]:
    """Up to the job's end. Raises if it is deleted or cannot be read."""
    async with aclosing(jobs.changes(job)) as found:
        while not job.has_ended:
            if not isinstance(latest := await anext(found), Problem):
                yield (job := latest)
            elif not (waits_for_store and latest.status == HTTPStatus.SERVICE_UNAVAILABLE):
                raise ProblemError(latest)


async def _ending(jobs: JobService, job: Job, waits_for_store: bool) -> Job:
    latest = job
    async for latest in changes(jobs, job, waits_for_store):  # noqa: B007 - only the last is wanted
        pass
    return latest


async def _start_on_stop(request: Request, jobs: JobService, job: Job) -> None:
    """A stopping server still answers this request if it can, so its job may start. Never returns."""
    await stopping_of(request).has_begun.wait()
    jobs.start_despite_drain(job.id)
    await asyncio.Event().wait()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def unless(wanted: Awaitable[_Wanted], *interruptions: Awaitable[object]) -> _Wanted | None:
    waiting = asyncio.ensure_future(wanted)
    tasks = [waiting, *map(asyncio.ensure_future, interruptions)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return waiting.result() if waiting.done() else None
    finally:
        for task in tasks:
            task.cancel()
