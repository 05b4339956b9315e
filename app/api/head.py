"""Answers HEAD with what GET would say, up to its headers."""

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class HeadAsGet:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "HEAD":
            await self._app(scope, receive, send)
            return
        as_get = {**scope, "method": "GET"}

        async def send_headers_and_stop(message: Message) -> None:
            await send(message)
            await send({"type": "http.response.body"})
            answering.cancel()  # Before a large file is read, or an event stream waited for.
            await anyio.sleep_forever()

        with anyio.CancelScope() as answering:
            await self._app(as_get, receive, send_headers_and_stop)
        scope["route"] = as_get.get("route")
