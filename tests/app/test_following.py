"""Following a job: events, metrics, and what a hang-up or a stopping server does."""

import json

import psutil
import pytest

from tests.app.answers import detail_of, ended, events_in, metrics_of, submit, under_way, upload, verifying
from tests.app.models import ENDLESS
from tests.app.server import PATIENCE_S, environment, eventually, is_gone, let_end, serving


def jobs_called(client, name):
    return [job for job in client.get("/v1/jobs").json()["jobs"] if job["model"] == name]


def test_events_follow_a_job_to_its_end(client):
    blockers = [submit(client, ENDLESS) for _ in range(4)]
    url = submit(client)
    with client.stream("GET", f"{url}/events") as response:
        events = events_in(response)
        assert next(events)["state"] == "queued"
        for blocker in reversed(blockers):
            client.delete(blocker)
        *before, last = events

    assert (last["state"], last["progress"]) == ("succeeded", 1)
    assert last == client.get(url).json()
    assert {event["state"] for event in before} <= {"queued", "running"}


def test_events_show_progress_and_end_when_the_job_is_deleted(client):
    url = submit(client, ENDLESS)
    with client.stream("GET", f"{url}/events") as response:
        events = events_in(response)
        assert next(event for event in events if event["progress"] > 0)["stage"]
        client.delete(url)
        assert {event["state"] for event in events} <= {"running"}
    detail_of(client.get(f"{url}/events"), 404, "job-not-found")


def test_failed_job_has_one_event_with_its_problem(client):
    job = ended(client, url := submit(client, b"no model"))
    assert list(events_in(client.get(f"{url}/events"))) == [job]
    assert job["error"]["job_id"] == job["id"]


def test_hanging_up_on_a_waiting_post_stops_its_job(server):
    client = server.client
    with under_way(client, "POST", "/v1/optimize", files={"model": ("abandoned.onnx", ENDLESS)}):
        [job] = eventually(lambda: [job for job in jobs_called(client, "abandoned.onnx") if job["progress"]])
        processes = eventually(server.job_processes)
    assert eventually(lambda: client.get(f"/v1/jobs/{job['id']}").status_code == 404)
    assert eventually(lambda: all(map(is_gone, processes)))


@pytest.mark.parametrize("suffix", ["?wait=3600", "/events"])
def test_hanging_up_on_a_get_leaves_the_job_running(client, suffix):
    url = submit(client, ENDLESS)
    with under_way(client, "GET", url + suffix):
        eventually(lambda: client.get(url).json()["progress"])
    assert client.get(url, params={"wait": 1}).json()["state"] == "running"
    client.delete(url)


def test_stopping_server_ends_long_polls_and_events(tmp_path):
    with serving(tmp_path, "--workers", "1", env=environment(drain_s=PATIENCE_S)) as server:
        client = server.client
        submit(client, ENDLESS)
        url = submit(client)
        with under_way(client, "GET", f"{url}?wait=3600") as poll, client.stream("GET", f"{url}/events") as response:
            events = events_in(response)
            assert next(events)["state"] == "queued"
            server.process.terminate()
            assert list(events) == []
            with poll.makefile("rb") as answer:
                assert json.loads(answer.read().partition(b"\r\n\r\n")[2])["state"] == "queued"
        server.process.kill()


def test_metrics_count_jobs_by_state_and_verdict(client):
    before = metrics_of(client)
    upload(client)
    upload(client, model=b"no model")
    counted = "shapewright_job_duration_seconds_gcount"
    eventually(lambda: metrics_of(client)[counted,] == before[counted,] + 2)
    grown = {name: value - before.get(name, 0) for name, value in metrics_of(client).items()}

    assert (grown["shapewright_jobs", "succeeded"], grown["shapewright_jobs", "failed"]) == (1, 1)
    assert (grown["shapewright_verdicts", "identical"], grown["shapewright_verdicts", "different"]) == (1, 0)
    assert grown["shapewright_job_duration_seconds_bucket", "+Inf"] == 2
    assert grown["shapewright_job_duration_seconds_count",] == 2
    assert grown["shapewright_job_duration_seconds_sum",] == grown["shapewright_job_duration_seconds_gsum",] > 0
    assert (grown["shapewright_runs_total", "succeeded"], grown["shapewright_runs_total", "failed"]) == (1, 1)
    assert grown["shapewright_requests_total", "optimize", "200"] == 1


def test_not_ready_while_the_store_is_gone(tmp_path):
    with serving(tmp_path / "data") as server:
        assert server.client.get("/readyz").json() == {"status": "ok"}
        (tmp_path / "data").rename(tmp_path / "moved")
        (tmp_path / "data").touch()
        assert detail_of(server.client.get("/readyz"), 503, "not-ready")
        assert server.client.get("/healthz").status_code == 200


def test_server_out_of_file_descriptors_answers_503_and_its_job_goes_on(tmp_path):
    with serving(tmp_path) as server:
        client, process = server.client, server.process
        verifying(client, url := submit(client, ENDLESS))
        [job_process], limits = server.job_processes(), process.rlimit(psutil.RLIMIT_NOFILE)

        process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))  # The client's connection is open already.
        for response in (client.get(url), client.get("/v1/jobs"), upload(client)):
            detail_of(response, 503, "overloaded")
        let_end(job_process)
        process.rlimit(psutil.RLIMIT_NOFILE, limits)
        assert ended(client, url)["verdict"] == "inconclusive"
