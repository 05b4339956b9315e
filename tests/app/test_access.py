"""With keys set, /v1 needs one, and a key sees only its own jobs."""

import json
import re
import subprocess

import httpx
import pytest

from app.cli.serve import warn_if_open_to_all
from app.settings import Settings
from tests.app.answers import detail_of, ended, submit, upload, verifying
from tests.app.models import ENDLESS, EXAMPLES, graph
from tests.app.server import SHAPEWRIGHT, environment, eventually, serving

KEYS = "first-secret", "second-sécret"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keyed")


@pytest.fixture(scope="module")
def keyed(folder):
    settings = environment(api_keys=", ".join(KEYS), workers=1, max_queued_jobs_per_key=2)
    with (folder / "log").open("w") as log, serving(folder / "data", env=settings, stderr=log) as server:
        yield server


@pytest.fixture
def callers(keyed):
    first, second = (
        httpx.Client(base_url=keyed.url, headers={"Authorization": f"Bearer {key}".encode()}, timeout=None)
        for key in KEYS
    )
    with first, second:
        yield first, second


def operations(server, prefix):
    paths = server.client.get("/openapi.json").json()["paths"]
    return [(method, path, paths[path][method]) for path in paths if path.startswith(prefix) for method in paths[path]]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer first-secre", "Bearer first-secret2", "Basic first-secret"])
def test_every_v1_route_needs_a_key(keyed, header):
    routes = operations(keyed, "/v1/")
    assert len(routes) >= 16
    for method, path, described in routes:
        headers = {"Authorization": header} if header else {}
        response = keyed.client.request(method, re.sub(r"{\w+}", "x", path), headers=headers)
        assert "Authorization: Bearer" in detail_of(response, 401, "unauthorized")
        assert response.headers["WWW-Authenticate"] == "Bearer"
        assert described["security"] == [{"key": []}]
        assert "401" in described["responses"]


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/docs"])
def test_probes_and_docs_need_none(keyed, path):
    assert keyed.client.get(path).status_code == 200


def test_a_key_serves_under_any_name(callers):
    assert callers[0].get("/v1/jobs", headers={"Host": "models.example"}).status_code == 200


def test_key_sees_only_its_own_jobs(keyed, callers):
    first, second = callers
    job = ended(first, submit(first))
    waited_for = second.post("/v1/graphs/optimize", json={"graph": graph()}).headers["Shapewright-Job-Id"]

    for method, path, _ in operations(keyed, "/v1/jobs/"):
        url = path.format(job_id=job["id"], name="model.onnx")
        detail_of(second.request(method, url), 404, "job-not-found")
        for_its_owner = 409 if path.endswith("/survey") else 200  # This job is no survey.
        assert method == "delete" or first.request(method, url).status_code == for_its_owner
    firsts, seconds = ({job["id"] for job in caller.get("/v1/jobs").json()["jobs"]} for caller in callers)
    assert (job["id"] in firsts, waited_for in seconds, firsts & seconds) == (True, True, set())


def test_key_that_has_filled_its_share_of_the_queue_keeps_no_other_out(callers):
    first, second = callers
    verifying(first, endless := submit(first, ENDLESS))
    queued = [submit(first), submit(first)]
    assert "MAX_QUEUED_JOBS_PER_KEY" in detail_of(upload(first, "/v1/jobs"), 429, "queue-full")
    of_the_other = submit(second)

    first.delete(endless)
    assert {ended(first, url)["state"] for url in queued} == {ended(second, of_the_other)["state"]} == {"succeeded"}
    assert upload(first).status_code == 200


def test_log_is_json_with_job_ids_and_no_key_is_logged_or_stored(folder, callers):
    first, _ = callers
    first.get(f"/v1/jobs/{KEYS[0]}", params={"key": KEYS[0]})
    first.get(f"/{KEYS[0]}")
    job_id = upload(first).headers["Shapewright-Job-Id"]

    def request_lines():
        lines = [json.loads(line) for line in (folder / "log").read_text().split("\n")[:-1]]
        return [line for line in lines if line.get("job_id") == job_id and line["message"] == "Request"]

    [line] = eventually(request_lines)
    assert (line["level"], line["method"], line["route"], line["status"]) == ("INFO", "POST", "optimize", 200)
    kept = [folder / "log", *folder.rglob("job.json")]
    assert len(kept) > 1
    assert [path for path in kept if KEYS[0] in path.read_text()] == []


@pytest.mark.parametrize(
    ("key", "code", "words"),
    [(KEYS[1], 0, "Verdict: identical"), ("", 2, "set SHAPEWRIGHT_API_KEY"), ("first\nsecret", 2, "line break")],
)
def test_command_line_sends_its_key(keyed, tmp_path, key, code, words):
    command = [SHAPEWRIGHT, "optimize", EXAMPLES / "standardize.onnx", "-o", tmp_path / "o.onnx", "--server", keyed.url]
    run = subprocess.run(command, env=environment(api_key=key), capture_output=True, text=True)
    assert (run.returncode, words in run.stdout + run.stderr, "secret" in run.stderr) == (code, True, False), run


@pytest.mark.parametrize(
    ("host", "keys", "warns"),
    [
        *((host, [], True) for host in ("0.0.0.0", "::", "", "models.example")),
        *((host, [], False) for host in ("127.0.0.1", "::1", "localhost")),
        ("0.0.0.0", ["a-key"], False),
    ],
)
def test_warning_beyond_loopback_without_keys(caplog, host, keys, warns):
    warn_if_open_to_all(host, Settings(api_keys=keys))
    assert ("SHAPEWRIGHT_API_KEYS" in caplog.text) == warns
