"""Runs one job in a process that can be killed."""

import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from app.jobs import forking
from app.jobs.model import Ending
from app.jobs.work import Assignment, work
from app.problems import problem

# The process's parent was killed, and with it the word on how the process ended.
_EXIT_CODE_UNKNOWN = 255

Tick = Callable[[str | None, float], bool]
"""Is told the stage and the fraction done, and says whether to go on."""


def run_in_process(assignment: Assignment, timeout_s: float, tick: Tick, tick_s: float) -> Ending | None:
    """None if the run was stopped from outside. Returns when the process is gone."""
    try:
        with forking.forked(work, assignment) as child:
            return _follow(child.line, timeout_s, tick, tick_s)
    except (EOFError, ConnectionError):
        return None if child.exit_code == _EXIT_CODE_UNKNOWN else _crashed(child.exit_code, assignment)


def _follow(line: Connection, timeout_s: float, tick: Tick, tick_s: float) -> Ending | None:
    stage, fraction = None, 0.0
    deadline, next_tick = time.monotonic() + timeout_s, time.monotonic() + tick_s
    while True:
        # What was said comes first: a tick may have waited long for the store, and the job ended meanwhile.
        if line.poll(max(min(next_tick, deadline) - time.monotonic(), 0)):
            if isinstance(said := line.recv(), Ending):
                return said
            stage, fraction = said
        elif time.monotonic() >= deadline:
            return _timed_out(timeout_s)
        elif tick(stage, fraction):
            next_tick = time.monotonic() + tick_s
        else:
            return None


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
