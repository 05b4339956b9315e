"""Submit a job, follow it, and fetch what it made."""

from http import HTTPStatus
from itertools import islice
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel, Field

from app.api.bundle import BUNDLE_RESPONSES, BundleResponse, bundle_response
from app.api.dependencies import Jobs
from app.api.upload import UPLOAD_OPENAPI, submit_upload
from app.jobs.model import Job
from app.jobs.service import JobService
from app.jobs.store import JobFolder
from app.problems import ProblemError, problem
from core.errors import unknown_name
from core.report.model import Report

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None = Field(description="Give this as `after` to get the next page. Null on the last one.")


class _Download(FileResponse):
    media_type = "application/octet-stream"
    chunk_size = 1 << 20


def job_url(job: Job) -> str:
    return f"{router.prefix}/{job.id}"


def with_links(job: Job) -> Job:
    """The job, with its error pointing to it and to its report."""
    if job.error is None:
        return job
    links = {"job_id": job.id, "report_url": f"{job_url(job)}/report" if job.verdict else None}
    return job.model_copy(update={"error": job.error.model_copy(update=links)})


@router.post("", status_code=HTTPStatus.ACCEPTED, openapi_extra=UPLOAD_OPENAPI)
async def submit_job(request: Request, response: Response, jobs: Jobs) -> Job:
    """Uploads a model, and returns at once."""
    job = await submit_upload(request, jobs)
    response.headers["Location"] = job_url(job)
    return job


@router.get("")
def list_jobs(jobs: Jobs, limit: Annotated[int, Query(ge=1, le=1000)] = 50, after: str | None = None) -> JobPage:
    """Newest first."""
    found = [with_links(job) for job in islice(jobs.store.jobs(older_than=after or None), limit + 1)]
    return JobPage(jobs=found[:limit], next=found[limit - 1].id if len(found) > limit else None)


@router.get("/{job_id}")
async def get_job(
    job_id: str,
    jobs: Jobs,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the job to end.")] = 0,
) -> Job:
    return with_links(await jobs.wait(job_id, wait))


@router.delete("/{job_id}", status_code=HTTPStatus.NO_CONTENT)
def delete_job(job_id: str, jobs: Jobs) -> None:
    """Cancels the job if it runs, and removes its files."""
    jobs.delete(job_id)


@router.get("/{job_id}/model", response_class=_Download)
def get_model(job_id: str, jobs: Jobs) -> Response:
    """The rewritten model, if it is a single file."""
    job = _job_with_model(jobs, job_id)
    if len(job.files) > 1:
        detail = f"The model is of no use without its companion files. Get them all from {job_url(job)}/bundle."
        raise ProblemError(problem("model-has-companions", detail, HTTPStatus.CONFLICT))
    return _download(jobs, job, job.files[0])


@router.get("/{job_id}/files/{name:path}", response_class=_Download)
def get_file(job_id: str, name: str, jobs: Jobs) -> Response:
    """One of the job's `files`."""
    job = _job_with_model(jobs, job_id)
    if name not in job.files:
        raise ProblemError(problem("not-found", unknown_name("file", name, job.files), HTTPStatus.NOT_FOUND))
    return _download(jobs, job, name)


@router.get("/{job_id}/bundle", response_class=BundleResponse, responses=BUNDLE_RESPONSES)
def get_bundle(job_id: str, jobs: Jobs) -> Response:
    return bundle_response(_job_with_model(jobs, job_id), jobs.store.folder(job_id))


@router.get("/{job_id}/report", response_model=Report)
def get_report(job_id: str, jobs: Jobs) -> Response:
    """A job that failed its verification has one too."""
    return FileResponse(_folder_with_report(jobs, job_id).report_json)


@router.get("/{job_id}/report.html", response_class=HTMLResponse)
def get_report_page(job_id: str, jobs: Jobs) -> Response:
    return FileResponse(_folder_with_report(jobs, job_id).report_html)


def _download(jobs: JobService, job: Job, name: str) -> Response:
    # The type is fixed, so that a model called page.html is never shown as a page.
    path = jobs.store.folder(job.id).results / name
    return _Download(path, media_type=_Download.media_type, filename=PurePosixPath(name).name)


def _job_with_model(jobs: JobService, job_id: str) -> Job:
    job = jobs.store.load(job_id).job
    if not job.files:
        raise _has_no("model", job)
    return job


def _folder_with_report(jobs: JobService, job_id: str) -> JobFolder:
    job = jobs.store.load(job_id).job
    if job.verdict is None:
        raise _has_no("report", job)
    return jobs.store.folder(job_id)


def _has_no(what: str, job: Job) -> ProblemError:
    if job.error:
        kind, detail = "job-failed", f"The job failed, and has no {what}. {job.error.detail}"
    elif job.has_ended:
        kind, detail = "no-such-result", f"The job was to {job.action} the model, which makes no {what}."
    else:
        kind, detail = "job-not-finished", f"The job is {job.state}. Wait for it with GET {job_url(job)}?wait=60."
    return ProblemError(problem(kind, detail, HTTPStatus.CONFLICT))
