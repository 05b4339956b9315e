"""What `bench.load` does to the service while its clients wait."""

import random
import threading
import time
from dataclasses import dataclass

from bench.load_cluster import Cluster
from bench.s3_server import S3Server

_JOB_KILL_INTERVAL_S = 1
_WORKER_KILL_INTERVAL_S = 15
_CALM_S = 20
PAUSE_S = 15


@dataclass(frozen=True)
class Span:
    """By `time.time()`, on which all processes agree."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def overlaps(self, other: "Span", lasting_s: float = 0) -> bool:
        return self.start <= other.end + lasting_s and other.start <= self.end


class Troubles:
    def __init__(self, cluster: Cluster, s3: S3Server | None) -> None:
        self._cluster, self._s3 = cluster, s3
        self.done = threading.Event()
        self.pauses: list[Span] = []
        self.restarts: list[Span] = []

    def kill_processes(self, chance: random.Random) -> None:
        last_replaced = time.monotonic()
        while not self.done.wait(_JOB_KILL_INTERVAL_S):
            self._cluster.kill_a_job_process(chance)
            if time.monotonic() - last_replaced >= _WORKER_KILL_INTERVAL_S:
                self._cluster.replace_a_worker()
                last_replaced = time.monotonic()

    def pause_and_restart(self) -> None:
        """In turn, so that each 503 has one possible cause."""
        while not self.done.wait(_CALM_S):
            start = time.time()
            if self._s3 and len(self.pauses) <= len(self.restarts):
                with self._s3.paused():
                    time.sleep(PAUSE_S)
                self.pauses.append(Span(start, time.time()))
            else:
                self._cluster.stop_server()
                self._cluster.start_server()
                self.restarts.append(Span(start, time.time()))
