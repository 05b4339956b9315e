"""Stands before the S3 server, to count its requests and to spoil some."""

from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

REFUSE, LOSE_THE_REPLY = "refuse", "lose the reply"


@dataclass
class Proxy:
    url: str = ""
    requests: list[str] = field(default_factory=list)
    """Each as `METHOD PATH`."""
    fault: Callable[[str], str | None] = lambda request: None


@contextmanager
def proxy_before(s3):
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            proxy.requests.append(request := f"{self.command} {self.path}")
            if (fault := proxy.fault(request)) == REFUSE:
                self.answer(503, [("Content-Length", "0")], b"")
                return
            with closing(HTTPConnection("127.0.0.1", s3.port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                data = reply.read()
            if fault == LOSE_THE_REPLY:
                self.close_connection = True
            elif reply.chunked:
                self.answer(reply.status, [("Content-Length", str(len(data)))], data)
            else:
                self.answer(reply.status, reply.getheaders(), data)

        def answer(self, status, headers, data):
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

    for method in ("GET", "HEAD", "PUT", "POST", "DELETE"):
        setattr(Handler, f"do_{method}", Handler.forward)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
