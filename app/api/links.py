"""Where a job and its report are found."""

from app.jobs.model import Job

JOBS_PATH = "/v1/jobs"


def job_url(job: Job) -> str:
    return f"{JOBS_PATH}/{job.id}"


def with_links(job: Job) -> Job:
    """The job, with its error pointing to it and to its report."""
    if job.error is None:
        return job
    links = {"job_id": job.id, "report_url": f"{job_url(job)}/report" if job.verdict else None}
    return job.model_copy(update={"error": job.error.model_copy(update=links)})
