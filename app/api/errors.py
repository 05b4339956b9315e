"""Turns every exception into a problem response."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.problems import InvalidRequestError, Problem, ProblemError, problem, problem_from
from core.errors import InputError

_MEDIA_TYPE = "application/problem+json"

# `Problem` is among the published schemas because a `Job` holds one.
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    statuses: {
        "description": description,
        "content": {_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for statuses, description in [("4XX", "The request or the model is at fault."), ("5XX", "The server is at fault.")]
}


def add_error_handlers(app: FastAPI) -> None:
    # Starlette logs what reaches the handler for `Exception`, and only that.
    for kind in (ProblemError, InputError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            kind = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
            detail = f"{request.method} {request.url.path}: {error.detail}. The routes are listed at /docs."
            return _response(problem(kind, detail, error.status_code), error.headers)
        case RequestValidationError():
            faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
            return _response(problem(InvalidRequestError.kind, faults))
        case ClientDisconnect():
            return _response(problem(InvalidRequestError.kind, "The client hung up during the upload."))
    return _response(problem_from(error))


def _response(found: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(found.model_dump_json(exclude_none=True), found.status, headers, _MEDIA_TYPE)
