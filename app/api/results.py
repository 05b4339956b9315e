"""A job's files, streamed from the store."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote

from anyio import to_thread
from fastapi import HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from app.api.ranges import asked_span, is_held_already
from app.jobs.model import Job
from app.jobs.service import JobService


@dataclass(frozen=True)
class Result:
    """A file that is known to be there, so that a response can start."""

    size: int
    read: Callable[[range], Iterator[bytes]]

    def chunks(self) -> Iterator[bytes]:
        return self.read(range(self.size))


async def find_result(jobs: JobService, job: Job, name: str) -> Result:
    return Result(*await to_thread.run_sync(jobs.find_result, job, name))


async def result_response(
    request: Request, jobs: JobService, job: Job, name: str, media_type: str, headers: dict[str, str] | None = None
) -> Response:
    result = await find_result(jobs, job, name)
    headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
    status, span = HTTPStatus.OK, range(result.size)
    if request.method == "GET":
        # A job's results never change.
        etag = f'"{job.id}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"'
        headers |= {"ETag": etag, "Accept-Ranges": "bytes"}
        if is_held_already(request.headers, etag):
            return Response(status_code=HTTPStatus.NOT_MODIFIED, headers=headers)
        if (asked := asked_span(request.headers, result.size, etag)) is not None:
            if not asked:
                whole = {"Content-Range": f"bytes */{result.size}"}
                raise HTTPException(
                    HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, f"the file has {result.size} bytes", whole
                )
            status, span = HTTPStatus.PARTIAL_CONTENT, asked
            headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{result.size}"
    return StreamingResponse(result.read(span), status, headers | {"Content-Length": str(len(span))}, media_type)


def attachment(file_name: str) -> dict[str, str]:
    """The header that names a download. All but letters, digits and `_.-~` is percent-encoded."""
    quoted = quote(file_name, safe="")
    parameter = f'filename="{quoted}"' if quoted == file_name else f"filename*=utf-8''{quoted}"
    return {"Content-Disposition": f"attachment; {parameter}"}
