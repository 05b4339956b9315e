"""Runs one command under a time limit, and measures it together with its descendants."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from pydantic import BaseModel

POLL_SECONDS = 0.2


class Step(BaseModel):
    exit_code: int | None
    """None after a time-out."""
    seconds: float
    cpu_seconds: float
    """Other work on the machine stretches this less than `seconds`."""
    peak_mebibytes: int
    last_line: str
    """What a command that failed printed last."""


def _family(root: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [root, *root.children(recursive=True)]
    return []


def _watch(root: psutil.Popen, deadline: float) -> tuple[float, int]:
    """Waits for the end or the deadline, and returns the CPU seconds and the peak of resident bytes."""
    cpu_seconds, peak = dict[int, float](), 0
    while root.poll() is None and time.monotonic() < deadline:
        resident = 0
        for process in _family(root):
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                cpu_seconds[process.pid] = times.user + times.system
                resident += process.memory_info().rss
        peak = max(peak, resident)
        time.sleep(POLL_SECONDS)
    return sum(cpu_seconds.values()), peak


def run_step(command: list[str | Path], timeout: float, variables: dict[str, str], cwd: Path | None = None) -> Step:
    with TemporaryDirectory() as scratch, Path(scratch, "log").open("w+", errors="replace") as log:
        # A command that is killed leaves its temporary files behind.
        environment = os.environ | variables | {"TMPDIR": scratch}
        start = time.monotonic()
        root = psutil.Popen(command, cwd=cwd, env=environment, stdout=log, stderr=subprocess.STDOUT)
        cpu_seconds, peak = _watch(root, start + timeout)
        exit_code, seconds = root.poll(), time.monotonic() - start
        if exit_code is None:
            for process in _family(root):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            root.wait()
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2][:300] if exit_code else ""
    return Step(
        exit_code=exit_code,
        seconds=round(seconds, 1),
        cpu_seconds=round(cpu_seconds, 1),
        peak_mebibytes=peak >> 20,
        last_line=last_line,
    )
