"""Turns every exception into a problem response."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.problems import InvalidRequestError, Problem, ProblemError, problem, problem_from
from core.base.errors import InputError

_MEDIA_TYPE = "application/problem+json"
# Only ever seen in the log. The number is nginx's.
_CLIENT_HUNG_UP = 499
_HEADERS_BY_STATUS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "5"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
}

logger = logging.getLogger(__name__)


def _documented(description: str, status: int = 0) -> dict[str, Any]:
    headers = {name: {"required": True, "schema": {"type": "string"}} for name in _HEADERS_BY_STATUS.get(status, {})}
    # `Problem` is among the published schemas because a `Job` holds one.
    content = {_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {"description": description, "content": content} | ({"headers": headers} if headers else {})


Responses = dict[int | str, dict[str, Any]]

PROBLEM_RESPONSES: Responses = {
    "4XX": _documented("The request or the model is at fault."),
    "5XX": _documented("The server is at fault."),
}
KEY_RESPONSES: Responses = {401: _documented("The key is missing or unknown.", 401)}
SUBMISSION_RESPONSES: Responses = {
    "413": _documented("The request or the model is over a limit."),
    "429": _documented("Too many jobs are waiting. Try again after `Retry-After` seconds.", 429),
    "507": _documented("The server's disk is full."),
}


def add_error_handlers(app: FastAPI) -> None:
    # What reaches the handler for `Exception` is raised again: uvicorn logs it and drops the connection. A client that
    # is still uploading would never read of a full disk, so `OSError` has a handler of its own.
    for kind in (ProblemError, InputError, HTTPException, RequestValidationError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _answer)
    app.add_exception_handler(Exception, _answer_and_close)


async def _answer_and_close(_: Request, error: Exception) -> Response:
    return problem_response(problem_from(error), {"Connection": "close"})


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            # Python has renamed 416 between releases.
            kind = HTTPStatus(error.status_code).phrase.lower().removeprefix("requested ").replace(" ", "-")
            detail = f"{request.method} {request.url.path}: {error.detail}. The routes are listed at /docs."
            return problem_response(problem(kind, detail, error.status_code), error.headers)
        case RequestValidationError():
            faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
            return problem_response(problem(InvalidRequestError.kind, faults))
        case ClientDisconnect():
            return problem_response(problem("client-hung-up", "The client hung up before the answer.", _CLIENT_HUNG_UP))
    found, job_id = problem_from(error), getattr(request.state, "job_id", None)
    if found.status == HTTPStatus.SERVICE_UNAVAILABLE:
        # The job goes on, and a waiting client has not been told its id.
        found = found.model_copy(update={"job_id": job_id})
    elif isinstance(error, OSError):
        logger.error("A file could not be read or written.", exc_info=error, extra={"job_id": job_id})
    return problem_response(found)


def problem_response(found: Problem, headers: Mapping[str, str] | None = None) -> Response:
    headers = headers or _HEADERS_BY_STATUS.get(found.status)
    return Response(found.model_dump_json(exclude_none=True), found.status, headers, _MEDIA_TYPE)
