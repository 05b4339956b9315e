"""A reverse proxy that puts the service under a path, as operators do."""

import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx

PREFIX = "/tools/shapewright"
_OWN_HEADERS = ("connection", "date", "host", "server", "transfer-encoding")


class _Handler(BaseHTTPRequestHandler):
    def _forward(self):
        proxy, length = self.server, int(self.headers.get("content-length", 0))
        proxy.received += length
        if not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(404)
        if proxy.slow and proxy.slow in self.path:
            time.sleep(2)
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _OWN_HEADERS}
        url = proxy.upstream + self.path.removeprefix(PREFIX)
        try:
            answer = proxy.client.request(self.command, url, headers=headers, content=self.rfile.read(length))
        except httpx.TransportError:
            return self.send_error(502)
        with suppress(ConnectionError):
            self.send_response(answer.status_code)
            for name, value in answer.headers.items():
                if name not in _OWN_HEADERS:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)
        return None

    do_GET = do_POST = do_DELETE = _forward  # noqa: N815

    def log_message(self, *ignored):
        pass


@contextmanager
def proxying(upstream):
    """Set `slow` to a part of the addresses that are to take two seconds. `received` counts the bodies' bytes."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as proxy, httpx.Client(timeout=120, trust_env=False) as client:
        proxy.upstream, proxy.client, proxy.slow, proxy.received = upstream, client, None, 0
        proxy.url = f"http://127.0.0.1:{proxy.server_port}{PREFIX}/"
        Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
