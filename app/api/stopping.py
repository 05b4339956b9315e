"""Tells long polls and event streams that the server is stopping. It would otherwise wait for them."""

import asyncio
import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType

from fastapi import Request


def watch_for_stop() -> asyncio.Event:
    """ASGI announces a shutdown only once every request has ended, so this listens in on the server's signals."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def announce(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(stopping.set)
        handler(number, frame)

    # A server in another thread gets no signals. uvicorn puts the first handlers back when it ends.
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(announce, handler))
    return stopping


def stopping_of(request: Request) -> asyncio.Event:
    stopping: asyncio.Event = request.state.stopping
    return stopping
