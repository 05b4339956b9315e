"""Workers that take their jobs from Redis, and a store that they share."""

import json
import signal
import subprocess
import time
from contextlib import ExitStack, closing

import psutil
import pytest
import redis

from app.jobs.broker import Broker
from app.jobs.bucket_storage import BucketStorage
from app.jobs.folder_storage import FolderStorage
from app.settings import Settings
from tests.app.answers import detail_of, ended, metrics_of, report_in, submit, unzip, upload, verifying
from tests.app.models import ENDLESS, sample, with_external_data
from tests.app.server import (
    SHAPEWRIGHT,
    environment,
    eventually,
    free_port,
    is_gone,
    job_processes,
    serving,
    working,
)
from tests.app.services import REDIS_PASSWORD, claims_in, redis_server


def test_bucket_shared_by_two_servers_and_two_workers_of_which_one_is_killed(s3, tmp_path):
    with ExitStack() as stack:
        broker_url = stack.enter_context(redis_server())
        env = environment(broker_url=broker_url, store_url="s3://models/team", lease_s=3) | s3.variables
        workers = [stack.enter_context(working(tmp_path / name, "--workers", "1", env=env)) for name in "ab"]
        one, other = (stack.enter_context(serving(tmp_path / name, env=env)).client for name in "cd")
        assert one.get("/readyz").status_code == 200

        model, weights = with_external_data("data/w[0]*.bin")
        url = submit(one, model, name="mod?le #1.onnx", parts=[("files", ("w[0]*.bin", weights))])
        assert ended(other, url)["verdict"] == "identical"
        assert weights in unzip(other.get(f"{url}/bundle")).read("data/w[0]*.bin")
        assert [job["id"] for job in other.get("/v1/jobs").json()["jobs"]] == [url.split("/")[-1]]
        assert other.delete(url).status_code == 204

        url = submit(one, ENDLESS)
        first_start = verifying(one, url)
        [victim] = [worker for worker in workers if job_processes(worker)]
        [survivor] = [worker for worker in workers if worker is not victim]
        descendants = victim.children(recursive=True)
        victim.kill()
        assert eventually(lambda: all(map(is_gone, descendants)))
        verifying(other, url, since=first_start)
        [process] = job_processes(survivor)

        assert other.delete(url).status_code == 204
        assert eventually(lambda: is_gone(process))
        detail_of(one.get(url), 404, "job-not-found")
        assert eventually(lambda: s3.keys("team/") == ["team/probe"])
        assert not list(tmp_path.glob("[cd]/scratch/*/*"))

        response = upload(one, parts=[("samples", ("run.npz", sample()))])
        assert report_in(unzip(response))["verification"]["verdict"] == "identical"


def test_redis_restarts_empty(tmp_path):
    port = free_port()
    with ExitStack() as stack, (tmp_path / "log").open("a") as log:
        first_redis = stack.enter_context(ExitStack())
        broker_url = first_redis.enter_context(redis_server(port))
        env = environment(broker_url=broker_url, store_url=(tmp_path / "the store").as_uri(), lease_s=3)
        worker = stack.enter_context(working(tmp_path / "a", "--workers", "1", env=env, stdout=log, stderr=log))
        client = stack.enter_context(serving(tmp_path / "b", env=env, stdout=log, stderr=log)).client
        endless = submit(client, ENDLESS)
        verifying(client, endless)
        [process] = job_processes(worker)
        queued = submit(client)

        first_redis.close()
        assert client.get("/readyz").status_code == 503
        accepted_meanwhile = submit(client)

        with redis_server(port):
            assert eventually(lambda: claims_in(broker_url))
            assert client.get("/readyz").status_code == 200
            assert job_processes(worker) == [process]
            client.delete(endless)
            assert ended(client, queued)["state"] == ended(client, accepted_meanwhile)["state"] == "succeeded"
            stack.close()

    assert worker.returncode == 0
    assert (tmp_path / "the store/jobs" / queued.split("/")[-1]).is_dir()
    text = (tmp_path / "log").read_text()
    assert REDIS_PASSWORD not in text
    entries = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    assert ("The job has succeeded.", queued.split("/")[-1]) in [(e["message"], e.get("job_id")) for e in entries]


def test_redelivery_is_harmless(celery_server):
    client, [worker] = celery_server.client, celery_server.workers
    finished, deleted, endless = submit(client), submit(client), submit(client, ENDLESS)
    job = ended(client, finished)
    client.delete(deleted)
    start = verifying(client, endless)

    with closing(Broker(Settings(broker_url=worker.environ()["SHAPEWRIGHT_BROKER_URL"]))) as broker:
        for url in (finished, deleted, endless, "/nonsense"):
            broker.send(url.split("/")[-1])
    # It queues behind those, for the worker's one free thread.
    assert ended(client, submit(client))["state"] == "succeeded"

    assert client.get(finished).json() == job
    assert unzip(client.get(f"{finished}/bundle")).testzip() is None
    detail_of(client.get(deleted), 404, "job-not-found")
    assert client.get(endless).json()["started_at"] == start
    assert eventually(lambda: len(job_processes(worker)) == 1)
    client.delete(endless)
    assert eventually(lambda: not job_processes(worker))


def test_worker_that_was_taken_for_dead_gives_way_and_sigterm_hands_the_job_back(tmp_path):
    with redis_server() as broker_url:
        env = environment(broker_url=broker_url, store_url=tmp_path / "store", lease_s=2)
        with working(tmp_path / "a", "--workers", "1", env=env) as frozen, serving(tmp_path / "b", env=env) as server:
            url = submit(server.client, ENDLESS)
            first_start = verifying(server.client, url)
            [stale] = job_processes(frozen)
            with working(tmp_path / "c", env=env) as heir:
                frozen.suspend()
                try:
                    second_start = verifying(server.client, url, since=first_start)
                finally:
                    frozen.resume()
                assert eventually(lambda: is_gone(stale))
                assert len(job_processes(heir)) == 1

                heir.send_signal(signal.SIGTERM)
                assert heir.wait() == 0
            verifying(server.client, url, since=second_start)
            assert len(job_processes(frozen)) == 1


def test_metrics_and_health_show_no_worker_one_with_another_store_and_a_frozen_redis(tmp_path):
    with ExitStack() as stack:
        broker_url = stack.enter_context(redis_server())
        env = environment(broker_url=broker_url, store_url=tmp_path / "store", lease_s=3)
        client = stack.enter_context(serving(tmp_path / "api", env=env)).client
        url = submit(client)
        metrics = metrics_of(client)
        assert (metrics["shapewright_workers",], metrics["shapewright_broker_up",]) == (0, 1)
        assert metrics["shapewright_oldest_queued_job_seconds",] > 0

        stack.enter_context(working(tmp_path / "astray", env=env | {"SHAPEWRIGHT_STORE_URL": str(tmp_path / "other")}))
        stack.enter_context(working(tmp_path / "right", env=env))
        assert ended(client, url)["state"] == "succeeded"
        counts = ("shapewright_workers",), ("shapewright_workers_with_another_store",)
        assert eventually(lambda: list(map(metrics_of(client).get, counts)) == [1, 1])
        assert [ended(client, submit(client))["state"] for _ in range(3)] == ["succeeded"] * 3
        alive = tmp_path / "right/worker-alive"
        assert eventually(alive.exists)
        assert not (tmp_path / "astray/worker-alive").exists()

        with redis.Redis.from_url(broker_url) as connection:
            broker = psutil.Process(connection.info()["process_id"])
        broker.suspend()
        try:
            time.sleep(1)
            touched = alive.stat().st_mtime
            assert metrics_of(client)["shapewright_broker_up",] == 0
            assert alive.stat().st_mtime == touched
        finally:
            broker.resume()
        assert eventually(lambda: alive.stat().st_mtime > touched)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "Set SHAPEWRIGHT_BROKER_URL"),
        ({"broker_url": f"amqp://:{REDIS_PASSWORD}@127.0.0.1"}, "redis://"),
        ({"store_url": "ftp://127.0.0.1/jobs"}, "s3://BUCKET"),
    ],
)
def test_worker_explains_wrong_settings(settings, words):
    result = subprocess.run([SHAPEWRIGHT, "worker"], env=environment(**settings), capture_output=True, text=True)
    assert result.returncode == 2
    assert words in " ".join(result.stderr.split())
    assert REDIS_PASSWORD not in result.stderr


@pytest.fixture(params=["folder", "bucket"])
def storage(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return FolderStorage(tmp_path)
    for name, value in request.getfixturevalue("s3").variables.items():
        monkeypatch.setenv(name, value)
    return BucketStorage("s3://models/storage", tmp_path)


def test_first_record_stands(storage):
    storage.create("jobs/record", b"first")
    with pytest.raises(FileExistsError):
        storage.create("jobs/record", b"second")
    assert (storage.read("jobs/record"), storage.names_in("jobs")) == (b"first", ["record"])

    storage.remove_folder("jobs")
    with pytest.raises(FileNotFoundError):
        storage.read("jobs/record")
