"""What routes are handed."""

from typing import Annotated

from fastapi import Depends, Request

from app.api.access import Owner
from app.api.request_log import note_job
from app.jobs.model import Job
from app.jobs.service import JobService
from app.settings import Settings


def settings_of(request: Request) -> Settings:
    settings: Settings = request.state.settings
    return settings


async def _job_service(request: Request) -> JobService:
    service: JobService = request.state.jobs
    return service


Jobs = Annotated[JobService, Depends(_job_service)]


def _own_job(request: Request, job_id: str, jobs: Jobs, owner: Owner) -> Job:
    job = jobs.get(job_id, owner)
    note_job(request, job)
    return job


OwnJob = Annotated[Job, Depends(_own_job)]
"""The job that the path names, if it is the caller's."""
