"""`check`, and the flags for devices, on the command line and over HTTP."""

import json

import onnx
import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.app.answers import detail_of, upload
from tests.support.harness import CASES

PROFILE = 'formats = ["onnx"]\n[[constraints]]\nname = "sub"\ntest = "no-ops"\nops = ["Sub"]\nreason = "No Sub here"\n'


@pytest.fixture(params=["local", "server"])
def shapewright(request):
    where = ["--server", request.getfixturevalue("server").url] if request.param == "server" else []
    return lambda *arguments: CliRunner().invoke(cli, [*map(str, arguments), *where], catch_exceptions=False)


@pytest.fixture
def dynamic(rewrite):
    return rewrite.save(CASES / "dynamic_dims.onnxtxt")


def test_check_exits_1_on_violations_and_0_once_they_are_cured(shapewright, dynamic, tmp_path):
    refused = shapewright("check", dynamic, "--target", "qnn-htp", "--report", tmp_path / "r.json")
    assert refused.exit_code == 1
    assert "Pin 'x', 'm'" in refused.stdout
    assert json.loads((tmp_path / "r.json").read_text())["violations"]["before"][0]["constraint"] == "static-shapes"

    pins = ["--input-shape", "m=3x4", "--dim", "B=1", "--dim", "H=2"]
    assert shapewright("check", dynamic, "--target", "qnn-htp", *pins).exit_code == 0


def test_optimize_pins_and_cuts(shapewright, dynamic, tmp_path):
    flags = ["--target", "qnn-htp", "--input-shape", "x=[1, 2, 3, 4]", "--cut-at", "y", "--opset", "17", "--strict"]
    assert shapewright("optimize", dynamic, "-o", tmp_path / "out.onnx", *flags).exit_code == 0
    model = onnx.load(tmp_path / "out.onnx")
    assert [dim.dim_value for dim in model.graph.input[1].type.tensor_type.shape.dim] == [3, 4]
    assert model.opset_import[0].version == 17


def test_a_profile_from_a_file(shapewright, dynamic, tmp_path):
    (tmp_path / "mine.toml").write_text(PROFILE, encoding="utf-8-sig")
    result = shapewright("check", dynamic, "--target", tmp_path / "mine.toml")
    assert (result.exit_code, "No Sub here" in result.stdout) == (1, True)


@pytest.mark.parametrize("flags", [["--input-shape", "1,2.5"], ["--input-shape", "x=1,a+b"], ["--dim", "B=1,2"]])
def test_a_malformed_flag_shows_an_example(dynamic, flags):
    result = CliRunner().invoke(cli, ["check", str(dynamic), "--target", "tosa", *flags])
    assert (result.exit_code, "as in --" in result.stderr) == (2, True)


def test_check_route_needs_a_target_and_opens_no_file_by_name(client):
    assert "needs a `target`" in detail_of(upload(client, "/v1/check"), 422, "invalid-options")
    response = upload(client, "/v1/check", options={"target": "pyproject.toml"})
    assert "Unknown target" in detail_of(response, 422, "invalid-options")


def test_targets_are_listed_with_who_confirmed_them(client):
    confirmed = {target["name"] for target in client.get("/v1/targets").json() if target["confirmed_by"]}
    assert confirmed == {"ethos-u55", "ethos-u65", "ethos-u85", "litert-gpu", "qnn-htp", "rknn"}
