"""What becomes of the requests that are under way when the server is told to stop."""

import asyncio
import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from types import FrameType

import anyio
from fastapi import Request

from app.jobs.service import JobService
from app.last_resort import set_last_resort
from app.problems import ProblemError, problem

ANSWER_S = 1
"""After the drain: for a request to learn of a job that ended at the last moment."""


class Stopping:
    def __init__(self, jobs: JobService, drain_s: float) -> None:
        self._jobs, self._drain_s = jobs, drain_s
        self.has_begun = asyncio.Event()
        self._deadline = math.inf
        self._scopes: set[anyio.CancelScope] = set()

    def begin(self) -> None:
        if self.has_begun.is_set():
            return
        set_last_resort(self._drain_s)
        self._jobs.drain()
        self.has_begun.set()
        self._deadline = asyncio.get_running_loop().time() + self._drain_s + ANSWER_S
        for scope in self._scopes:
            scope.deadline = self._deadline

    @contextmanager
    def cutting_short(self, remedy: str) -> Iterator[None]:
        """Ends the request with a 503 if the drain is over before the block is."""
        with anyio.CancelScope(deadline=self._deadline) as scope:
            self._scopes.add(scope)
            try:
                yield
            finally:
                self._scopes.discard(scope)
        if scope.cancelled_caught:
            detail = f"The server is shutting down. {remedy}"
            raise ProblemError(problem("shutting-down", detail, HTTPStatus.SERVICE_UNAVAILABLE))


def watch_for_stop(jobs: JobService, drain_s: float) -> Stopping:
    """ASGI announces a shutdown only once every request has ended, so this listens in on the server's signals."""
    stopping, loop = Stopping(jobs, drain_s), asyncio.get_running_loop()

    def announce(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(stopping.begin)
        handler(number, frame)

    # A server in another thread gets no signals. uvicorn puts the first handlers back when it ends.
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(announce, handler))
    return stopping


def stopping_of(request: Request) -> Stopping:
    stopping: Stopping = request.state.stopping
    return stopping
