"""Every case, and every shared model that is there, through the HTTP API."""

import json

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.app.answers import detail_of, report_in, unzip, upload
from tests.app.models import MODEL
from tests.support.harness import CASES
from tests.support.public_models import cannot_run, shared_model, shared_models

CASE_NAMES = sorted(path.name for path in CASES.iterdir() if path.suffix != ".bin")
SHARED_NAMES = [name for folder in ("onnx", "tflite", "openvino") for name in shared_models(folder)]
SUBTRACTIONS = {"sub", "subtract", "eltwise(sub)"}
CASES_THAT_PROVE_NOTHING = {"custom_op.onnxtxt", "legacy_eltwise_sub.xml"}


def send(client, route, name, files):
    parts = [("files", (other, data)) for other, data in files.items() if other != name]
    return upload(client, route, files[name], name=name, parts=parts)


def assert_normalized(client, path, runs):
    files = {file.name: file.read_bytes() for file in (path, path.with_suffix(".bin")) if file.exists()}
    bundle = unzip(send(client, "/v1/optimize", path.name, files))
    report = report_in(bundle)
    rewritten = {name: bundle.read(name) for name in bundle.namelist() if not name.startswith("report.")}
    after = send(client, "/v1/inspect", path.name, rewritten).json()

    skipped = [skip["pass"] for skip in report["skipped"]]
    assert sum(count for op, count in after["ops"].items() if op.lower() in SUBTRACTIONS) == skipped.count(
        "decompose-sub"
    )
    unaligned = after["broadcasts"]["rank_mismatches"] + after["broadcasts"]["undecided"]
    assert unaligned == skipped.count("mark-new-shapes") + skipped.count("apply-new-shapes")
    same = ("identical", "close") if report["format"] == "openvino" else ("identical",)
    assert report["verification"]["verdict"] in (same if runs else ("inconclusive",)), report["verification"]


@pytest.mark.parametrize("name", CASE_NAMES)
def test_case(client, rewrite, name):
    assert_normalized(client, rewrite.save(CASES / name), name not in CASES_THAT_PROVE_NOTHING)


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_shared_model(client, name):
    assert_normalized(client, shared_model(name), not cannot_run(name))


@pytest.mark.parametrize(
    ("name", "format_name", "ops"),
    [
        ("sub_small_first.onnxtxt", "onnx", {"Sub": 1}),
        ("sub_small_first_relu.tflite", "tflite", {"SUB": 1}),
        ("subtract_small_first.xml", "openvino", {"Subtract": 1}),
    ],
)
def test_inspect_command(rewrite, name, format_name, ops):
    path = str(rewrite.save(CASES / name))
    described = json.loads(CliRunner().invoke(cli, ["inspect", path, "--json"]).stdout)

    assert (described["format"], described["ops"]) == (format_name, ops)
    assert described["broadcasts"] == {"elementwise": 1, "implicit": 1, "rank_mismatches": 1, "undecided": 0}
    assert (described["outputs"][0]["dtype"], len(described["outputs"][0]["shape"])) == ("float32", 4)
    assert "1  broadcast implicitly" in CliRunner().invoke(cli, ["inspect", path]).stdout


def test_inspect_route(client):
    response = upload(client, "/v1/inspect", MODEL)
    assert [(found["name"], found["shape"][1:]) for found in response.json()["inputs"]] == [("image", [4, 4, 3])]
    job = f"/v1/jobs/{response.headers['Shapewright-Job-Id']}"
    assert "makes no model" in detail_of(client.get(f"{job}/model"), 409, "no-such-result")


def test_an_xml_without_its_bin(client):
    response = upload(client, model=(CASES / "subtract_small_first.xml").read_bytes(), name="net.xml")
    assert "net.bin" in detail_of(response, 422, "missing-file")


def test_a_truncated_flatbuffer(client):
    response = upload(client, model=(CASES / "sub_int8.tflite").read_bytes()[:200], name="net.tflite")
    assert "net.tflite" in detail_of(response, 422, "invalid-model")
