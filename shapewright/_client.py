"""The HTTP client, for the command line too."""

import json
import os
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from shapewright._errors import Error, error, error_of

Upload = tuple[str, str, Path]
"""A form field, the name that the file is sent under, and the file."""
Progress = Callable[[str, float], None]
_Answer = TypeVar("_Answer")
_POLL_S = 1
_PATIENCE_S = 600
_AWAY = (502, 503, 504)
"""From the server, or from a proxy before it."""
_TIMEOUT = httpx.Timeout(300, connect=10)
# A route that waits for its job is silent until that ends, which the server's own time limit sees to.
_TIMEOUT_OF_UPLOADS = httpx.Timeout(300, connect=10, read=None)


@contextmanager
def connected(server: str, api_key: str | None = None, progress: Progress | None = None) -> Iterator["Client"]:
    url = server if "://" in server else f"http://{server}"
    try:
        hooks = {"response": [_raise_problem]}
        with httpx.Client(base_url=url, headers=_authorization(api_key), timeout=_TIMEOUT, event_hooks=hooks) as http:
            # httpx reads no answer until it has sent all, so a wrong key would show only after the upload.
            http.get("/v1/passes")
            yield Client(http, progress or (lambda stage, fraction: None))
    except (httpx.HTTPError, httpx.InvalidURL) as fault:
        raise error("invalid-request", f"The server at {server} did not answer as expected: {fault}") from fault
    except (ValueError, KeyError, TypeError) as fault:  # Also what pydantic raises.
        raise error(
            "invalid-request", f"{server} is not a Shapewright server, or is one of another version."
        ) from fault


class Client:
    def __init__(self, http: httpx.Client, progress: Progress) -> None:
        self._http, self._progress = http, progress

    def get(self, path: str) -> bytes:
        return self._http.get(path).content

    def result(self, path: str) -> bytes:
        return self._patiently(partial(self.get, path))

    @contextmanager
    def asking(self, action: str, uploads: Sequence[Upload], options: str) -> Iterator[tuple[bytes, str]]:
        """For an action that makes no model: the answer, and the job's path, which is valid inside."""
        if action == "inspect":  # It is quick, and only its own route gives its answer.
            response = self._upload("/v1/inspect", uploads, {"options": options})
            with self._deleting(response.headers["Shapewright-Job-Id"]) as path:
                yield response.content, path
            return
        with self._ended(action, uploads, {"options": options}) as (job, path):
            if job["error"]:
                raise error_of(job["error"])
            yield self.result(f"{path}/{'survey' if action == 'survey' else 'report'}"), path

    @contextmanager
    def optimizing(
        self, uploads: Sequence[Upload], options: str, output_name: str, out_dir: Path
    ) -> Iterator[tuple[Mapping[str, Any], str]]:
        """The ended job, which has a report, and its path. Its `files` are in `out_dir`."""
        with self._ended("optimize", uploads, {"options": options, "output_name": output_name}) as (job, path):
            if job["error"] and job["verdict"] is None:
                raise error_of(job["error"])
            for name in job["files"]:
                self._patiently(partial(self._download, f"{path}/files/{quote(name)}", out_dir / _inside(name)))
            yield job, path

    @contextmanager
    def _ended(
        self, action: str, uploads: Sequence[Upload], fields: Mapping[str, str]
    ) -> Iterator[tuple[Mapping[str, Any], str]]:
        job = self._upload(f"/v1/jobs?action={action}", uploads, fields).json()
        with self._deleting(job["id"]) as path:
            while job["state"] not in ("succeeded", "failed"):
                self._progress(job["stage"] or job["state"], job["progress"])
                job = json.loads(self.result(f"{path}?wait={_POLL_S}"))
            yield job, path

    def _patiently(self, ask: Callable[[], _Answer], absent: type[Exception] = httpx.TransportError) -> _Answer:
        """A job outlasts a restart of its server, and so does the wait for it."""
        give_up_at = None
        while True:
            try:
                return ask()
            except (httpx.HTTPError, Error) as fault:
                give_up_at = give_up_at or time.monotonic() + _PATIENCE_S
                if not (isinstance(fault, absent) or _status_of(fault) in _AWAY) or time.monotonic() > give_up_at:
                    raise
            self._progress("waiting for the server", 0)
            time.sleep(_POLL_S)

    @contextmanager
    def _deleting(self, job_id: str) -> Iterator[str]:
        path = f"/v1/jobs/{quote(job_id, safe='')}"
        try:
            yield path
        finally:
            # Also cancels the job after Ctrl-C. What is already downloaded must not be lost over this.
            with suppress(httpx.HTTPError, Error):
                self._http.delete(path)

    def _upload(self, route: str, uploads: Sequence[Upload], fields: Mapping[str, str]) -> httpx.Response:
        # A connection that breaks later may have delivered the job, or have been closed to refuse it.
        return self._patiently(partial(self._send, route, uploads, fields), httpx.ConnectError)

    def _send(self, route: str, uploads: Sequence[Upload], fields: Mapping[str, str]) -> httpx.Response:
        with ExitStack() as stack:
            files = [(field, (name, stack.enter_context(path.open("rb")))) for field, name, path in uploads]
            request = self._http.build_request("POST", route, data=fields, files=files)
            assert isinstance(request.stream, httpx.SyncByteStream)
            body = self._with_progress(request.stream, int(request.headers["content-length"]), "upload")
            return self._http.post(request.url, content=body, headers=request.headers, timeout=_TIMEOUT_OF_UPLOADS)

    def _download(self, url: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._http.stream("GET", url) as response, path.open("wb") as file:
            size = int(response.headers.get("content-length", 0))
            file.writelines(self._with_progress(response.iter_bytes(), size, "download"))

    def _with_progress(self, chunks: Iterable[bytes], size: int, stage: str) -> Iterator[bytes]:
        done = 0
        for chunk in chunks:
            done += len(chunk)
            self._progress(stage, done / max(size, done, 1))
            yield chunk


def _status_of(fault: Exception) -> int | None:
    if isinstance(fault, httpx.HTTPStatusError):
        return fault.response.status_code
    return fault.status if isinstance(fault, Error) else None


def _inside(name: str) -> PurePosixPath:
    has_controls = "Cc" in map(unicodedata.category, name)
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts or has_controls:
        raise error("invalid-request", f"The server sent a file called {name!r}, which is outside the output's folder.")
    return PurePosixPath(name)


def _authorization(api_key: str | None) -> dict[bytes, bytes]:
    key = (api_key or os.environ.get("SHAPEWRIGHT_API_KEY", "")).strip()
    # httpx's own refusal would quote the key.
    if not key.isprintable():
        source = "`api_key`" if api_key else "SHAPEWRIGHT_API_KEY"
        raise error("invalid-request", f"{source} has a line break or another control character in it.")
    return {b"Authorization": f"Bearer {key}".encode()} if key else {}


def _raise_problem(response: httpx.Response) -> None:
    if response.headers.get("content-type") == "application/problem+json":
        response.read()
        raise error_of(response.json())
    response.raise_for_status()
