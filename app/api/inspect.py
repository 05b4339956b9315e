"""Upload a model and wait for what is found in it, with nothing rewritten."""

from fastapi import APIRouter, Request, Response

from app.api.access import Owner
from app.api.dependencies import Jobs
from app.api.results import result_response
from app.api.upload import COMPARISON_OPENAPI, UPLOAD_OPENAPI, Keep, submit_upload
from app.api.waiting import JOB_ID_HEADER, wait_for_success
from core.report.comparison import Comparison
from core.report.description import Description
from core.report.model import Report, Survey

router = APIRouter(prefix="/v1", tags=["inspect"])


@router.post("/inspect", response_model=Description, openapi_extra=UPLOAD_OPENAPI)
async def inspect(request: Request, jobs: Jobs, owner: Owner, keep: Keep = False) -> Response:
    """Inputs and outputs with their shapes and types, op counts, and how many nodes broadcast implicitly."""
    job = await wait_for_success(request, jobs, await submit_upload(request, jobs, owner, "inspect", keep), owner)
    return await result_response(request, jobs, job, "description.json", "application/json", {JOB_ID_HEADER: job.id})


@router.post("/check", response_model=Report, openapi_extra=UPLOAD_OPENAPI)
async def check(request: Request, jobs: Jobs, owner: Owner) -> Response:
    """What the `target` in `options` refuses, and what would cure it."""
    job = await wait_for_success(request, jobs, await submit_upload(request, jobs, owner, "check"), owner)
    return await result_response(request, jobs, job, "report.json", "application/json", {JOB_ID_HEADER: job.id})


@router.post("/survey", response_model=Survey, openapi_extra=UPLOAD_OPENAPI)
async def survey(request: Request, jobs: Jobs, owner: Owner) -> Response:
    """How each target of the model's format takes it, as it is and after `optimize`."""
    job = await wait_for_success(request, jobs, await submit_upload(request, jobs, owner, "survey"), owner)
    return await result_response(request, jobs, job, "survey.json", "application/json", {JOB_ID_HEADER: job.id})


@router.post("/compare", response_model=Comparison, openapi_extra=COMPARISON_OPENAPI)
async def compare(request: Request, jobs: Jobs, owner: Owner) -> Response:
    """Runs `model` and `other` on the same inputs, and compares them tensor by tensor and node by node."""
    job = await wait_for_success(request, jobs, await submit_upload(request, jobs, owner, "compare"), owner)
    return await result_response(request, jobs, job, "report.json", "application/json", {JOB_ID_HEADER: job.id})
