"""Asking the service, and reading its answers."""

import io
import json
from zipfile import ZipFile

from tests.app.models import MODEL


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
