"""Asking the service, and reading its answers."""

import io
import json
import socket
from contextlib import contextmanager
from http.client import HTTPResponse
from zipfile import ZipFile

from prometheus_client.parser import text_string_to_metric_families

from tests.app.models import MODEL
from tests.app.server import PATIENCE_S, eventually


def upload(client, route="/v1/optimize", model=MODEL, *, name="model.onnx", parts=(), **fields):
    data = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
    return client.post(route, files=[("model", (name, model)), *parts], data=data)


def submit(client, model=MODEL, **arguments):
    """The new job's URL."""
    response = upload(client, "/v1/jobs", model, **arguments)
    assert response.status_code == 202, response.text
    return response.headers["Location"]


def ended(client, url):
    return client.get(url, params={"wait": 240}).json()


def unzip(response):
    assert response.status_code == 200, response.text
    assert response.headers["Content-Type"] == "application/zip"
    return ZipFile(io.BytesIO(response.content))


def report_in(bundle):
    return json.loads(bundle.read("report.json"))


def detail_of(response, status, kind):
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["type"]) == (status, f"urn:shapewright:problem:{kind}"), problem
    return problem["detail"]


def verifying(client, url, since=None):
    """When the run that is now verifying began, which is not `since`."""

    def start():
        job = client.get(url).json()
        return job["stage"] == "verify" and job["started_at"] != since and job["started_at"]

    return eventually(start)


@contextmanager
def under_way(client, method, url, body_bytes=None, **arguments):
    """Sends a request, or only so much of its body, and hangs up at the end of the block."""
    request = client.build_request(method, url, **arguments)
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((request.url.host, request.url.port), PATIENCE_S) as connection:
        connection.sendall(f"{method} {url} HTTP/1.1\r\n{headers}\r\n".encode() + request.read()[:body_bytes])
        yield connection


def answer_on(connection):
    """The status, and the body as JSON."""
    response = HTTPResponse(connection)
    response.begin()
    with response:
        return response.status, json.load(response)


def events_in(response):
    assert response.headers["Content-Type"].startswith("text/event-stream")
    return (json.loads(line.removeprefix("data:")) for line in response.iter_lines() if line.startswith("data:"))


def metrics_of(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
