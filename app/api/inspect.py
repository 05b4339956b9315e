"""Upload a model and wait for what is found in it, with nothing rewritten."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from app.api.dependencies import Jobs
from app.api.optimize import JOB_ID_HEADER, wait_for_success
from app.api.upload import UPLOAD_OPENAPI, submit_upload
from core.report.description import Description
from core.report.model import Report

router = APIRouter(prefix="/v1", tags=["inspect"])


@router.post("/inspect", response_model=Description, openapi_extra=UPLOAD_OPENAPI)
async def inspect(request: Request, jobs: Jobs) -> Response:
    """Inputs and outputs with their shapes and types, op counts, and how many nodes broadcast implicitly."""
    job = await wait_for_success(jobs, await submit_upload(request, jobs, "inspect"))
    return FileResponse(jobs.store.folder(job.id).description, headers={JOB_ID_HEADER: job.id})


@router.post("/check", response_model=Report, openapi_extra=UPLOAD_OPENAPI)
async def check(request: Request, jobs: Jobs) -> Response:
    """What the `target` in `options` refuses, and what would cure it."""
    job = await wait_for_success(jobs, await submit_upload(request, jobs, "check"))
    return FileResponse(jobs.store.folder(job.id).report_json, headers={JOB_ID_HEADER: job.id})
