"""Runs one job in a process that can be killed."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing import forkserver
from multiprocessing.connection import Connection

from pebble import ProcessExpired, concurrent

from app.jobs.model import Ending
from app.jobs.work import Assignment, work
from app.problems import problem

_TICK_S = 0.1
_EXIT_PATIENCE_S = 5
# Asked to end from outside, as a service manager asks every process. The forkserver's own end shows as 255.
_EXIT_CODES_OF_SHUTDOWN = (-signal.SIGTERM, 255)

_context = multiprocessing.get_context("forkserver")
# Pebble's annotations call this argument `mp_context`, but its code ignores that name and would fork this process.
_start_work = concurrent.process(context=_context)(work)  # type: ignore[call-overload]

Tick = Callable[[str | None, float], bool]
"""Is told the stage and the fraction done, and says whether to go on."""


def start_forkserver() -> None:
    """Starts the process that pays for the heavy imports once, and from which every job is forked."""
    # Otherwise it would import `app` or `core` from the working directory, where a user may have their own.
    os.environ["PYTHONSAFEPATH"] = "1"
    # NumPy would take a stack and a buffer for each core, and they count towards a job's memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "4")
    # Each child imports the main script again, and that imports the command line.
    _context.set_forkserver_preload(["core.preload", "pebble.concurrent", "app.jobs.work", "app.cli.main"])
    forkserver.ensure_running()


def run_in_process(assignment: Assignment, timeout_s: float, tick: Tick) -> Ending | None:
    """None if the run was stopped, by `tick` or by a shutdown. Returns when the process is gone."""
    line, far_end = _context.Pipe()
    with line:
        with far_end:
            future: Future[Ending] = _start_work(assignment, far_end)
        deadline = time.monotonic() + timeout_s
        has_exited = False
        try:
            has_exited = _follow(line, deadline, tick)
        finally:
            if not has_exited:
                future.cancel()
                _wait_for_exit(line)

    if not has_exited:
        return _timed_out(timeout_s) if time.monotonic() >= deadline else None
    try:
        return future.result()
    except ProcessExpired as crash:
        return None if crash.exitcode in _EXIT_CODES_OF_SHUTDOWN else _crashed(crash.exitcode, assignment)


def _follow(line: Connection, deadline: float, tick: Tick) -> bool:
    """Whether the process came to its own end."""
    stage, fraction = None, 0.0
    next_tick = time.monotonic() + _TICK_S
    while (now := time.monotonic()) < deadline:
        if now >= next_tick:
            if not tick(stage, fraction):
                break
            next_tick = time.monotonic() + _TICK_S
        elif line.poll(next_tick - now):
            try:
                stage, fraction = line.recv()
            except EOFError:
                return True
    return False


def _wait_for_exit(line: Connection) -> None:
    try:
        while line.poll(_EXIT_PATIENCE_S):
            line.recv()
    except EOFError:
        return


def _timed_out(timeout_s: float) -> Ending:
    detail = (
        f"The job ran for longer than {timeout_s:g} seconds (SHAPEWRIGHT_JOB_TIMEOUT_S). "
        "Try it with smaller `samples`, or without verification."
    )
    return Ending(error=problem("job-timed-out", detail))


def _crashed(exit_code: int, assignment: Assignment) -> Ending:
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
    detail = (
        f"The job's process died ({cause}): the model crashed a runtime, or needs more memory than the machine has "
        f"or than the {assignment.memory_bytes:,} bytes of SHAPEWRIGHT_JOB_MEMORY_BYTES. Try it without verification."
    )
    return Ending(error=problem("job-crashed", detail))
