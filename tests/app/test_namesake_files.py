"""Two companions of one name, in different folders."""

from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.app.answers import detail_of, unzip, upload
from tests.app.models import with_external_data, with_two_files_of_one_name

MODEL, WEIGHTS = with_two_files_of_one_name()


def test_one_upload_cannot_stand_for_both(client):
    response = upload(client, model=MODEL, parts=[("files", ("w.bin", WEIGHTS["a/w.bin"]))])
    assert "'a/w.bin' and 'b/w.bin'" in detail_of(response, 422, "missing-file")


@pytest.mark.parametrize("second", ["b/w.bin", "w.bin"])
def test_each_has_its_own_upload(client, second):
    parts = [("files", pair) for pair in zip(["a/w.bin", second], WEIGHTS.values(), strict=True)]
    bundle = unzip(upload(client, model=MODEL, parts=parts))
    assert bundle.read("a/w.bin") == WEIGHTS["a/w.bin"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_file_beside_the_model_stands_for_neither(request, tmp_path, is_remote):
    where = ["--server", request.getfixturevalue("server").url] if is_remote else []
    with chdir(tmp_path):
        Path("in.onnx").write_bytes(MODEL)
        Path("w.bin").write_bytes(WEIGHTS["a/w.bin"])
        result = CliRunner().invoke(cli, ["optimize", "in.onnx", "-o", "out.onnx", *where])
        assert (result.exit_code, Path("out.onnx").exists()) == (2, False)
        assert "needs the file 'a/w.bin'" in result.output


def test_the_second_model_of_a_comparison_never_gets_the_first_ones_weights(client):
    model, weights = with_external_data("m.data")
    files = [("model", ("a.onnx", model)), ("files", ("m.data", weights)), ("other", ("b.onnx", model))]
    assert "`other_files`" in detail_of(client.post("/v1/compare", files=files), 422, "missing-file")
    own = ("other_files", ("m.data", bytes(len(weights))))
    assert client.post("/v1/compare", files=[*files, own]).json()["verdict"] == "different"
