"""POST /v1/optimize."""

import json
import stat
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

from tests.app.answers import detail_of, report_in, unzip, upload
from tests.app.models import MODEL, graph, op_types, sample, stored_weights, with_external_data
from tests.support.public_models import from_the_hub


def test_returns_the_rewritten_model_and_its_reports(client):
    bundle = unzip(upload(client))

    assert bundle.namelist() == ["model.onnx", "report.json", "report.html"]
    assert "Sub" not in op_types(bundle.read("model.onnx"))
    assert stat.filemode(bundle.getinfo("model.onnx").external_attr >> 16) == "-rw-r--r--"
    report = report_in(bundle)
    assert report["verification"]["verdict"] == "identical"
    assert report["summary"]["ops"]["Sub"] == {"before": 1, "after": 0}
    assert {change["node"] for change in report["changes"]} == {"center", "scale"}
    assert b"center" in bundle.read("report.html")

    feed = {"image": np.random.default_rng(0).standard_normal((2, 4, 4, 3), dtype=np.float32)}
    before, after = (onnxruntime.InferenceSession(m).run(None, feed) for m in (MODEL, bundle.read("model.onnx")))
    np.testing.assert_array_equal(before, after)


def test_is_a_job_too(client):
    job_id = upload(client).headers["Shapewright-Job-Id"]
    assert client.get(f"/v1/jobs/{job_id}").json()["state"] == "succeeded"


def test_download_can_be_resumed(client):
    url = f"/v1/jobs/{upload(client).headers['Shapewright-Job-Id']}/model"
    whole = client.get(url).content
    rest = client.get(url, headers={"Range": "bytes=100-"})

    assert (rest.status_code, rest.content) == (206, whole[100:])
    assert rest.headers["Content-Range"] == f"bytes 100-{len(whole) - 1}/{len(whole)}"
    for other in ({"Range": "bytes=0-1,5-6"}, {"Range": "bytes=9-3"}, {"Range": "bytes=9-", "If-Range": '"old"'}):
        assert client.get(url, headers=other).content == whole


def test_format_is_told_by_content(client):
    bundle = unzip(upload(client, model=json.dumps(graph()).encode(), name="misnamed.onnx"))
    assert report_in(bundle)["format"] == "graph-json"


def test_options_choose_the_passes(client):
    bundle = unzip(upload(client, options={"passes": ["align-ranks"], "verify": {"enabled": False}}))
    assert "Sub" in op_types(bundle.read("model.onnx"))
    assert report_in(bundle)["verification"]["verdict"] == "skipped"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_options_may_be_a_file(client, encoding):
    options = ("options", ("options.json", '{"skip": ["decompose-sub"]}'.encode(encoding)))
    assert "Sub" in op_types(unzip(upload(client, parts=[options])).read("model.onnx"))


def test_blank_fields_of_a_browser_form_are_ignored(client):
    bundle = unzip(upload(client, options="", output_name="", files="", samples=""))
    assert bundle.namelist()[0] == "model.onnx"


def test_each_sample_is_one_run_even_under_one_name(client):
    samples = [("samples", ("input.npz", sample(seed))) for seed in range(4)]
    assert report_in(unzip(upload(client, parts=samples)))["verification"]["runs"] == 4


@pytest.mark.parametrize(
    ("location", "sent_as"), [("w.bin", "w.bin"), ("data/w.bin", "data/w.bin"), ("data/w.bin", "w.bin")]
)
def test_external_data_goes_out_as_it_came_in(client, tmp_path, location, sent_as):
    model, weights = with_external_data(location)
    bundle = unzip(upload(client, model=model, parts=[("files", (sent_as, weights))]))

    assert bundle.namelist() == ["model.onnx", location, "report.json", "report.html"]
    bundle.extractall(tmp_path)
    assert stored_weights(tmp_path / "model.onnx") == weights


def test_output_name_renames_the_model_and_its_companions(client, tmp_path):
    model, weights = with_external_data()
    bundle = unzip(upload(client, model=model, parts=[("files", ("weights.bin", weights))], output_name="small.onnx"))

    renamed, companion, *_ = bundle.namelist()
    assert renamed == "small.onnx"
    assert companion.startswith("small")
    bundle.extractall(tmp_path)
    assert stored_weights(tmp_path / renamed) == weights


def test_model_called_like_a_report_moves_into_a_folder(client):
    bundle = unzip(upload(client, model=json.dumps(graph()).encode(), name="report.json"))
    assert "layers" in json.loads(bundle.read("model/report.json"))
    assert "verification" in report_in(bundle)


@pytest.mark.parametrize(
    ("sent", "kept", "disposition"),
    [
        ("../../up.onnx", "up.onnx", 'filename="up.zip"'),
        ("models\\win.onnx", "win.onnx", 'filename="win.zip"'),
        ("..", "model", 'filename="model.zip"'),
        ("模型; 1.onnx", "模型; 1.onnx", "filename*=utf-8''%E6%A8%A1%E5%9E%8B%3B%201.zip"),
    ],
)
def test_model_name_is_never_a_path_or_raw_header_text(client, sent, kept, disposition):
    response = upload(client, name=sent)
    assert unzip(response).namelist()[0] == kept
    assert response.headers["Content-Disposition"] == f"attachment; {disposition}"


def test_failed_verification_serves_the_report_and_no_model(client):
    response = upload(client, options={"strict": True, "verify": {"enabled": False}})

    detail_of(response, 422, "strict-not-met")
    problem = response.json()
    assert client.get(problem["report_url"]).json()["verification"]["verdict"] == "skipped"
    detail_of(client.get(f"/v1/jobs/{problem['job_id']}/model"), 409, "job-failed")


def test_more_callers_than_workers_each_get_their_own_result(client):
    names = [f"model-{number}.onnx" for number in range(8)]
    with ThreadPoolExecutor(len(names)) as callers:
        bundles = list(callers.map(lambda name: unzip(upload(client, name=name)), names))
    assert [bundle.namelist()[0] for bundle in bundles] == names
    assert len({bundle.read(name) for bundle, name in zip(bundles, names, strict=True)}) == 1


def test_minilm(client):
    report = report_in(unzip(upload(client, model=from_the_hub("minilm").read_bytes())))

    changes = Counter(change["pass"] for change in report["changes"])
    assert (changes["apply-new-shapes"], changes["decompose-sub"], report["skipped"]) == (114, 14, [])
    assert report["verification"]["verdict"] == "identical"
