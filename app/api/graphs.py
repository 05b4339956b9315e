"""Graph JSON in, graph JSON out."""

import json
from collections.abc import Iterator
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from app.api.bundle import file_chunks
from app.api.dependencies import Jobs
from app.api.optimize import JOB_ID_HEADER, wait_for_success
from app.jobs.model import Inputs, Job
from app.jobs.service import JobService
from app.jobs.store import JobFolder
from app.problems import InvalidRequestError
from core.errors import InvalidOptionsError, unknown_name
from core.formats.graph_json.schema import Graph
from core.options import parse_options
from core.report.model import Report

router = APIRouter(prefix="/v1/graphs", tags=["optimize"])

_FIELDS = {"graph": {"$ref": "#/components/schemas/Graph"}, "options": {"$ref": "#/components/schemas/Options"}}
_BODY_SCHEMA = {"type": "object", "required": ["graph"], "properties": _FIELDS, "additionalProperties": False}
# The route reads its own body: the job validates the graph, just as it does an uploaded one.
_OPENAPI = {"requestBody": {"required": True, "content": {"application/json": {"schema": _BODY_SCHEMA}}}}


class GraphResult(BaseModel):
    graph: Graph
    report: Report


@router.post("/optimize", response_model=GraphResult, openapi_extra=_OPENAPI)
async def optimize_graph(request: Request, jobs: Jobs) -> Response:
    """Rewrites and verifies a graph."""
    job = await wait_for_success(jobs, await to_thread.run_sync(_submit, await request.body(), jobs))
    chunks = _result_chunks(job, jobs.store.folder(job.id))
    return StreamingResponse(chunks, media_type="application/json", headers={JOB_ID_HEADER: job.id})


def _submit(body: bytes, jobs: JobService) -> Job:
    try:
        graph, options = _graph_and_options(json.loads(body))
        graph_text = json.dumps(graph, separators=(",", ":"))
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The body is not valid JSON: {error}.") from error
    with jobs.store.new_folder() as folder:
        folder.upload(0).write_text(graph_text, encoding="ascii")
        return jobs.submit(folder, "graph.json", Inputs(model=0), parse_options(options))


def _graph_and_options(given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(given, dict) or not isinstance(given.get("graph"), dict):
        raise InvalidRequestError('The body must be {"graph": {...}, "options": {...}}, where only `graph` is needed.')
    for name in given:
        if name not in _FIELDS:
            raise InvalidRequestError(unknown_name("field", name, _FIELDS))
    options = given.get("options")
    if not isinstance(options, dict | None):
        raise InvalidOptionsError("`options` must be an object.")
    return given["graph"], options or {}


def _result_chunks(job: Job, folder: JobFolder) -> Iterator[bytes]:
    # Spliced as text, so that the user's fields come back exactly as they were written.
    yield b'{"graph": '
    yield from file_chunks(folder.results / job.files[0])
    yield b', "report": '
    yield from file_chunks(folder.report_json)
    yield b"}"
