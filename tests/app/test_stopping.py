"""Stopping and starting the service, as an operator and a service manager do."""

import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from app.jobs.store import open_store
from app.settings import Settings
from tests.app.answers import answer_on, ended, submit, under_way, verifying
from tests.app.models import ENDLESS, MODEL
from tests.app.server import (
    PATIENCE_S,
    SHAPEWRIGHT,
    environment,
    eventually,
    free_port,
    is_gone,
    let_end,
    serving,
    started,
)
from tests.app.services import BACKENDS


def terminate_all(process):
    for each in (process, *process.children(recursive=True)):
        each.terminate()


def stalled_upload(client):
    return under_way(client, "POST", "/v1/jobs", body_bytes=200, files={"model": ("m.onnx", MODEL)})


@pytest.mark.parametrize("backend", BACKENDS)
def test_signal_to_every_process_lets_a_running_job_end_and_starts_no_other(backend, tmp_path):
    with BACKENDS[backend](tmp_path, "--workers", "1", drain_s=200) as server:
        running, queued = submit(server.client, ENDLESS), submit(server.client)
        verifying(server.client, running)
        [process] = server.job_processes()
        runtimes = eventually(process.children)
        [supervisor] = server.workers or [server.process]

        terminate_all(supervisor)
        time.sleep(1.5)
        assert not any(map(is_gone, [process, *runtimes]))
        process.send_signal(signal.SIGSEGV)
        supervisor.wait()

    with open_store(Settings(data_dir=server.store)) as store:
        assert "Segmentation fault" in store.load(running.split("/")[-1]).job.error.detail
        assert store.load(queued.split("/")[-1]).job.state == "queued"


def test_client_waits_through_restarts_which_cost_no_attempt(tmp_path):
    (tmp_path / "in.onnx").write_bytes(ENDLESS)
    port, env = free_port(), environment(max_attempts=1)
    command = [SHAPEWRIGHT, "optimize", "in.onnx", "-o", "out.onnx", "--server", f"127.0.0.1:{port}"]

    with ExitStack() as stack:
        with serving(tmp_path / "data", port=port, env=env) as server:
            command_line = stack.enter_context(started(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
            [job] = eventually(lambda: server.client.get("/v1/jobs").json()["jobs"])
            first_start = verifying(server.client, url := f"/v1/jobs/{job['id']}")
            terminate_all(server.process)
            server.process.wait()
        with serving(tmp_path / "data", port=port, env=env) as server:
            verifying(server.client, url, since=first_start)
            let_end(*server.job_processes())
            said, _ = command_line.communicate(timeout=PATIENCE_S)

    assert (command_line.returncode, "Verdict: inconclusive" in said) == (0, True)
    assert (tmp_path / "out.onnx").exists()


def test_stalled_upload_is_given_up_and_leaves_nothing(tmp_path):
    with serving(tmp_path, env=environment(body_timeout_s=0.5)) as server, stalled_upload(server.client) as connection:
        status, problem = answer_on(connection)
    assert (status, "SHAPEWRIGHT_BODY_TIMEOUT_S" in problem["detail"]) == (408, True)
    assert not list(tmp_path.glob("jobs/*"))


def test_stop_cuts_short_a_stalled_upload_and_a_waiting_post_and_starts_no_job(tmp_path):
    with serving(tmp_path, "--workers", "1", env=environment(drain_s=0.5, body_timeout_s=10 * PATIENCE_S)) as server:
        client = server.client
        with under_way(client, "POST", "/v1/optimize", files={"model": ("m.onnx", ENDLESS)}) as waiting:
            [held] = eventually(lambda: client.get("/v1/jobs").json()["jobs"])
            verifying(client, f"/v1/jobs/{held['id']}")
            submit(client)
            with stalled_upload(client) as stalled:
                eventually(lambda: len(list(tmp_path.glob("jobs/*"))) == 3)
                server.process.terminate()
                answers = answer_on(stalled), answer_on(waiting)
                assert server.process.wait(PATIENCE_S) != -signal.SIGALRM

    kind = "urn:shapewright:problem:shutting-down"
    assert [(status, problem["type"], problem.get("job_id")) for status, problem in answers] == [
        (503, kind, None),
        (503, kind, held["id"]),
    ]
    assert len(list(tmp_path.glob("unfinished/*"))) == len(list(tmp_path.glob("jobs/*"))) == 2
    assert not list(tmp_path.glob("jobs/*/attempts/*"))


def test_jobs_run_after_a_cleaner_has_emptied_the_temporary_folder(tmp_path):
    # Short, since a socket's path is.
    with TemporaryDirectory() as temporary, serving(tmp_path, env=environment() | {"TMPDIR": temporary}) as server:
        verifying(server.client, earlier := submit(server.client, ENDLESS))
        [process] = server.job_processes()
        [holds_the_socket] = Path(temporary).glob("pymp-*")
        shutil.rmtree(holds_the_socket)

        assert ended(server.client, submit(server.client))["verdict"] == "identical"
        let_end(process)
        assert ended(server.client, earlier)["state"] == "succeeded"
