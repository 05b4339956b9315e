"""A job's files, streamed from the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote

from anyio import to_thread
from fastapi.responses import StreamingResponse

from app.jobs.model import Job
from app.jobs.service import JobService
from app.problems import ProblemError, problem

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Result:
    """A file that is known to be there, so that a response can start."""

    jobs: JobService
    job: Job
    name: str
    size: int

    def chunks(self) -> Iterator[bytes]:
        with self.jobs.open_result(self.job, self.name) as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


async def find_result(jobs: JobService, job: Job, name: str) -> Result:
    try:
        return Result(jobs, job, name, await to_thread.run_sync(jobs.result_size, job, name))
    except FileNotFoundError:
        detail = f"The files of job {job.id!r} have been deleted, or have expired. Send the model again."
        raise ProblemError(problem("job-not-found", detail, HTTPStatus.NOT_FOUND)) from None


async def result_response(
    jobs: JobService, job: Job, name: str, media_type: str, headers: dict[str, str] | None = None
) -> StreamingResponse:
    result = await find_result(jobs, job, name)
    headers = {"Content-Length": str(result.size), "X-Content-Type-Options": "nosniff", **(headers or {})}
    return StreamingResponse(result.chunks(), headers=headers, media_type=media_type)


def attachment(file_name: str) -> dict[str, str]:
    """The header that names a download. All but letters, digits and `_.-~` is percent-encoded."""
    quoted = quote(file_name, safe="")
    parameter = f'filename="{quoted}"' if quoted == file_name else f"filename*=utf-8''{quoted}"
    return {"Content-Disposition": f"attachment; {parameter}"}
