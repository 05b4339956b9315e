"""Forks jobs' processes from one that has paid for the heavy imports."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import RLock, Thread
from typing import Any, TypeVar

_Task = TypeVar("_Task")
_context = multiprocessing.get_context("forkserver")
# Starting a process also asks the others for their exit codes, and each can be read only once.
_lock = RLock()


@dataclass
class Child:
    line: Connection
    exit_code: int = 0
    """Known once it is gone."""


@contextmanager
def forked(function: Callable[[_Task, Connection], None], task: _Task) -> Iterator[Child]:
    """The function gets the other end of the child's line. Leaving the block kills what still runs."""
    line, far_end = _context.Pipe()
    process = _context.Process(target=function, args=(task, far_end), daemon=True)
    with line:
        with far_end, _lock:
            ensure_forkserver()
            process.start()
        child = Child(line)
        try:
            yield child
        finally:
            with _lock:
                if process.is_alive():
                    process.kill()
            wait([process.sentinel])
            with _lock:
                process.join()
                child.exit_code = process.exitcode or 0
                process.close()


def ensure_forkserver() -> None:
    # Otherwise it would import `app` or `core` from the working directory, where a user may have their own.
    os.environ["PYTHONSAFEPATH"] = "1"
    # NumPy would take a stack and a buffer for each core, and they count towards a job's memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "4")
    # Each child imports the main script again, and that imports the command line.
    _context.set_forkserver_preload(["core.preload", "app.jobs.work", "app.cli.main"])
    with _lock:
        _give_up_a_lost_socket()
        resource_tracker.ensure_running()  # Beforehand, since starting it unblocks the signals.
        # systemd and a terminal signal every process of a service, and only the supervisor is to decide when a job
        # stops. Blocked signals stay blocked in all descendants, runtimes and compilers too.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _give_up_a_lost_socket() -> None:
    """Temp cleaners remove the forkserver's socket, and Python has no public way to start another."""
    server: Any = forkserver._forkserver
    address = server._forkserver_address
    if address is None or address.startswith("\0") or Path(address).exists():
        return
    os.close(server._forkserver_alive_fd)  # It ends after the last of its jobs.
    Thread(target=os.waitpid, args=(server._forkserver_pid, 0), daemon=True).start()
    server._forkserver_address = server._forkserver_alive_fd = server._forkserver_pid = None
    tempfile.tempdir = multiprocessing.current_process()._config["tempdir"] = None  # type: ignore[attr-defined]
