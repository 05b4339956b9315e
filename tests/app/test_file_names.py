"""Names that users give their files, and names that cannot lie in one folder."""

from urllib.parse import quote

import pytest

from tests.app.answers import detail_of, ended, submit, unzip, upload
from tests.app.models import external_tensor, from_text, with_external_data


@pytest.fixture(scope="module")
def client(pool_server):
    return pool_server.client


@pytest.mark.parametrize("between", ["\u3000", "\u00a0", "\u202f", "\u200c"], ids=ascii)
def test_name_with_another_kind_of_space_is_kept(client, between):
    name, companion = f"模型{between}1.onnx", f"重み{between}1.bin"
    model, weights = with_external_data(companion)
    url = submit(client, model, name=name, parts=[("files", (companion, weights))])
    assert ended(client, url)["files"] == [name, companion]
    assert quote(name) in client.get(f"{url}/files/{quote(name)}").headers["Content-Disposition"]
    assert name in unzip(upload(client, output_name=name)).namelist()


@pytest.mark.parametrize(("name", "companions"), [("m", ["m/w", "v"]), ("m.onnx", ["a", "a/b"])])
def test_name_of_a_file_and_of_a_folder_is_refused_until_they_are_renamed(pool_server, client, name, companions):
    model = from_text("g (float[2] x) => (float[2] y) { h = Mul(x, w) y = Add(h, v) }")
    model.graph.initializer.extend(
        external_tensor(tensor, [2], file) for tensor, file in zip("wv", companions, strict=True)
    )
    request = {
        "model": model.SerializeToString(),
        "name": name,
        "parts": [("files", (f, bytes(8))) for f in companions],
    }

    detail = detail_of(upload(client, **request), 422, "invalid-model")
    assert "a file and a folder" in detail
    assert str(pool_server.store) not in detail
    assert "new.onnx" in unzip(upload(client, output_name="new.onnx", **request)).namelist()
