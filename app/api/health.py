"""Probes."""

from http import HTTPStatus
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from app.api.dependencies import Jobs
from app.problems import ProblemError, problem

router = APIRouter(tags=["probes"])


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/healthz")
async def health() -> Health:
    """Answers for as long as the server is alive."""
    return Health(status="ok")


@router.get("/readyz")
def readiness(jobs: Jobs) -> Health:
    """200 if the server can take a job, else 503 with the reason."""
    if reason := jobs.why_not_ready():
        raise ProblemError(problem("not-ready", reason, HTTPStatus.SERVICE_UNAVAILABLE))
    return Health(status="ok")
