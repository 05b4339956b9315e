"""Upload a model and wait for the result."""

from fastapi import APIRouter, Request, Response

from app.api.access import Owner
from app.api.bundle import BUNDLE_RESPONSES, BundleResponse, bundle_response
from app.api.dependencies import Jobs
from app.api.upload import UPLOAD_OPENAPI, submit_upload
from app.api.waiting import JOB_ID_HEADER, wait_for_success

router = APIRouter(prefix="/v1", tags=["optimize"])


@router.post("/optimize", response_class=BundleResponse, responses=BUNDLE_RESPONSES, openapi_extra=UPLOAD_OPENAPI)
async def optimize(request: Request, jobs: Jobs, owner: Owner) -> Response:
    """Rewrites and verifies a model."""
    job = await wait_for_success(request, jobs, await submit_upload(request, jobs, owner), owner)
    response = await bundle_response(jobs, job)
    response.headers[JOB_ID_HEADER] = job.id
    return response
