"""Mixed jobs from many clients, while processes are killed, S3 is paused and the server restarts.

`python -m bench.load [--celery] [--folder]` starts all that it needs on loopback; `weed` and `redis-server` must be on
the PATH. It exits with 1 if a job is lost, a 5xx is not a pause's 503, or /healthz is slow.
"""

import argparse
import multiprocessing
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http import HTTPStatus
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx
from prometheus_client.parser import text_string_to_metric_families

from bench.load_client import PatientClient, Reply
from bench.load_cluster import Cluster
from bench.load_jobs import CRASHED, INTERRUPTED, RIGHT_ENDINGS, Order, mixed_orders, see_through
from bench.load_troubles import PAUSE_S, Span, Troubles
from bench.s3_server import BUCKET, s3_server

_PROBE_INTERVAL_S = 0.05
_SLOWEST_P99_S = 0.1
_SLOWEST_503_S = 10
_RECOVERY_S = 2
"""For the server to learn that the bucket answers again."""


def _probe(url: str, stop_file: Path) -> list[float]:
    """Runs in a process of its own, so that the clients' threads are not what it measures."""
    seconds = []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        while not stop_file.exists():
            with suppress(httpx.NetworkError, httpx.RemoteProtocolError):  # The server restarts.
                seconds.append(client.get("/healthz").raise_for_status().elapsed.total_seconds())
            time.sleep(_PROBE_INTERVAL_S)
    return seconds


def _send_all(url: str, orders: list[Order], clients: int, deadline: float) -> tuple[Counter[str], list[Reply]]:
    """How the jobs ended, and every reply."""
    with httpx.Client(base_url=url, timeout=300, trust_env=False, limits=httpx.Limits()) as http:
        client = PatientClient(http, deadline)
        with ThreadPoolExecutor(clients) as threads:
            return Counter(threads.map(lambda order: see_through(client, order), orders)), client.replies


def _left_unfinished(url: str, deadline: float) -> int:
    """An upload that got a 503 may have become a job all the same, for which no client waits."""
    while True:
        families = text_string_to_metric_families(httpx.get(f"{url}/metrics", timeout=60, trust_env=False).text)
        [jobs] = (family.samples for family in families if family.name == "shapewright_jobs")
        left = sum(int(count.value) for count in jobs if count.labels["state"] in ("queued", "running"))
        if not left or time.time() > deadline:
            return left
        time.sleep(1)


def _judge_endings(endings: Counter[str], unfinished: int, kills: Counter[str]) -> bool:
    faults = unfinished + sum(count for ending, count in endings.items() if ending not in RIGHT_ENDINGS)
    print("Killed:", ", ".join(f"{count} {what}" for what, count in kills.items()) or "nothing")
    for ending, count in endings.most_common():
        print(f"{count:>6}  {ending}")
    print(f"Lost or wrong: {faults}")
    # More such failures than kills would be the service's own doing.
    return not faults and endings[CRASHED] <= kills["job processes"] and endings[INTERRUPTED] <= kills["workers"]


def _judge_replies(replies: list[Reply], pauses: list[Span], restarts: list[Span]) -> bool:
    unanswered = [reply for reply in replies if reply.status is None]
    dropped = [reply for reply in unanswered if not any(map(reply.span.overlaps, restarts))]
    errors = [reply for reply in replies if (reply.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR]
    # A long poll may have begun before the pause.
    waits = [
        reply.span.end - max(reply.span.start, pause.start)
        for reply in errors
        for pause in pauses
        if reply.status == HTTPStatus.SERVICE_UNAVAILABLE
        and Span(reply.span.end, reply.span.end).overlaps(pause, _RECOVERY_S)
    ]
    slowest_restart = max((restart.seconds for restart in restarts), default=0)
    print(f"S3 paused {len(pauses)} times for {PAUSE_S} s; {len(restarts)} restarts, of up to {slowest_restart:.1f} s")
    print(
        f"{len(replies) - len(unanswered)} replies: {len(waits)} were a pause's 503, after at most "
        f"{max(waits, default=0):.1f} s, and {len(errors) - len(waits)} another 5xx"
    )
    print(f"Connections refused or closed: {len(unanswered) - len(dropped)} in a restart, {len(dropped)} otherwise")
    return len(errors) == len(waits) and not dropped and max(waits, default=0) < _SLOWEST_503_S


def _judge_probes(probes: list[float]) -> bool:
    p99 = quantiles(probes, n=100, method="inclusive")[-1]
    print(
        f"/healthz, {len(probes)} probes: median {median(probes) * 1000:.1f} ms, "
        f"99th percentile {p99 * 1000:.1f} ms, slowest {max(probes) * 1000:.1f} ms"
    )
    return p99 < _SLOWEST_P99_S


def run(arguments: argparse.Namespace, folder: Path) -> bool:
    chance = random.Random(arguments.seed)
    orders = mixed_orders(arguments.jobs, chance)
    with multiprocessing.Pool(1) as prober, ExitStack() as stack:
        s3 = None if arguments.folder else stack.enter_context(s3_server(folder))
        variables = {"SHAPEWRIGHT_STORE_URL": f"s3://{BUCKET}/load" if s3 else str(folder / "store")}
        # Where no worker is killed, no attempt may be used up: a restart or a pause that cost one would fail its job.
        variables |= {} if arguments.celery else {"SHAPEWRIGHT_MAX_ATTEMPTS": "1"}
        cluster = stack.enter_context(closing(Cluster(folder, variables | (s3.variables if s3 else {}))))
        if arguments.celery:
            cluster.start_broker()
            cluster.start_workers()
        cluster.start_server()

        troubles, started = Troubles(cluster, s3), time.time()
        probing = prober.apply_async(_probe, (cluster.url, folder / "stop"))
        with ThreadPoolExecutor() as threads:
            troubling = [threads.submit(troubles.kill_processes, chance), threads.submit(troubles.pause_and_restart)]
            try:
                endings, replies = _send_all(cluster.url, orders, arguments.clients, started + arguments.seconds)
            finally:
                troubles.done.set()
                (folder / "stop").touch()
            print(f"{len(orders)} jobs from {arguments.clients} clients in {time.time() - started:.0f} s")
        for trouble in troubling:
            trouble.result()
        time.sleep(_RECOVERY_S)
        verdicts = [
            _judge_endings(endings, _left_unfinished(cluster.url, started + arguments.seconds), cluster.kills),
            _judge_replies(replies, troubles.pauses, troubles.restarts),
            _judge_probes(probing.get()),
        ]
    return all(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--celery", action="store_true", help="start redis-server and two workers, and kill those too")
    parser.add_argument("--folder", action="store_true", help="keep the jobs in a folder, and so pause nothing")
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=900, help="after which unfinished jobs count as lost")
    parser.add_argument("--seed", type=int, default=0)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        raise SystemExit(0 if run(parser.parse_args(), Path(scratch)) else 1)
