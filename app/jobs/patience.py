"""Waiting for a store that is away, so that a run loses neither its attempt nor its result."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from app.jobs.storage import Storage
from app.problems import is_temporary

_PAUSE_S = 0.5

logger = logging.getLogger(__name__)


def patient(storage: Storage, may_wait: Callable[[], bool]) -> Storage:
    """The same storage, but each call is repeated until it gets through, or `may_wait` says no."""
    return cast(Storage, _Patient(storage, may_wait))


class _Patient:
    def __init__(self, storage: Storage, may_wait: Callable[[], bool]) -> None:
        self._storage, self._may_wait = storage, may_wait

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._storage, name)
        return partial(patiently, self._may_wait, found) if callable(found) else found


def patiently(may_wait: Callable[[], bool], action: Callable[..., Any], *arguments: Any) -> Any:
    has_waited = False
    while True:
        try:
            return action(*arguments)
        except Exception as error:
            if not (is_temporary(error) and may_wait()):
                raise
            if not has_waited:
                logger.warning("A job waits: %s", error)
        has_waited = True
        time.sleep(_PAUSE_S)
