"""What the job store needs of the place where its bytes lie."""

from pathlib import Path
from typing import BinaryIO, Protocol


class Storage(Protocol):
    """Names are relative, with slashes. Reading one that is not there is a `FileNotFoundError`."""

    def read(self, name: str) -> bytes: ...

    def open(self, name: str) -> BinaryIO: ...

    def size(self, name: str) -> int: ...

    def names_in(self, folder: str) -> list[str]:
        """Empty if there is no such folder."""

    def write(self, name: str, data: bytes) -> None:
        """Replaces the file in one step. It need not outlast a power cut."""

    def create(self, name: str, data: bytes) -> None:
        """Makes the file in one step, for good. If it is there already, that is a `FileExistsError`."""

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
