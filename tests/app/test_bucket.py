"""A bucket that pauses, refuses, loses replies or holds many jobs, and what the service asks of it."""

import secrets
import time
from contextlib import ExitStack
from threading import Event

import pytest

from app.jobs.bucket_storage import BucketStorage
from app.jobs.census import Census
from app.jobs.storage import StoreUnreachableError
from app.jobs.store import JobStore
from bench.s3_server import BUCKET
from tests.app.answers import answer_on, detail_of, ended, metrics_of, submit, under_way, unzip, upload, verifying
from tests.app.models import ENDLESS, MODEL
from tests.app.s3_proxy import LOSE_THE_REPLY, REFUSE, proxy_before
from tests.app.server import environment, eventually, free_port, let_end, serving, watch_peak_memory

MIB = 1 << 20


@pytest.fixture(scope="module")
def shared_proxy(s3):
    with proxy_before(s3) as proxy:
        yield proxy


@pytest.fixture
def proxy(shared_proxy):
    yield shared_proxy
    shared_proxy.fault = lambda request: None


@pytest.fixture(scope="module")
def prefix():
    return secrets.token_hex(4)


def serving_through(proxy, s3, folder, prefix, **settings):
    env = environment(store_url=f"s3://{BUCKET}/{prefix}", max_attempts=1, **settings) | s3.variables
    return serving(folder, env=env | {"AWS_ENDPOINT_URL": proxy.url})


@pytest.fixture(scope="module")
def service(s3, shared_proxy, prefix, tmp_path_factory):
    with serving_through(shared_proxy, s3, tmp_path_factory.mktemp("bucket"), prefix, lease_s=3) as server:
        yield server


def census_of(s3, prefix, scratch, monkeypatch):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return Census(JobStore(BucketStorage(f"s3://{BUCKET}/{prefix}", scratch), scratch))


def assert_all_is_unreachable(client, url):
    for path in (url, f"{url}?wait=60", f"{url}/bundle", "/v1/jobs", "/metrics"):
        assert "127.0.0.1" not in detail_of(client.get(path), 503, "store-unreachable")
    refused = upload(client, "/v1/jobs")
    assert "127.0.0.1" not in detail_of(refused, 503, "store-unreachable")
    assert refused.headers["Retry-After"]
    detail_of(client.get("/readyz"), 503, "not-ready")
    assert client.get("/healthz").status_code == client.get("/").status_code == 200


def test_paused_bucket_is_a_503_and_the_job_that_ends_meanwhile_keeps_its_result(s3, tmp_path):
    env = environment(store_url=f"s3://{BUCKET}/paused", store_timeout_s=3, max_attempts=1) | s3.variables
    with serving(tmp_path, env=env) as server:
        client = server.client
        with under_way(client, "POST", "/v1/optimize", files={"model": ("m.onnx", ENDLESS)}) as waiting:
            [job] = eventually(lambda: client.get("/v1/jobs").json().get("jobs"))
            start = verifying(client, url := f"/v1/jobs/{job['id']}")
            [process] = server.job_processes()
            with s3.paused():
                let_end(process)
                assert_all_is_unreachable(client, url)
            assert waiting.recv(12) == b"HTTP/1.1 200"

        job = ended(client, url)
        assert (job["state"], job["started_at"]) == ("succeeded", start)
        assert unzip(client.get(f"{url}/bundle")).testzip() is None


def test_bucket_that_is_gone_is_a_503_and_not_a_missing_file(s3, tmp_path, monkeypatch):
    for name, value in (s3.variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}).items():
        monkeypatch.setenv(name, value)
    storage = BucketStorage(f"s3://{BUCKET}/gone", tmp_path)
    for ask in (storage.read, storage.size, storage.names_in, storage.remove, storage.remove_folder):
        with pytest.raises(StoreUnreachableError):
            ask("jobs")


def test_503_from_the_bucket_is_ours_too(service, proxy):
    ended(service.client, url := submit(service.client))
    proxy.fault = lambda request: REFUSE
    assert_all_is_unreachable(service.client, url)


@pytest.mark.parametrize("record", ["job.json", "attempts/", "ended.json"])
def test_lost_reply_to_a_record_costs_nothing(service, proxy, record):
    lost = []

    def lose_the_first(request):
        if request.startswith("PUT") and record in request and not lost:
            lost.append(request)
            return LOSE_THE_REPLY
        return None

    proxy.fault = lose_the_first
    assert ended(service.client, submit(service.client))["verdict"] == "identical"
    eventually(lambda: proxy.requests.count(*lost) == 2)  # An ending can be read before its writer tries again.


def test_job_whose_record_arrives_after_its_503_runs(s3, service, proxy, prefix, tmp_path, monkeypatch):
    proxy.fault = lambda request: LOSE_THE_REPLY if request.startswith("PUT") and "job.json" in request else None
    detail_of(upload(service.client, "/v1/jobs", name="late.onnx"), 503, "store-unreachable")
    proxy.fault = lambda request: None

    jobs = eventually(lambda: service.client.get("/v1/jobs").json().get("jobs"))
    [job] = [job for job in jobs if job["model"] == "late.onnx"]
    census_of(s3, prefix, tmp_path, monkeypatch).sweep(retention_s=1e9)
    assert ended(service.client, f"/v1/jobs/{job['id']}")["verdict"] == "identical"


def test_waiters_of_one_job_share_the_reading_of_it(service, proxy):
    client = service.client
    verifying(client, url := submit(client, ENDLESS))
    with ExitStack() as stack:
        polls = [stack.enter_context(under_way(client, "GET", f"{url}?wait=3600")) for _ in range(20)]
        for stream in [stack.enter_context(under_way(client, "GET", f"{url}/events")) for _ in range(20)]:
            stream.recv(1)
        time.sleep(1)  # Each waiter first reads the job for itself.
        began, before = time.monotonic(), len(proxy.requests)
        time.sleep(2)
        per_second = (len(proxy.requests) - before) / (time.monotonic() - began)
        let_end(*service.job_processes())
        assert {answer_on(poll)[1]["state"] for poll in polls} == {"succeeded"}
    assert per_second < len(polls)


def test_start_reads_no_ended_job(s3, service, proxy, prefix, tmp_path):
    ended(service.client, submit(service.client))
    eventually(lambda: not s3.keys(f"{prefix}/unfinished/"))
    counts = {key: count for key, count in metrics_of(service.client).items() if key[0] == "shapewright_jobs"}

    with proxy_before(s3) as counter, serving_through(counter, s3, tmp_path, prefix) as second:
        eventually(lambda: any("uploads" in request for request in counter.requests))  # The sweep's last step.
        assert counts.items() <= metrics_of(second.client).items()
    assert [request for request in counter.requests if ".json" in request] == []


def test_memory_does_not_grow_with_an_upload(service):
    ended(service.client, submit(service.client))
    grown = watch_peak_memory(service.process)
    url = submit(service.client, parts=[("files", ("unused.bin", bytes(120 * MIB)))])
    assert ended(service.client, url)["state"] == "succeeded"
    assert grown() < 30 * MIB


def test_sweep_aborts_the_multipart_upload_of_a_killed_server(s3, proxy, tmp_path, monkeypatch):
    has_begun = Event()

    def hold_the_parts(request):
        if "partNumber" in request:
            has_begun.set()
            return REFUSE
        return REFUSE if request.startswith("DELETE") else None

    def uploads():
        return s3.client.list_multipart_uploads(Bucket=BUCKET, Prefix="killed/").get("Uploads", [])

    proxy.fault = hold_the_parts
    files = [("model", ("m.onnx", MODEL)), ("files", ("unused.bin", bytes(9 * MIB)))]
    with (
        serving_through(proxy, s3, tmp_path, "killed") as server,
        under_way(server.client, "POST", "/v1/jobs", files=files),
    ):
        has_begun.wait()
        server.process.kill()

    census = census_of(s3, "killed", tmp_path, monkeypatch)
    census.sweep(retention_s=1e9)
    assert len(uploads()) == 1, "another server might still be sending it"
    monkeypatch.setattr("app.jobs.census.age_s", lambda job_id: 25 * 3600)
    census.sweep(retention_s=1e9)
    assert (uploads(), s3.keys("killed/jobs/")) == ([], [])
