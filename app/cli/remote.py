"""Working through a server."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel

from app.cli.task import Result, Task
from app.cli.terminal import ShowProgress
from app.problems import Problem, ProblemError
from core.report.model import Report
from shapewright._errors import Error

if TYPE_CHECKING:
    from shapewright._client import Client

_Answer = TypeVar("_Answer", bound=BaseModel)


def optimize_on_server(server: str, task: Task, out_dir: Path, progress: ShowProgress) -> Result:
    uploads, name = task.uploads, task.output.name if task.output else ""
    with (
        _connected(server, progress) as client,
        client.optimizing(uploads, task.options_text, name, out_dir) as (job, path),
    ):
        report = Report.model_validate_json(client.result(f"{path}/report"))
        return Result(report, job["files"], job["error"] and job["error"]["detail"])


def ask_server(server: str, action: str, kind: type[_Answer], task: Task, progress: ShowProgress) -> _Answer:
    uploads = task.uploads
    with _connected(server, progress) as client, client.asking(action, uploads, task.options_text) as (answer, _):
        return kind.model_validate_json(answer)


def list_on_server(server: str, path: str, kind: type[_Answer]) -> list[_Answer]:
    with _connected(server) as client:
        return [kind.model_validate(entry) for entry in json.loads(client.get(path))]


@contextmanager
def _connected(server: str, progress: ShowProgress | None = None) -> Iterator["Client"]:
    from shapewright._client import connected  # Late, since httpx takes a while to load.

    try:
        with connected(server, progress=progress) as client:
            yield client
    except Error as error:
        raise ProblemError(Problem(type=error.type, title="", status=error.status, detail=error.detail)) from error
