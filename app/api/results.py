"""A job's files, streamed from the store."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote

from anyio import to_thread
from fastapi.responses import StreamingResponse

from app.jobs.model import Job
from app.jobs.service import JobService
from app.problems import ProblemError, problem

_CHUNK_BYTES = 1 << 20
# What resuming a download asks for. HTTP lets a server answer any other range with the whole file.
_REST_OF_FILE = re.compile(r"bytes=([0-9]{1,19})-")


@dataclass(frozen=True)
class Result:
    """A file that is known to be there, so that a response can start."""

    jobs: JobService
    job: Job
    name: str
    size: int

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        with self.jobs.open_result(self.job, self.name) as file:
            file.seek(start)
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk


async def find_result(jobs: JobService, job: Job, name: str) -> Result:
    try:
        return Result(jobs, job, name, await to_thread.run_sync(jobs.result_size, job, name))
    except FileNotFoundError:
        detail = f"The files of job {job.id!r} have been deleted, or have expired. Send the model again."
        raise ProblemError(problem("job-not-found", detail, HTTPStatus.NOT_FOUND)) from None


async def result_response(
    jobs: JobService, job: Job, name: str, media_type: str, headers: dict[str, str] | None = None, start: int = 0
) -> StreamingResponse:
    result = await find_result(jobs, job, name)
    headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
    status = HTTPStatus.OK
    if 0 < start < result.size:
        status, headers["Content-Range"] = HTTPStatus.PARTIAL_CONTENT, f"bytes {start}-{result.size - 1}/{result.size}"
    else:
        start = 0
    headers["Content-Length"] = str(result.size - start)
    return StreamingResponse(result.chunks(start), status, headers, media_type)


def resumes_from(headers: Mapping[str, str]) -> int:
    asked = _REST_OF_FILE.fullmatch(headers.get("range", ""))
    # No result has an ETag or a date, so no `If-Range` can match.
    return int(asked[1]) if asked and "if-range" not in headers else 0


def attachment(file_name: str) -> dict[str, str]:
    """The header that names a download. All but letters, digits and `_.-~` is percent-encoded."""
    quoted = quote(file_name, safe="")
    parameter = f'filename="{quoted}"' if quoted == file_name else f"filename*=utf-8''{quoted}"
    return {"Content-Disposition": f"attachment; {parameter}"}
