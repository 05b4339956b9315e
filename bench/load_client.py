"""A client of `bench.load`. It notes each reply, and tries again where a careful client would."""

import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import httpx

from bench.load_troubles import Span

_RETRY_AFTER_S = 1
_UNREAD_WITHIN_S = 2
"""A server that stops closes the connections that it has not read from yet. A later break drops a request."""


@dataclass(frozen=True)
class Reply:
    span: Span
    status: int | None
    """None if the connection was refused or closed."""


class PatientClient:
    def __init__(self, http: httpx.Client, deadline: float) -> None:
        self._http, self._deadline = http, deadline
        self.replies: list[Reply] = []

    def ask(self, method: str, url: str, **content: Any) -> httpx.Response:
        while (start := time.time()) < self._deadline:
            try:
                response = self._http.request(method, url, **content)
            except httpx.TransportError:
                self.replies.append(Reply(Span(start, time.time()), None))
                if time.time() - start > _UNREAD_WITHIN_S:
                    raise
            else:
                self.replies.append(Reply(Span(start, time.time()), response.status_code))
                if response.status_code != HTTPStatus.SERVICE_UNAVAILABLE:
                    return response
            time.sleep(_RETRY_AFTER_S)
        raise httpx.TimeoutException("the time was up")
