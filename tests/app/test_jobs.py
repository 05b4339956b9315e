"""The routes under /v1/jobs."""

import pytest

from tests.app.answers import detail_of, ended, report_in, submit, unzip
from tests.app.models import ENDLESS, op_types, with_external_data

RESULT_ROUTES = ["model", "bundle", "report", "report.html", "files/model.onnx"]


def test_submit_wait_and_fetch(client):
    url = submit(client, name="modèle.onnx")

    job = ended(client, url)
    assert (job["state"], job["progress"], job["verdict"], job["error"]) == ("succeeded", 1, "identical", None)
    assert job["files"] == ["modèle.onnx"]
    model = client.get(f"{url}/model")
    assert "Sub" not in op_types(model.content)
    assert model.headers["Content-Disposition"] == "attachment; filename*=utf-8''mod%C3%A8le.onnx"
    bundle = unzip(client.get(f"{url}/bundle"))
    assert bundle.read("modèle.onnx") == model.content
    assert client.get(f"{url}/report").json() == report_in(bundle)
    assert client.get(f"{url}/report.html").headers["Content-Type"] == "text/html; charset=utf-8"


def test_model_is_never_served_as_a_page(client):
    url = submit(client, name="page.html")
    ended(client, url)
    assert client.get(f"{url}/model").headers["Content-Type"] == "application/octet-stream"


def test_model_with_companions_points_to_the_bundle(client):
    model, weights = with_external_data("data/w.bin")
    url = submit(client, model, parts=[("files", ("w.bin", weights))])

    assert ended(client, url)["files"] == ["model.onnx", "data/w.bin"]
    assert f"{url}/bundle" in detail_of(client.get(f"{url}/model"), 409, "model-has-companions")
    assert weights in client.get(f"{url}/files/data/w.bin").content
    detail_of(client.get(f"{url}/files/..%2Fjob.json"), 404, "not-found")


def test_failed_job_carries_its_problem(client):
    url = submit(client, b"")

    job = ended(client, url)
    assert (job["state"], job["error"]["status"], job["error"]["job_id"]) == ("failed", 422, job["id"])
    for route in RESULT_ROUTES:
        assert job["error"]["detail"] in detail_of(client.get(f"{url}/{route}"), 409, "job-failed")


def test_unfinished_job_has_no_results(client):
    url = submit(client, ENDLESS)
    try:
        assert client.get(url, params={"wait": 0.2}).json()["state"] in ("queued", "running")
        for route in RESULT_ROUTES:
            detail_of(client.get(f"{url}/{route}"), 409, "job-not-finished")
    finally:
        client.delete(url)


def test_delete_removes_the_files(client, data_dir):
    url = submit(client)
    folder = data_dir / "jobs" / ended(client, url)["id"]
    assert folder.is_dir()

    assert client.delete(url).status_code == 204
    assert not folder.exists()
    detail_of(client.get(url), 404, "job-not-found")


@pytest.mark.parametrize("job_id", ["0" * 36, "nonsense", "%2E%2E", "%00"])
@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_unknown_job(client, method, job_id):
    detail_of(client.request(method, f"/v1/jobs/{job_id}"), 404, "job-not-found")


def test_list_is_paged_newest_first(client):
    ids = [ended(client, submit(client))["id"] for _ in range(3)]

    pages = [client.get("/v1/jobs", params={"limit": 2}).json()]
    while pages[-1]["next"]:
        pages.append(client.get("/v1/jobs", params={"limit": 2, "after": pages[-1]["next"]}).json())

    listed = [job["id"] for page in pages for job in page["jobs"]]
    assert len(pages[0]["jobs"]) == 2
    assert listed[:3] == ids[::-1]
    assert listed == [job["id"] for job in client.get("/v1/jobs", params={"limit": 1000}).json()["jobs"]]
