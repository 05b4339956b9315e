"""Upload a model and wait for the result."""

from fastapi import APIRouter, Request, Response

from app.api.bundle import BUNDLE_RESPONSES, BundleResponse, bundle_response
from app.api.dependencies import Jobs
from app.api.jobs import with_links
from app.api.upload import UPLOAD_OPENAPI, submit_upload
from app.jobs.model import Job
from app.jobs.service import JobService
from app.problems import ProblemError

JOB_ID_HEADER = "Shapewright-Job-Id"

router = APIRouter(prefix="/v1", tags=["optimize"])


@router.post("/optimize", response_class=BundleResponse, responses=BUNDLE_RESPONSES, openapi_extra=UPLOAD_OPENAPI)
async def optimize(request: Request, jobs: Jobs) -> Response:
    """Rewrites and verifies a model."""
    job = await wait_for_success(jobs, await submit_upload(request, jobs))
    response = bundle_response(job, jobs.store.folder(job.id))
    response.headers[JOB_ID_HEADER] = job.id
    return response


async def wait_for_success(jobs: JobService, job: Job) -> Job:
    """The job once it has succeeded. If it fails, its error is the answer."""
    job = with_links(await jobs.wait(job.id))
    if job.error:
        raise ProblemError(job.error)
    return job
