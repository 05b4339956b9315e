"""Measures a whole command, from its start to its exit, with the processes that it starts."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SHAPEWRIGHT = (sys.executable, "-m", "shapewright")
MEMORY_CAP_BYTES = 4 << 30
TIME_CAP_S = 60
_SAMPLE_EVERY_S = 0.05
_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "SHAPEWRIGHT_COMPILE_CACHE_BYTES": "0"}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    own_cpu_seconds: float
    """Of the command and its forks. Other programs that it starts, such as a compiler, are left out."""
    own_peak_bytes: int


class _Usage:
    """What a process and its descendants have been seen to use."""

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self.peak_bytes = self.own_peak_bytes = 0
        self.own_cpu_seconds: dict[int, float] = {}

    def sample(self) -> None:
        with suppress(psutil.Error, OSError):  # A process may end at any moment.
            # The proportional size counts a page that forks share only once.
            sizes = {each: each.memory_full_info().pss for each in (self._root, *self._root.children(recursive=True))}
            own = [process for process in sizes if process.cmdline() == self._root.cmdline()]
            self.own_cpu_seconds |= {process.pid: sum(process.cpu_times()[:2]) for process in own}
            self.own_peak_bytes = max(self.own_peak_bytes, sum(map(sizes.__getitem__, own)), self._peak_of_root())
            self.peak_bytes = max(self.peak_bytes, self.own_peak_bytes, sum(sizes.values()))

    def _peak_of_root(self) -> int:
        """The kernel's record, which also holds a peak between two samples."""
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._root.pid}/status").read_text())
        return int(found[1]) << 10 if found else 0


def run_measured(
    command: Sequence[str | Path], time_cap_s: float = TIME_CAP_S, exit_codes: Collection[int] = (0,)
) -> Measurement | None:
    """None if the command passes a cap, or exits with another code."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    with (
        subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | _ENVIRONMENT) as child,
        ThreadPoolExecutor(1) as waiter,
    ):
        usage = _Usage(psutil.Process(child.pid))
        ended = waiter.submit(lambda: (child.wait(), time.perf_counter()))
        while not wait([ended], _SAMPLE_EVERY_S).done:
            usage.sample()
            if time.perf_counter() - start > time_cap_s or usage.peak_bytes > MEMORY_CAP_BYTES:
                child.terminate()
    code, end = ended.result()
    if code not in exit_codes:
        return None
    return Measurement(end - start, usage.peak_bytes, sum(usage.own_cpu_seconds.values()), usage.own_peak_bytes)
