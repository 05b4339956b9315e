"""Chores that are done again and again in the background."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

# A chore can be cut off anywhere, as a kill would, so one that waits for a silent server need not hold up a stop.
_PATIENCE_S = 1

logger = logging.getLogger(__name__)


@contextmanager
def repeating(chore: Callable[[], None], interval_s: float, what: str, *, at_once: bool = True) -> Iterator[None]:
    """A failure is logged, and the chore is tried again at its next turn."""
    done = Event()

    def repeat() -> None:
        pause = 0 if at_once else interval_s
        while not done.wait(pause):
            pause = interval_s
            try:
                chore()
            except Exception as error:
                logger.warning("Could not %s: %s: %s", what, type(error).__name__, error)

    thread = Thread(target=repeat, name=what, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_PATIENCE_S)
