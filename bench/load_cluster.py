"""The service that the benchmarks run against, on loopback, and what can be done to its processes."""

import os
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

_SHAPEWRIGHT = str(Path(sys.executable).with_name("shapewright"))
_CELERY_WORKERS = 2
_START_S = 60


class Cluster:
    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self.kills: Counter[str] = Counter()
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = folder
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SHAPEWRIGHT_")}
        self._environment = inherited | dict(variables)
        self._started: list[psutil.Popen] = []
        self._workers: list[psutil.Popen] = []
        self.server: psutil.Popen

    def start_broker(self) -> None:
        port = _free_port()
        self._run("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        self._environment |= {"SHAPEWRIGHT_BROKER_URL": f"redis://127.0.0.1:{port}/0", "SHAPEWRIGHT_LEASE_S": "5"}

    def start_workers(self) -> None:
        self._workers = [self._run_worker(number) for number in range(_CELERY_WORKERS)]

    def start_server(self) -> None:
        """Returns once it is ready."""
        self.server = self._run(_SHAPEWRIGHT, "serve", "--port", str(self.port), "--data-dir", "api")
        deadline = time.monotonic() + _START_S
        with httpx.Client(base_url=self.url, trust_env=False) as client:
            while self.server.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get("/readyz").is_success:
                        return
                time.sleep(0.1)
        raise SystemExit(f"The server did not start:\n{(self._folder / 'log').read_text()}")

    def stop_server(self) -> None:
        """As systemd does it: the signal goes to all of the server's processes at once."""
        for process in (self.server, *self.server.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        self.server.wait()

    def kill_a_job_process(self, chance: random.Random) -> None:
        with suppress(psutil.NoSuchProcess):
            # A job's process is a child of its supervisor's forkserver.
            helpers = [helper for supervisor in self._workers or [self.server] for helper in supervisor.children()]
            if jobs := [job for helper in helpers for job in helper.children()]:
                chance.choice(jobs).kill()
                self.kills["job processes"] += 1

    def replace_a_worker(self) -> None:
        if self._workers:
            number = self.kills["workers"] % len(self._workers)
            self._workers[number].kill()
            self._workers[number].wait()
            self._workers[number] = self._run_worker(number)
            self.kills["workers"] += 1

    def close(self) -> None:
        for process in reversed(self._started):
            if process.poll() is None:
                process.kill()
                process.wait()

    def _run_worker(self, number: int) -> psutil.Popen:
        return self._run(_SHAPEWRIGHT, "worker", "--data-dir", f"worker-{number}")

    def _run(self, *command: str) -> psutil.Popen:
        with (self._folder / "log").open("a") as log:
            process = psutil.Popen(
                command, cwd=self._folder, env=self._environment, stdout=log, stderr=subprocess.STDOUT
            )
        self._started.append(process)
        return process


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
