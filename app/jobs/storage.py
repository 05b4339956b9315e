"""What the job store needs of the place where its bytes lie."""

from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Protocol

from app.problems import ProblemError, problem

CHUNK_BYTES = 1 << 20


class StoreUnreachableError(ProblemError):
    def __init__(self) -> None:
        detail = "The store does not answer. Try again later."
        super().__init__(problem("store-unreachable", detail, HTTPStatus.SERVICE_UNAVAILABLE))


class Storage(Protocol):
    """Names are relative, with slashes. Reading one that is not there is a `FileNotFoundError`."""

    poll_s: float
    """How often it can be asked the same question without being a burden."""

    def read(self, name: str) -> bytes: ...

    def chunks(self, name: str, span: range) -> Iterator[bytes]: ...

    def size(self, name: str) -> int: ...

    def names_in(self, folder: str) -> list[str]:
        """Empty if there is no such folder."""

    def write(self, name: str, data: bytes) -> None:
        """Replaces the file in one step. It need not outlast a power cut."""

    def create(self, name: str, data: bytes) -> None:
        """Makes the file in one step, for good. One that is there with other bytes is a `FileExistsError`."""

    def remove(self, name: str) -> None:
        """A file, if it is there."""

    def remove_folder(self, folder: str) -> None:
        """With all that is in it, if it is there."""

    def local(self, folder: str) -> Path:
        """Where this process works on the folder's files."""

    def publish(self, folder: str) -> None:
        """Stores, for good, what was written under `local(folder)`."""

    def fetch(self, folder: str, scratch: Path) -> Path:
        """The folder on a disk: where it lies, or copied into `scratch`."""

    def copy_to(self, name: str, path: Path) -> None:
        """To a path under `local`. Neither file may be changed afterwards."""

    def drop_partial_files(self, folder: str, is_abandoned: Callable[[str], bool]) -> None:
        """What is left of files that were never stored whole, where `remove_folder` does not reach it."""
