"""Keeps two supervisors from running the same job. A claim lapses when its holder dies."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from threading import Event
from typing import Protocol

from app.jobs.locks import try_lock


class Claims(Protocol):
    def claim(self, job_id: str) -> AbstractContextManager[Event | None]:
        """None if another has the job. Otherwise an event, which is set should another take it over."""


class FileClaims:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def claim(self, job_id: str) -> Iterator[Event | None]:
        with try_lock(self._folder / job_id) as is_held:
            yield Event() if is_held else None
