"""Bad input gets a 4xx that names the cause, and the service carries on."""

import socket

import pytest

from tests.app.answers import detail_of, submit, unzip, upload
from tests.app.bad_inputs import each_bad_model
from tests.app.models import MODEL
from tests.app.server import eventually

A_MODEL = ("model", ("model.onnx", MODEL))
MULTIPART = "multipart/form-data; boundary=cut"
UNFINISHED_BODY = b'--cut\r\nContent-Disposition: form-data; name="model"; filename="m.onnx"\r\n\r\n' + MODEL


@each_bad_model
def test_bad_model(client, content, words):
    response = upload(client, model=content)

    assert response.status_code == 422, response.text
    assert [word for word in words if word not in response.json()["detail"]] == [], response.text
    assert "report_url" not in response.json()
    assert unzip(upload(client)).testzip() is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ('{"pases": []}', "Did you mean 'passes'"),
        ('{"passes": ["decompose_sub"]}', "Did you mean 'decompose-sub'?"),
        ('{"verify": {"runs": 0}}', "verify.runs"),
        ('{"keep": ["\\ud800"]}', "not valid Unicode"),
        ("{strict: true}", "not valid JSON"),
    ],
)
def test_bad_options(client, options, words):
    assert words in detail_of(upload(client, "/v1/jobs", options=options), 422, "invalid-options")


def test_bad_samples(client):
    response = upload(client, parts=[("samples", ("notes.npz", b"not an archive"))])
    assert "notes.npz" in detail_of(response, 422, "invalid-samples")


BAD_FORMS = {
    "no-model": ([("options", (None, "{}"))], "one file as `model`"),
    "two-models": ([A_MODEL, A_MODEL], "Its companions go in `files`"),
    "model-as-text": ([("model", (None, "model.onnx"))], "-F model=@FILE"),
    "misspelt-field": ([A_MODEL, ("file", ("w.bin", b"1"))], "Did you mean 'files'?"),
    "same-companion-twice": ([A_MODEL, ("files", ("w.bin", b"1")), ("files", ("./w.bin", b"2"))], "'w.bin'"),
    "companion-outside": ([A_MODEL, ("files", ("../w.bin", b"1"))], "'../w.bin'"),
    "output-name-with-folder": ([A_MODEL, ("output_name", (None, "a/b.onnx"))], "no folder"),
    "options-twice": ([A_MODEL, ("options", (None, "{}")), ("options", (None, "{}"))], "Send it once"),
}


@pytest.mark.parametrize(("parts", "words"), BAD_FORMS.values(), ids=BAD_FORMS)
def test_bad_form_leaves_nothing_behind(client, data_dir, parts, words):
    before = set(data_dir.glob("jobs/*"))
    assert words in detail_of(client.post("/v1/optimize", files=parts), 422, "invalid-request")
    assert set(data_dir.glob("jobs/*")) == before


def test_body_that_is_not_multipart(client):
    assert "curl -F" in detail_of(client.post("/v1/optimize", content=MODEL), 415, "unsupported-media-type")


@pytest.mark.parametrize(
    ("body", "words"),
    [(UNFINISHED_BODY, "closing boundary"), (b"--cut\r\nno header\r\n\r\n", "not valid multipart")],
    ids=["unfinished", "garbled"],
)
def test_broken_multipart(client, body, words):
    response = client.post("/v1/optimize", content=body, headers={"Content-Type": MULTIPART})
    assert words in detail_of(response, 422, "invalid-request")


def test_abandoned_upload_is_removed(client, data_dir):
    before = set(data_dir.glob("jobs/*"))
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: [::1]\r\nContent-Type: {MULTIPART}\r\nContent-Length: 1000000\r\n\r\n"
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(head.encode() + UNFINISHED_BODY)
        [folder] = eventually(lambda: set(data_dir.glob("jobs/*")) - before)
    assert eventually(lambda: not folder.exists())


def test_wrong_route_method_and_query(client):
    assert "/docs" in detail_of(client.get("/v1/optimise"), 404, "not-found")
    wrong_method = client.get("/v1/optimize")
    detail_of(wrong_method, 405, "method-not-allowed")
    assert wrong_method.headers["Allow"] == "POST"
    assert "limit" in detail_of(client.get("/v1/jobs?limit=0"), 422, "invalid-request")
    assert "wait" in detail_of(client.get(f"{submit(client)}?wait=nan"), 422, "invalid-request")
