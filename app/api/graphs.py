"""Graph JSON in, graph JSON out."""

from itertools import chain

from anyio import open_file, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from app.api.access import Owner
from app.api.body import check_declared_size, limited_chunks
from app.api.dependencies import Jobs, settings_of
from app.api.errors import SUBMISSION_RESPONSES
from app.api.graph_request import FIELDS, split_graph_request
from app.api.request_log import note_job
from app.api.results import find_result
from app.api.waiting import JOB_ID_HEADER, wait_for_success
from app.jobs.model import Inputs, Job
from app.jobs.service import JobService
from core.formats.graph_json.schema import Graph
from core.report.model import Report

router = APIRouter(prefix="/v1/graphs", tags=["optimize"])

_BODY_SCHEMA = {"type": "object", "required": ["graph"], "properties": FIELDS, "additionalProperties": False}
_EXAMPLE = {
    "graph": {
        "layers": [
            {"name": "x", "type": "Input", "shape": [2, 3]},
            {"name": "mean", "type": "Const", "shape": [3], "data": [1, 2, 3]},
            {"name": "centered", "type": "Eltwise", "params": {"operation": "sub"}},
        ],
        "edges": [
            {"from_layer": "x", "to_layer": "centered", "to_port": 0},
            {"from_layer": "mean", "to_layer": "centered", "to_port": 1},
        ],
    },
    "options": {"passes": ["normalize"]},
}
# The route reads its own body: the job validates the graph, just as it does an uploaded one.
_OPENAPI = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": _BODY_SCHEMA, "example": _EXAMPLE}}}
}


class GraphResult(BaseModel):
    graph: Graph
    report: Report


@router.post("/optimize", response_model=GraphResult, responses=SUBMISSION_RESPONSES, openapi_extra=_OPENAPI)
async def optimize_graph(request: Request, jobs: Jobs, owner: Owner) -> Response:
    """Rewrites and verifies a graph."""
    job = await wait_for_success(request, jobs, await _submit_graph(request, jobs, owner), owner)
    graph, report = [await find_result(jobs, job, name) for name in (f"out/{job.files[0]}", "report.json")]
    # Spliced as text, so that the user's fields come back exactly as they were written.
    chunks = chain([b'{"graph": '], graph.chunks(), [b', "report": '], report.chunks(), [b"}"])
    return StreamingResponse(chunks, media_type="application/json", headers={JOB_ID_HEADER: job.id})


async def _submit_graph(request: Request, jobs: JobService, owner: str | None) -> Job:
    settings = settings_of(request)
    limit = min((settings.max_json_bytes, "MAX_JSON_BYTES"), (settings.max_upload_bytes, "MAX_UPLOAD_BYTES"))
    check_declared_size(request, *limit)
    await to_thread.run_sync(jobs.check_room, owner)
    async with contextmanager_in_threadpool(jobs.receiving()) as folder:
        graph, body = folder.upload(0), folder.upload(1)
        async with await open_file(body, "wb") as file:
            async for chunk in limited_chunks(request, *limit):
                await file.write(chunk)
        options = await to_thread.run_sync(split_graph_request, body, graph, settings.max_json_depth)
        await to_thread.run_sync(body.unlink)
        job = await to_thread.run_sync(jobs.submit, folder, "graph.json", Inputs(model=0), options, "optimize", owner)
    note_job(request, job)
    return job
