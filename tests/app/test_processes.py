"""Jobs run in processes that can be killed, and outlive the server in the store."""

import os
import sys

import pytest

from tests.app.answers import ended, submit, unzip, upload
from tests.app.models import ENDLESS
from tests.app.server import eventually, free_port, is_gone, running, serving
from tests.app.services import BACKENDS


def verifying(server, url):
    """The process of the only running job, once that job has reached verification."""
    eventually(lambda: server.client.get(url).json()["stage"] == "verify")
    [process] = eventually(lambda: len(found := server.job_processes()) == 1 and found)
    return process


@pytest.mark.parametrize("backend", BACKENDS)
def test_delete_cancels_a_running_job_and_a_queued_one(backend, tmp_path):
    with BACKENDS[backend](tmp_path, "--workers", "1") as server:
        client = server.client
        first, second, third = submit(client, ENDLESS), submit(client, ENDLESS), submit(client)
        process = verifying(server, first)
        assert 0 < client.get(first).json()["progress"] < 1
        assert client.get(second).json()["state"] == "queued"

        assert client.delete(second).status_code == client.delete(first).status_code == 204

        assert eventually(lambda: is_gone(process))
        job = ended(client, third)
        assert job["state"] == "succeeded"
        assert [folder.name for folder in server.store.glob("jobs/*")] == [job["id"]]


def test_crash_fails_that_job_alone(server):
    url = submit(server.client, ENDLESS)
    verifying(server, url).kill()

    assert ended(server.client, url)["error"]["type"] == "urn:shapewright:problem:job-crashed"
    assert unzip(upload(server.client)).testzip() is None


def test_restart_keeps_results_and_runs_the_rest(tmp_path):
    with serving(tmp_path, "--workers", "1") as server:
        finished = submit(server.client)
        ended(server.client, finished)
        model = server.client.get(f"{finished}/model").content
        interrupted, queued = submit(server.client, ENDLESS), submit(server.client)
        verifying(server, interrupted)
        descendants = server.process.children(recursive=True)
        server.process.kill()
    assert eventually(lambda: all(map(is_gone, descendants)))

    with serving(tmp_path, "--workers", "2") as server:
        assert server.client.get(f"{finished}/model").content == model
        assert ended(server.client, queued)["state"] == "succeeded"
        verifying(server, interrupted)
        descendants = server.process.children(recursive=True)
    assert eventually(lambda: all(map(is_gone, descendants)))


def test_unreadable_record_hides_no_other_job(tmp_path):
    (tmp_path / "jobs" / ("f" * 36)).mkdir(parents=True)
    (tmp_path / "jobs" / ("f" * 36) / "job.json").write_text('{"version": 2}')
    with serving(tmp_path) as server:
        job = ended(server.client, submit(server.client))
        assert server.client.get("/v1/jobs").json()["jobs"] == [job]


def test_users_own_modules_in_the_working_directory_are_not_imported(tmp_path):
    for name in ("app.py", "core.py"):
        (tmp_path / name).write_text("raise SystemExit('imported by mistake')")
    with serving(tmp_path / "data", cwd=tmp_path) as server:
        assert ended(server.client, submit(server.client))["state"] == "succeeded"


def test_plain_uvicorn_reads_the_environment(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "app.main:app", "--port", str(port)]
    with running(command, port, env={**os.environ, "SHAPEWRIGHT_DATA_DIR": str(tmp_path)}) as server:
        job = ended(server.client, submit(server.client))
    assert job["state"] == "succeeded"
    assert (tmp_path / "jobs" / job["id"]).is_dir()
