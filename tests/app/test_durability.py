"""Whatever befalls a job, it comes to an end that says why."""

import errno
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.jobs.claims import FileClaims
from app.jobs.folder_storage import FolderStorage
from app.jobs.model import Inputs
from app.jobs.service import open_jobs
from app.settings import Settings
from core.options import Options
from tests.app.answers import detail_of, ended, submit, upload
from tests.app.models import ENDLESS, MODEL, from_text
from tests.app.server import environment, eventually, is_gone, serving
from tests.app.services import BACKENDS

# Each run makes a tensor of 4 GB from a few bytes.
GREEDY = from_text("""
    greedy (float[2,3] x) => (float y) <float[3] c = {1, 2, 3}, int64[3] size = {166666666, 2, 3}> {
      d = Sub(x, c)
      wide = Expand(d, size)
      y = ReduceMax<keepdims = 0>(wide) }
""").SerializeToString()


def kind_of(job):
    assert job["state"] == "failed", job
    return job["error"]["type"].removeprefix("urn:shapewright:problem:")


def wait_for_verify(server, *urls):
    eventually(lambda: all(server.client.get(url).json()["stage"] == "verify" for url in urls))


@pytest.fixture(scope="module", params=BACKENDS)
def cramped(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cramped")
    with BACKENDS[request.param](folder, "--workers", "1", job_memory_bytes=600 << 20, max_queued_jobs=2) as server:
        yield server


def test_memory_limit_fails_that_job_alone(cramped):
    # Parsed, each `[]` takes twenty times the room.
    swelling = b'{"layers": [], "edges": [], "extra": [' + b"[]," * 9_000_000 + b"[]]}"
    job = ended(cramped.client, submit(cramped.client, swelling, name="graph.json"))

    assert (kind_of(job), job["verdict"]) == ("out-of-memory", None)
    assert "SHAPEWRIGHT_JOB_MEMORY_BYTES" in job["error"]["detail"]
    assert ended(cramped.client, submit(cramped.client))["verdict"] == "identical"


def test_running_out_of_memory_in_verification_is_no_difference(cramped):
    job = ended(cramped.client, submit(cramped.client, GREEDY))
    assert (job["state"], job["verdict"]) == ("succeeded", "inconclusive")


def test_full_queue_refuses_and_recovers(cramped):
    client, before = cramped.client, set(cramped.store.glob("jobs/*"))
    endless = submit(client, ENDLESS)
    wait_for_verify(cramped, endless)
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: upload(client, "/v1/jobs"), range(6)))

    accepted = [answer.headers["Location"] for answer in answers if answer.status_code == 202]
    assert len(accepted) == 2
    assert len(set(cramped.store.glob("jobs/*")) - before) == 3
    assert "MAX_QUEUED_JOBS" in detail_of(upload(client, "/v1/jobs"), 429, "queue-full")
    client.delete(endless)
    assert [ended(client, url)["state"] for url in accepted] == ["succeeded"] * 2
    assert upload(client).status_code == 200


@pytest.mark.parametrize("backend", BACKENDS)
def test_time_limit_ends_a_job_that_hangs(backend, tmp_path):
    with BACKENDS[backend](tmp_path, job_timeout_s=1) as server:
        job = ended(server.client, submit(server.client, ENDLESS))

        assert (kind_of(job), job["verdict"]) == ("job-timed-out", None)
        assert "SHAPEWRIGHT_JOB_TIMEOUT_S" in job["error"]["detail"]
        assert eventually(lambda: not server.job_processes())
        assert not list(server.store.glob("jobs/*/run-*"))


def test_model_that_kills_its_server_is_given_up_and_a_drain_does_not_count(tmp_path):
    env = environment(max_attempts=2)
    with serving(tmp_path, env=env) as server:
        one, other = submit(server.client, ENDLESS), submit(server.client, ENDLESS)
        wait_for_verify(server, one, other)
        processes = server.job_processes()
    assert all(map(is_gone, processes))

    def begun():
        return len(list(tmp_path.glob("jobs/*/attempts/run-*")))

    assert begun() == 0
    # Both run at first. Then one has its last attempt alone.
    for attempts in (2, 3):
        with serving(tmp_path, env=env) as server:
            eventually(lambda attempts=attempts: begun() == attempts)
            server.process.kill()

    with serving(tmp_path, env=env) as server:

        def failed():
            return [job for job in server.client.get("/v1/jobs").json()["jobs"] if job["state"] == "failed"]

        eventually(lambda: begun() == 4)
        [job] = eventually(failed)
        assert kind_of(job) == "job-interrupted"
        assert "2 times" in job["error"]["detail"]
        assert len(list(tmp_path.glob("scratch/*/"))) == 1


def test_two_servers_on_one_folder_run_a_job_once_and_take_over_from_each_other(tmp_path):
    env = environment(lease_s=1)
    with serving(tmp_path, env=env) as one, serving(tmp_path, env=env) as other:
        url = submit(one.client, ENDLESS)
        wait_for_verify(other, url)
        # Both look for unfinished jobs several times a second.
        time.sleep(1)
        [runner] = [server for server in (one, other) if server.job_processes()]
        heir = other if runner is one else one

        runner.process.kill()
        [process] = eventually(heir.job_processes)
        heir.client.delete(url)
        assert eventually(lambda: is_gone(process))


def submit_directly(jobs):
    with jobs.receiving() as folder:
        folder.upload(0).write_bytes(MODEL)
        return jobs.submit(folder, "model.onnx", Inputs(model=0), Options(), "optimize", None).id


def ended_directly(jobs, job_id):
    return eventually(lambda: (job := jobs.get(job_id, None)).has_ended and job)


@pytest.mark.parametrize(
    ("method", "full_at"), [("create", "attempts"), ("write", "running"), ("publish", "run-"), ("create", "ended")]
)
def test_full_disk_fails_the_job_and_leaves_no_result(tmp_path, monkeypatch, method, full_at):
    real = getattr(FolderStorage, method)

    def full_while_uploads_are_kept(storage, name, *rest):
        if full_at in name and list(tmp_path.glob("jobs/*/in/*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(storage, name, *rest)

    monkeypatch.setattr(FolderStorage, method, full_while_uploads_are_kept)
    with open_jobs(Settings(data_dir=tmp_path)) as jobs:
        job = ended_directly(jobs, submit_directly(jobs))
    assert (job.state, job.error.status, job.files, job.verdict) == ("failed", 507, [], None)
    assert not list(tmp_path.glob("jobs/*/run-*"))


def test_expiry_takes_ended_jobs_and_old_debris_and_nothing_else(tmp_path):
    abandoned, arriving, later = "0" * 36, f"{time.time_ns():016x}" + "0" * 20, "0" * 35 + "1"
    for job_id in (abandoned, arriving, later):
        (tmp_path / "jobs" / job_id / "in").mkdir(parents=True)
    (tmp_path / "jobs" / later / "job.json").write_text('{"version": 2}')

    with open_jobs(Settings(data_dir=tmp_path, retention_s=0.2)) as jobs:
        job_id = submit_directly(jobs)
        assert eventually(lambda: not (tmp_path / "jobs" / job_id).exists())
        assert sum(jobs.stats().by_state.values()) == 0
    assert {folder.name for folder in tmp_path.glob("jobs/*")} == {arriving, later}


def test_job_whose_server_died_while_accepting_it_is_run_and_counted(tmp_path):
    settings = Settings(data_dir=tmp_path, lease_s=1)
    with open_jobs(settings) as jobs, jobs.receiving() as folder:
        folder.upload(0).write_bytes(MODEL)
        with FileClaims(tmp_path / "claims").claim(folder.job_id):
            jobs.submit(folder, "model.onnx", Inputs(model=0), Options(), "optimize", None)
            assert jobs.stats().by_state == {"queued": 1, "running": 0, "succeeded": 0, "failed": 0}
            (tmp_path / "unfinished" / folder.job_id).unlink()

    with open_jobs(settings) as jobs:
        assert ended_directly(jobs, folder.job_id).state == "succeeded"
        stats = jobs.stats()
    assert (stats.by_state["succeeded"], stats.by_verdict, len(stats.durations)) == (1, {"identical": 1}, 1)
    assert json.loads((tmp_path / "jobs" / folder.job_id / "job.json").read_text())["version"] == 1
