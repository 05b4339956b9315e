"""What a full bucket, many waiters and large requests cost the server: `python -m bench.service_cost [PART...]`.

For Linux. `weed` and `redis-server` must be on the PATH.
"""

import argparse
import json
import re
import resource
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from bench.corpus import CASES
from bench.load_cluster import Cluster
from bench.s3_server import BUCKET, S3Server, s3_server

_MIB = 1 << 20
_STORED_JOBS = 10_000
_WAITERS = 1000
_SETTLING_S, _WATCHED_S = 15, 20
_GRAPH = json.loads((CASES / "center.graph.json").read_text())
_MODEL = ("model", ("center.json", json.dumps(_GRAPH)))


@contextmanager
def _service(folder: Path, s3: S3Server | None, prefix: str) -> Iterator[tuple[Cluster, httpx.Client]]:
    store = {"SHAPEWRIGHT_STORE_URL": f"s3://{BUCKET}/{prefix}", **s3.variables} if s3 else {}
    with (
        TemporaryDirectory(dir=folder) as own,
        closing(Cluster(Path(own), store)) as cluster,
        httpx.Client(base_url=cluster.url, timeout=600, trust_env=False) as client,
    ):
        yield cluster, client


def _seconds(action: Callable[[], object]) -> str:
    began = time.monotonic()
    action()
    return f"{time.monotonic() - began:.1f} s"


def full_bucket(folder: Path, s3: S3Server) -> None:
    """The jobs are copies of one, and have no summaries yet, as after an upgrade: the dearest case."""
    with _service(folder, s3, "full") as (cluster, client):
        empty = _seconds(cluster.start_server)
        first = client.post("/v1/optimize", files=[_MODEL]).headers["Shapewright-Job-Id"]
        cluster.stop_server()
        keys = [f"full/jobs/{first}/{record}" for record in ("job.json", "ended.json")]
        records = {key: s3.client.get_object(Bucket=BUCKET, Key=key)["Body"].read().decode() for key in keys}

        def copy(number: int) -> None:
            job_id = f"{first[:-8]}{number:08x}"
            for key, record in records.items():
                s3.client.put_object(Bucket=BUCKET, Key=key.replace(first, job_id), Body=record.replace(first, job_id))

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(copy, range(_STORED_JOBS - 1)))
        print(f"{_STORED_JOBS} jobs in a bucket: ready in {_seconds(cluster.start_server)} (empty: {empty})")
        for path in ("/v1/jobs", "/metrics"):
            print(f"  {path} in {_seconds(partial(client.get, path))}")
        print(f"  stopped in {_seconds(cluster.stop_server)}")


def idle_waiters(folder: Path, s3: S3Server | None, jobs: int) -> None:
    """Half are long polls and half are event streams. With a broker and no worker, the jobs stay queued."""
    with _service(folder, s3, f"idle-{jobs}") as (cluster, client), ExitStack() as connections:
        cluster.start_broker()
        cluster.start_server()
        urls = [client.post("/v1/jobs", files=[_MODEL]).headers["Location"] for _ in range(jobs)]
        for number in range(_WAITERS):
            path = urls[number % jobs] + ("/events" if number % 2 else "?wait=3600")
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", cluster.port)))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        time.sleep(_SETTLING_S)
        cluster.server.cpu_percent()
        time.sleep(_WATCHED_S)
        where = "bucket" if s3 else "folder"
        print(f"{_WAITERS} waiters of {jobs} jobs in a {where}: {cluster.server.cpu_percent():.1f}% of a core")


def large_requests(folder: Path, s3: S3Server) -> None:
    numbers = [0.123456789] * (50 * _MIB // 12)
    constant = {"name": "large", "type": "Const", "shape": [len(numbers)], "data": numbers}
    graph = _GRAPH | {"layers": [*_GRAPH["layers"], constant]}
    companion = ("files", ("large.bin", bytes(260 * _MIB)))
    with _service(folder, s3, "large") as (cluster, client):
        cluster.start_server()
        client.post("/v1/graphs/optimize", json={"graph": _GRAPH}).raise_for_status()
        process = Path(f"/proc/{cluster.server.pid}")

        def peak_mib() -> int:
            return int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) // 1024

        for what, send in {
            "50 MiB of graph JSON": partial(client.post, "/v1/graphs/optimize", json={"graph": graph}),
            "An upload of 260 MiB": partial(client.post, "/v1/optimize", files=[_MODEL, companion]),
        }.items():
            (process / "clear_refs").write_text("5")  # Resets the peak.
            before = peak_mib()
            send().raise_for_status()
            print(f"{what}: the server grows by {peak_mib() - before} MiB")


_PARTS: dict[str, Callable[[Path, S3Server], None]] = {
    "requests": large_requests,
    "waiters-of-one": lambda folder, s3: idle_waiters(folder, s3, jobs=1),
    "waiters-of-many": lambda folder, s3: idle_waiters(folder, s3, jobs=_WAITERS),
    "waiters-in-folder": lambda folder, _: idle_waiters(folder, None, jobs=_WAITERS),
    "bucket": full_bucket,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(_PARTS), help=f"any of {', '.join(_PARTS)}")
    parts = [_PARTS[name] for name in parser.parse_args().parts]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, s3_server(Path(scratch)) as server:
        for part in parts:
            part(Path(scratch), server)
