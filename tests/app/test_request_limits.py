"""A request over a limit is refused at once, leaves nothing behind, and the service carries on."""

import json
import socket
import sys

import pytest

from tests.app.answers import detail_of, submit, unzip, upload
from tests.app.models import ENDLESS, MODEL, from_text, graph
from tests.app.server import PATIENCE_S, environment, eventually, serving

LIMITS = {"UPLOAD_BYTES": 3 << 20, "FILES": 3, "JSON_BYTES": 10_000, "JSON_DEPTH": 8, "QUEUED_JOBS": 1, "NODES": 50}
GRAPHS = "/v1/graphs/optimize"
UPLOADS = ["/v1/optimize", "/v1/check", "/v1/inspect", "/v1/jobs"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("limited")


@pytest.fixture(scope="module")
def limited(folder):
    settings = environment(**{f"MAX_{name}": value for name, value in LIMITS.items()})
    with serving(folder, "--workers", "1", env=settings) as server:
        yield server.client


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def status_of_unfinished(client, route, headers, body=b""):
    """The answer's status, to a request whose end is never sent."""
    head = (
        f"POST {route} HTTP/1.1\r\nHost: [::1]\r\nContent-Type: multipart/form-data; boundary=cut\r\n{headers}\r\n\r\n"
    )
    with socket.create_connection((client.base_url.host, client.base_url.port), PATIENCE_S) as connection:
        connection.sendall(head.encode() + body)
        with connection.makefile("rb") as answer:
            return int(answer.readline().split()[1])


@pytest.mark.parametrize("route", [*UPLOADS, GRAPHS])
def test_declared_size_is_refused_before_the_upload(limited, route):
    assert status_of_unfinished(limited, route, f"Content-Length: {1 << 40}\r\nExpect: 100-continue") == 413


@pytest.mark.parametrize("route", ["/v1/jobs", GRAPHS])
def test_chunked_body_is_refused_while_it_streams(limited, folder, route):
    before = set(folder.rglob("in"))
    part = b'--cut\r\nContent-Disposition: form-data; name="model"; filename="m"\r\n\r\n' + bytes(4 << 20)
    assert status_of_unfinished(limited, route, "Transfer-Encoding: chunked", b"%x\r\n%b" % (len(part), part)) == 413
    assert set(folder.rglob("in")) <= before


OVER_A_LIMIT = {
    "size": ({"model": bytes(32 << 20)}, "SHAPEWRIGHT_MAX_UPLOAD_BYTES"),
    "files": ({"parts": [("files", (f"{number}.bin", b"")) for number in range(3)]}, "SHAPEWRIGHT_MAX_FILES"),
    "fields": ({"parts": [("files", (None, ""))] * 65}, "fields that are not files"),
    "options-size": ({"options": {"keep": ["x" * 10_000]}}, "SHAPEWRIGHT_MAX_JSON_BYTES"),
    "options-depth": ({"options": {"keep": nested(8)}}, "SHAPEWRIGHT_MAX_JSON_DEPTH"),
    "text-field": ({"output_name": "x" * (2 << 20)}, "longer than"),
}


@pytest.mark.parametrize(("arguments", "words"), OVER_A_LIMIT.values(), ids=OVER_A_LIMIT)
def test_upload_over_a_limit(limited, folder, arguments, words):
    before = set(folder.rglob("in"))
    assert words in detail_of(upload(limited, "/v1/jobs", **arguments), 413, "too-large")
    assert set(folder.rglob("in")) <= before


def test_requests_at_the_limits_are_taken(limited):
    assert unzip(upload(limited, parts=[("files", (f"{number}.bin", b"1")) for number in range(2)])).testzip() is None
    body = json.dumps({"graph": graph() | {"note": nested(7)}}).ljust(LIMITS["JSON_BYTES"])
    assert limited.post(GRAPHS, content=body).json()["graph"]["note"] == nested(7)


@pytest.mark.parametrize(
    ("body", "setting"),
    [
        (json.dumps({"graph": graph()}).ljust(10_001), "MAX_JSON_BYTES"),
        (json.dumps({"graph": graph() | {"note": nested(8)}}), "MAX_JSON_DEPTH"),
        (json.dumps({"graph": graph(), "options": {"keep": nested(8)}}), "MAX_JSON_DEPTH"),
        ("[" * 10_000, "MAX_JSON_DEPTH"),
    ],
    ids=["size", "graph-depth", "options-depth", "only-brackets"],
)
def test_graph_over_a_limit(limited, body, setting):
    assert f"SHAPEWRIGHT_{setting}" in detail_of(limited.post(GRAPHS, content=body), 413, "too-large")


def test_limit_that_the_job_finds_is_a_413_too(limited):
    chain = " ".join(f"t{number + 1} = Sin(t{number})" for number in range(51))
    model = from_text(f"g (float[1] t0) => (float[1] t51) {{ {chain} }}").SerializeToString()
    assert "SHAPEWRIGHT_MAX_NODES" in detail_of(upload(limited, model=model), 413, "too-large")


def test_full_queue_says_when_to_retry(limited):
    running = submit(limited, ENDLESS)
    eventually(lambda: limited.get(running).json()["state"] == "running")
    queued = submit(limited, ENDLESS)

    for response in (*(upload(limited, route) for route in UPLOADS), limited.post(GRAPHS, json={"graph": graph()})):
        detail_of(response, 429, "queue-full")
        assert int(response.headers["Retry-After"]) > 0
    assert status_of_unfinished(limited, "/v1/jobs", "Content-Length: 1000\r\nExpect: 100-continue") == 429
    assert "shapewright_queue_depth 1.0" in limited.get("/metrics").text

    limited.delete(queued)
    limited.delete(running)
    assert upload(limited).status_code == 200


# Every part after the first goes to a device that is always full.
WITH_A_FULL_DISK = """
from pathlib import Path
from app.cli.main import cli
from app.jobs.store import JobFolder
upload = JobFolder.upload
JobFolder.upload = lambda folder, number: Path("/dev/full") if number else upload(folder, number)
if __name__ == "__main__":
    cli()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
def test_full_disk_during_an_upload(tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!{sys.executable}{WITH_A_FULL_DISK}")
    program.chmod(0o700)
    with serving(tmp_path / "data", program=program) as server:
        # The first fails as the file is closed, the second while the client still sends.
        for size in (1, 32 << 20):
            response = upload(server.client, parts=[("files", ("w.bin", bytes(size)))])
            assert "disk is full" in detail_of(response, 507, "disk-full")
        assert list(tmp_path.rglob("in")) == []
        assert upload(server.client, model=MODEL).status_code == 200
