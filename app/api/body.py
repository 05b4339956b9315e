"""Reading a request's body, up to a limit.

Starlette's own limit is fixed before the settings are read, and answers in plain text.
"""

import json
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

import anyio
from fastapi import Request

from app.api.dependencies import settings_of
from app.api.stopping import stopping_of
from app.problems import ProblemError, problem
from core.base.errors import InvalidOptionsError, TooLargeError
from core.base.limits import check_limit
from core.options import Options, parse_options

# Such text is parsed in the API's process, and stored in the job's record.
_LONGEST_TEXT_BYTES = 1 << 20


def check_declared_size(request: Request, limit: int, setting: str) -> None:
    """Before the first read, so that a client that sent `Expect: 100-continue` uploads nothing."""
    _check_size(int(request.headers.get("content-length", 0)), limit, setting)


async def limited_chunks(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    received, stream = 0, request.stream()
    while (chunk := await _next_chunk(request, stream)) is not None:
        received += len(chunk)
        _check_size(received, limit, setting)
        yield chunk


async def _next_chunk(request: Request, stream: AsyncIterator[bytes]) -> bytes | None:
    seconds = settings_of(request).body_timeout_s
    try:
        with stopping_of(request).cutting_short("Send the request again."), anyio.fail_after(seconds):
            return await anext(stream, None)
    except TimeoutError:
        detail = f"Nothing of the body came for {seconds:g} seconds (SHAPEWRIGHT_BODY_TIMEOUT_S). Send it again."
        raise ProblemError(problem("request-timeout", detail, HTTPStatus.REQUEST_TIMEOUT)) from None


def _check_size(size: int, limit: int, setting: str) -> None:
    check_limit("The request's size in bytes", size, limit, setting)


def check_text_size(what: str, size: int) -> None:
    if size > _LONGEST_TEXT_BYTES:
        raise TooLargeError(f"{what} is longer than {_LONGEST_TEXT_BYTES:,} bytes.")


def storable_options(given: str | dict[str, Any]) -> Options:
    options = parse_options(given)
    try:
        options.model_dump_json()
    except ValueError as error:
        # JSON can spell half of a surrogate pair, which the job's record, in UTF-8, cannot hold.
        raise InvalidOptionsError("The options hold text that is not valid Unicode.") from error
    return options


def json_text(data: bytes | bytearray) -> str:
    """In any of the encodings that `json.loads` takes."""
    return data.decode(json.detect_encoding(data))
