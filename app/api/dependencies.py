"""What routes are handed."""

from typing import Annotated

from fastapi import Depends, Request

from app.jobs.service import JobService


async def _job_service(request: Request) -> JobService:
    service: JobService = request.state.jobs
    return service


Jobs = Annotated[JobService, Depends(_job_service)]
