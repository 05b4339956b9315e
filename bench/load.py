"""Mixed jobs from many clients while processes are killed: `python -m bench.load [--celery]`.

It starts its own server on loopback, and exits with 1 if a job is lost, a reply is a 5xx or /healthz is slow.
"""

import argparse
import multiprocessing
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx

from bench.load_cluster import Cluster
from bench.load_jobs import KILLED, RIGHT_ENDINGS, Order, mixed_orders, see_through

_JOB_KILL_INTERVAL_S = 1
_WORKER_KILL_INTERVAL_S = 15
_PROBE_INTERVAL_S = 0.05
_SLOWEST_P99_S = 0.1


def _probe(url: str, stop_file: Path) -> list[float]:
    """Runs in a process of its own, so that the clients' threads are not what it measures."""
    seconds = []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        while not stop_file.exists():
            seconds.append(client.get("/healthz").raise_for_status().elapsed.total_seconds())
            time.sleep(_PROBE_INTERVAL_S)
    return seconds


def _kill_until(done: threading.Event, cluster: Cluster, chance: random.Random) -> None:
    last_replaced = time.monotonic()
    while not done.wait(_JOB_KILL_INTERVAL_S):
        cluster.kill_a_job_process(chance)
        if time.monotonic() - last_replaced >= _WORKER_KILL_INTERVAL_S:
            cluster.replace_a_worker()
            last_replaced = time.monotonic()


def _send_all(url: str, orders: list[Order], clients: int, deadline: float) -> tuple[Counter[str], list[int]]:
    """How the jobs ended, and the status of every reply."""
    statuses: list[int] = []
    waiting = orders[::-1]

    def be_a_client() -> Counter[str]:
        endings: Counter[str] = Counter()
        hooks = {"response": [lambda response: statuses.append(response.status_code)]}
        with httpx.Client(base_url=url, timeout=120, trust_env=False, event_hooks=hooks) as client:
            while True:
                try:
                    order = waiting.pop()
                except IndexError:
                    return endings
                endings[see_through(client, order, deadline)] += 1

    with ThreadPoolExecutor(clients) as threads:
        running = [threads.submit(be_a_client) for _ in range(clients)]
        return sum((client.result() for client in running), Counter()), statuses


def run(arguments: argparse.Namespace, folder: Path) -> bool:
    chance, done = random.Random(arguments.seed), threading.Event()
    orders = mixed_orders(arguments.jobs, chance)
    with multiprocessing.Pool(1) as prober, closing(Cluster(folder)) as cluster, ThreadPoolExecutor(1) as killer:
        cluster.start(arguments.celery)
        probing = prober.apply_async(_probe, (cluster.url, folder / "stop"))
        killing = killer.submit(_kill_until, done, cluster, chance)
        started = time.monotonic()
        try:
            endings, statuses = _send_all(cluster.url, orders, arguments.clients, started + arguments.seconds)
        finally:
            done.set()
            (folder / "stop").touch()
        seconds, probes = time.monotonic() - started, probing.get()
        killing.result()

    faults = sum(count for ending, count in endings.items() if ending not in RIGHT_ENDINGS)
    server_errors = sum(status >= HTTPStatus.INTERNAL_SERVER_ERROR for status in statuses)
    p99 = quantiles(probes, n=100, method="inclusive")[-1]
    print(f"{len(orders)} jobs from {arguments.clients} clients in {seconds:.0f} s")
    print("Killed:", ", ".join(f"{count} {what}" for what, count in cluster.kills.items()) or "nothing")
    for ending, count in endings.most_common():
        print(f"{count:>6}  {ending}")
    print(f"Lost or wrong: {faults}. 5xx: {server_errors} of {len(statuses)} replies")
    print(
        f"/healthz, {len(probes)} probes: median {median(probes) * 1000:.1f} ms, "
        f"99th percentile {p99 * 1000:.1f} ms, slowest {max(probes) * 1000:.1f} ms"
    )
    # More such failures than kills would be crashes of the service's own.
    is_explained = endings[KILLED] <= cluster.kills.total()
    return not faults and not server_errors and is_explained and p99 < _SLOWEST_P99_S


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--celery", action="store_true", help="start redis-server and two workers, and kill those too")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=900, help="after which unfinished jobs count as lost")
    parser.add_argument("--seed", type=int, default=0)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        raise SystemExit(0 if run(parser.parse_args(), Path(scratch)) else 1)
