"""A count and a line of log for each request. They hold no text of the caller's choosing, and so never a key."""

import logging
import time
from http import HTTPMethod, HTTPStatus

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.jobs.model import Job

_POLLED_ROUTES = {"health", "readiness", "metrics"}

logger = logging.getLogger(__name__)


def note_job(request: Request, job: Job) -> None:
    request.state.job_id = job.id


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.monotonic()
        status: int = HTTPStatus.INTERNAL_SERVER_ERROR

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            _log(scope, status, time.monotonic() - started)


def _log(scope: Scope, status: int, seconds: float) -> None:
    route = getattr(scope.get("route"), "name", None)
    scope["state"]["answers"][route or "", int(status)] += 1
    if route in _POLLED_ROUTES and status == HTTPStatus.OK:
        return
    fields = {
        "method": scope["method"] if scope["method"] in HTTPMethod.__members__ else None,
        "route": route,
        "status": int(status),
        "seconds": round(seconds, 3),
        "job_id": scope["state"].get("job_id"),
    }
    logger.log(logging.ERROR if status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.INFO, "Request", extra=fields)
