"""One successful call of each route that the service publishes."""

from app.api.waiting import JOB_ID_HEADER
from tests.app.answers import ended, upload
from tests.app.models import MODEL, graph


def test_every_route_answers(pool_server):
    client = pool_server.client
    submitted, surveyed = upload(client, "/v1/jobs"), upload(client, "/v1/survey", options={"compiler": "off"})
    job = submitted.headers["Location"]
    ended(client, job)
    both = [("model", ("a.onnx", MODEL)), ("other", ("b.onnx", MODEL))]
    replies = {
        "post /v1/jobs": submitted,
        "post /v1/survey": surveyed,
        "post /v1/optimize": upload(client, "/v1/optimize"),
        "post /v1/inspect": upload(client, "/v1/inspect"),
        "post /v1/check": upload(client, "/v1/check", options={"target": "no-broadcast"}),
        "post /v1/compare": client.post("/v1/compare", files=both),
        "post /v1/graphs/optimize": client.post("/v1/graphs/optimize", json={"graph": graph()}),
        "get /v1/jobs/{job_id}/files/{name}": client.get(f"{job}/files/model.onnx"),
        "get /v1/jobs/{job_id}/survey": client.get(f"/v1/jobs/{surveyed.headers[JOB_ID_HEADER]}/survey"),
    }
    paths = client.get("/openapi.json").json()["paths"]
    published = {f"{method} {path}" for path, methods in paths.items() for method in methods}
    for route in sorted(published - replies.keys(), reverse=True):  # So that the job is deleted last.
        method, path = route.split()
        replies[route] = client.request(method, path.replace("/v1/jobs/{job_id}", job))
    assert {route: reply.text for route, reply in replies.items() if not reply.is_success} == {}
