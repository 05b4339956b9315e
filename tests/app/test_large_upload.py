"""A model over 2 GiB streams through the service."""

import math
import shutil
from zipfile import ZipFile

import pytest

from tests.app.answers import ended, submit
from tests.app.models import external_tensor, from_text
from tests.needs import missing

SHAPE = (1 << 15, (1 << 14) + 1)
SIZE = 4 * math.prod(SHAPE)


@pytest.fixture
def scratch(tmp_path):
    if shutil.disk_usage(tmp_path).free < 3 * SIZE:
        missing("This test needs 7 GB of free disk.")
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_external_data_over_2_gib(server, scratch):
    model = from_text("g (float[1,n] x) => (float[1,m] y) <float c = {3}> { h = MatMul(x, w) y = Sub(h, c) }")
    model.graph.initializer.append(external_tensor("w", SHAPE, "w.bin"))
    memory_seen = []

    with (scratch / "w.bin").open("w+b") as weights:
        weights.seek(SIZE - 4)
        weights.write(b"last")
        weights.flush()
        parts = [("files", ("w.bin", weights))]
        url = submit(server.client, model.SerializeToString(), parts=parts, options={"verify": {"enabled": False}})
    try:
        assert ended(server.client, url)["state"] == "succeeded"
        with server.client.stream("GET", f"{url}/bundle") as download, (scratch / "bundle.zip").open("wb") as file:
            for chunk in download.iter_bytes(32 << 20):
                file.write(chunk)
                memory_seen.append(server.process.memory_info().rss)
    finally:
        server.client.delete(url)

    assert max(memory_seen) < 200 << 20
    with ZipFile(scratch / "bundle.zip") as bundle, bundle.open("w.bin") as entry:
        entry.seek(SIZE - 4)
        assert entry.read(4) == b"last"
