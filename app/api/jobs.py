"""Submit a job, follow it, and fetch what it made."""

from http import HTTPStatus
from itertools import islice
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from app.api.access import Owner
from app.api.bundle import BUNDLE_RESPONSES, BundleResponse, bundle_response
from app.api.dependencies import Jobs, OwnJob
from app.api.links import JOBS_PATH, job_url, with_links
from app.api.ranges import is_held_already
from app.api.results import attachment, result_response
from app.api.upload import UPLOAD_OPENAPI, Keep, submit_upload
from app.api.waiting import long_poll
from app.jobs.model import Job
from app.jobs.service import JobService
from app.problems import ProblemError, problem
from core.base.errors import unknown_name
from core.report.comparison import Comparison
from core.report.model import Report, Survey

router = APIRouter(prefix=JOBS_PATH, tags=["jobs"])

# The type is fixed, so that a model called page.html is never shown as a page.
_FILE_TYPE = "application/octet-stream"
_FILE_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {_FILE_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
    for status, description in [(200, "The file."), (206, "The part that `Range` asks for.")]
}
_Action = Literal["optimize", "check", "survey", "compare"]
_SaveAs = Annotated[str, Query(max_length=255, description="The name that a browser is to save the file under.")]


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None = Field(description="Give this as `after` to get the next page. Null on the last one.")


@router.post("", status_code=HTTPStatus.ACCEPTED, openapi_extra=UPLOAD_OPENAPI)
async def submit_job(
    request: Request, response: Response, jobs: Jobs, owner: Owner, action: _Action = "optimize", keep: Keep = False
) -> Job:
    """Uploads a model, and returns at once. To compare, send `other` too, as for /v1/compare."""
    job = await submit_upload(request, jobs, owner, action, keep)
    response.headers["Location"] = job_url(job)
    return job


@router.get("")
def list_jobs(
    jobs: Jobs, owner: Owner, limit: Annotated[int, Query(ge=1, le=1000)] = 50, after: str | None = None
) -> JobPage:
    """The caller's jobs, newest first."""
    found = [with_links(job) for job in islice(jobs.list(owner, after or None), limit + 1)]
    return JobPage(jobs=found[:limit], next=found[limit - 1].id if len(found) > limit else None)


@router.get("/{job_id}")
async def get_job(
    request: Request,
    job: OwnJob,
    jobs: Jobs,
    owner: Owner,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the job to end.")] = 0,
) -> Job:
    return with_links(await long_poll(request, jobs, job, owner, wait))


@router.delete("/{job_id}", status_code=HTTPStatus.NO_CONTENT)
def delete_job(job: OwnJob, jobs: Jobs, owner: Owner) -> None:
    """Cancels the job if it runs, and removes its files."""
    jobs.delete(job.id, owner)


@router.get("/{job_id}/model", response_class=Response, responses=_FILE_RESPONSES)
async def get_model(request: Request, job: OwnJob, jobs: Jobs, save_as: _SaveAs = "") -> Response:
    """The rewritten model, if it is a single file."""
    _require_model(job)
    if len(job.files) > 1:
        detail = f"The model is of no use without its companion files. Get them all from {job_url(job)}/bundle."
        raise ProblemError(problem("model-has-companions", detail, HTTPStatus.CONFLICT))
    return await _download(request, jobs, job, job.files[0], save_as)


@router.get("/{job_id}/files/{name:path}", response_class=Response, responses=_FILE_RESPONSES)
async def get_file(request: Request, job: OwnJob, name: str, jobs: Jobs) -> Response:
    """One of the job's `files`."""
    _require_model(job)
    if name not in job.files:
        raise ProblemError(problem("not-found", unknown_name("file", name, job.files), HTTPStatus.NOT_FOUND))
    return await _download(request, jobs, job, name)


@router.get("/{job_id}/bundle", response_class=BundleResponse, responses=BUNDLE_RESPONSES)
async def get_bundle(request: Request, job: OwnJob, jobs: Jobs, save_as: _SaveAs = "") -> Response:
    _require_model(job)
    response = await bundle_response(jobs, job)
    if is_held_already(request.headers, etag := response.headers["ETag"]):
        return Response(status_code=HTTPStatus.NOT_MODIFIED, headers={"ETag": etag})
    response.headers.update(attachment(save_as) if save_as else {})
    return response


@router.get("/{job_id}/report", response_model=Report | Comparison)
async def get_report(request: Request, job: OwnJob, jobs: Jobs) -> Response:
    """A job that failed its verification has one too. That of `compare` is a comparison."""
    _require_report(job)
    return await result_response(request, jobs, job, "report.json", "application/json")


@router.get("/{job_id}/report.html", response_class=HTMLResponse)
async def get_report_page(request: Request, job: OwnJob, jobs: Jobs, save_as: _SaveAs = "") -> Response:
    _require_report(job)
    return await result_response(
        request, jobs, job, "report.html", "text/html", attachment(save_as) if save_as else None
    )


@router.get("/{job_id}/survey", response_model=Survey)
async def get_survey(request: Request, job: OwnJob, jobs: Jobs) -> Response:
    if job.action != "survey" or job.state != "succeeded":
        raise _has_no("survey", job)
    return await result_response(request, jobs, job, "survey.json", "application/json")


async def _download(request: Request, jobs: JobService, job: Job, name: str, save_as: str = "") -> Response:
    headers = attachment(save_as or PurePosixPath(name).name)
    return await result_response(request, jobs, job, f"out/{name}", _FILE_TYPE, headers)


def _require_model(job: Job) -> None:
    if not job.files:
        raise _has_no("model", job)


def _require_report(job: Job) -> None:
    if job.verdict is None:
        raise _has_no("report", job)


def _has_no(what: str, job: Job) -> ProblemError:
    if job.error:
        kind, detail = "job-failed", f"The job failed, and has no {what}. {job.error.detail}"
    elif job.has_ended:
        kind, detail = "no-such-result", f"The job was to {job.action} the model, which makes no {what}."
    else:
        kind, detail = "job-not-finished", f"The job is {job.state}. Wait for it with GET {job_url(job)}?wait=60."
    return ProblemError(problem(kind, detail, HTTPStatus.CONFLICT))
