"""Working through a server."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.cli.task import Result, Task
from app.cli.terminal import ShowProgress
from app.jobs.model import Job
from app.problems import InvalidRequestError, Problem, ProblemError
from core.compilers.listing import CompilerStatus
from core.files import relative_name
from core.report.model import Report

_POLL_S = 0.25
_TIMEOUT = httpx.Timeout(300, connect=10)
# A route that waits for its job is silent until that ends, which the server's own time limit sees to.
_TIMEOUT_OF_UPLOADS = httpx.Timeout(300, connect=10, read=None)
_Answer = TypeVar("_Answer", bound=BaseModel)


def optimize_on_server(server: str, task: Task, out_dir: Path, progress: ShowProgress) -> Result:
    with _connected(server) as client:
        job = Job.model_validate_json(_upload(client, "/v1/jobs", task, progress).content)
        with _deleting(client, job.id):
            return _collect(client, job, out_dir, progress)


def ask_server(server: str, route: str, kind: type[_Answer], task: Task, progress: ShowProgress) -> _Answer:
    """For a route that waits for its job."""
    with _connected(server) as client:
        response = _upload(client, route, task, progress)
        with _deleting(client, response.headers.get("Shapewright-Job-Id", "")):
            return kind.model_validate_json(response.content)


def compilers_on_server(server: str) -> list[CompilerStatus]:
    with _connected(server) as client:
        return TypeAdapter(list[CompilerStatus]).validate_json(client.get("/v1/compilers").content)


@contextmanager
def _deleting(client: httpx.Client, job_id: str) -> Iterator[None]:
    try:
        yield
    finally:
        # Also cancels the job after Ctrl-C. What is already downloaded must not be lost over this.
        with suppress(httpx.HTTPError, ProblemError):
            client.delete(_job_path(job_id))


@contextmanager
def _connected(server: str) -> Iterator[httpx.Client]:
    url = server if "://" in server else f"http://{server}"
    try:
        hooks = {"response": [_raise_problem]}
        with httpx.Client(base_url=url, headers=_authorization(), timeout=_TIMEOUT, event_hooks=hooks) as client:
            # httpx reads no answer until it has sent all, so a wrong key would show only after the upload.
            client.get("/v1/passes")
            yield client
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise InvalidRequestError(f"The server at {server} did not answer as expected: {error}") from error
    except ValidationError as error:
        raise InvalidRequestError(f"{server} is not a Shapewright server, or is one of another version.") from error


def _authorization() -> dict[bytes, bytes]:
    key = os.environ.get("SHAPEWRIGHT_API_KEY", "").strip()
    # httpx's own refusal would quote the key.
    if not key.isprintable():
        raise InvalidRequestError("SHAPEWRIGHT_API_KEY has a line break or another control character in it.")
    return {b"Authorization": f"Bearer {key}".encode()} if key else {}


def _raise_problem(response: httpx.Response) -> None:
    if response.headers.get("content-type") == "application/problem+json":
        raise ProblemError(Problem.model_validate_json(response.read()))
    response.raise_for_status()


def _job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _upload(client: httpx.Client, route: str, task: Task, progress: ShowProgress) -> httpx.Response:
    uploads = [
        ("model", task.model.name, task.model.path),
        *(("files", name, path) for name, path in task.companions.items()),
        *(("samples", path.name, path) for path in task.samples),
    ]
    with ExitStack() as stack:
        request = client.build_request(
            "POST",
            route,
            data={
                "options": task.options.model_dump_json(exclude_defaults=True),
                "output_name": task.output.name if task.output else "",
            },
            files=[(field, (name, stack.enter_context(path.open("rb")))) for field, name, path in uploads],
        )
        assert isinstance(request.stream, httpx.SyncByteStream)
        body = _with_progress(request.stream, int(request.headers["content-length"]), "upload", progress)
        return client.post(request.url, content=body, headers=request.headers, timeout=_TIMEOUT_OF_UPLOADS)


def _collect(client: httpx.Client, job: Job, out_dir: Path, progress: ShowProgress) -> Result:
    path = _job_path(job.id)
    while not job.has_ended:
        progress(job.stage or job.state, job.progress)
        job = Job.model_validate_json(client.get(path, params={"wait": _POLL_S}).content)
    if job.error and job.verdict is None:
        raise ProblemError(job.error)
    report = Report.model_validate_json(client.get(f"{path}/report").content)
    for name in job.files:
        if relative_name(name) != name:
            raise InvalidRequestError(f"The server sent a file called {name!r}, which is outside the output's folder.")
        _download(client, f"{path}/files/{quote(name)}", out_dir / name, progress)
    return Result(report, job.files, job.error.detail if job.error else None)


def _download(client: httpx.Client, url: str, path: Path, progress: ShowProgress) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with client.stream("GET", url) as response, path.open("wb") as file:
        size = int(response.headers.get("content-length", 0))
        file.writelines(_with_progress(response.iter_bytes(), size, "download", progress))


def _with_progress(chunks: Iterable[bytes], size: int, stage: str, progress: ShowProgress) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        done += len(chunk)
        progress(stage, done / max(size, done, 1))
        yield chunk
