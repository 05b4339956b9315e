"""A model is uploaded once, for several jobs."""

from tests.app.answers import ended, upload
from tests.app.models import MODEL, sample, with_external_data
from tests.app.server import eventually


def test_a_kept_model_serves_later_jobs(client):
    model, weights = with_external_data("m.onnx.data")
    files = [("model", ("m.onnx", model)), ("files", ("m.onnx.data", weights))]
    dropped, kept = (
        client.post(f"/v1/inspect?keep={keep}", files=files).headers["Shapewright-Job-Id"] for keep in (0, 1)
    )

    def submit(model_of, action="optimize"):
        return client.post(f"/v1/jobs?action={action}", files={"model_of": (None, model_of)})

    jobs = [submit(kept, action).json()["id"] for action in ("optimize", "check")]
    client.delete(f"/v1/jobs/{kept}")
    rewritten, checked = (client.get(f"/v1/jobs/{job}?wait=120").json() for job in jobs)
    assert (rewritten["files"], rewritten["headline"], rewritten["tone"]) == (
        ["m.onnx", "m.onnx.data"],
        "Results are identical",
        "good",
    )
    assert (checked["action"], "needs a `target`" in checked["error"]["detail"]) == ("check", True)
    assert [submit(job).status_code for job in (dropped, kept, "../x")] == [422, 404, 404]


def test_a_job_keeps_its_model_and_not_its_samples(client, data_dir):
    job = upload(client, "/v1/jobs?keep=true", parts=[("samples", ("a.npz", sample()))]).json()
    assert job["keeps_model"] and ended(client, f"/v1/jobs/{job['id']}")["keeps_model"]
    eventually(lambda: len(list(data_dir.glob(f"jobs/{job['id']}/in/*"))) == 1)
    assert [path.read_bytes() for path in data_dir.glob(f"jobs/{job['id']}/in/*")] == [MODEL]
