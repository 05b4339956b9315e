"""Storage in a folder, which several machines may have mounted."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from app.jobs.storage import CHUNK_BYTES


class FolderStorage:
    poll_s = 0.1

    def __init__(self, root: Path) -> None:
        self._root = root
        (root / "jobs").mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def chunks(self, name: str, span: range) -> Iterator[bytes]:
        with (self._root / name).open("rb") as file:
            file.seek(span.start)
            for start in span[::CHUNK_BYTES]:
                yield file.read(min(CHUNK_BYTES, span.stop - start))

    def size(self, name: str) -> int:
        return (self._root / name).stat().st_size

    def names_in(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._root / folder)  # noqa: PTH208 - A Path for each of many names is slow.
        except FileNotFoundError:
            if self._root.is_dir():
                return []
            raise

    def write(self, name: str, data: bytes) -> None:
        with self._draft(name, data) as draft:
            draft.replace(self._root / name)

    def create(self, name: str, data: bytes) -> None:
        with self._draft(name, data) as draft:
            _flush(draft)
            # Unlike a rename, a link refuses to replace a file.
            try:
                (self._root / name).hardlink_to(draft)
            except FileExistsError:
                if self.read(name) != data:
                    raise
        _flush(draft.parent)

    def remove(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def remove_folder(self, folder: str) -> None:
        shutil.rmtree(self._root / folder, ignore_errors=True)

    def local(self, folder: str) -> Path:
        return self._root / folder

    def publish(self, folder: str) -> None:
        path = self._root / folder
        for written in (*path.rglob("*"), path, path.parent):
            _flush(written)

    def fetch(self, folder: str, scratch: Path) -> Path:
        return self._root / folder

    def copy_to(self, name: str, path: Path) -> None:
        path.hardlink_to(self._root / name)

    def drop_partial_files(self, folder: str, is_abandoned: Callable[[str], bool]) -> None:
        """Here they lie in their folders like any other."""

    @contextmanager
    def _draft(self, name: str, data: bytes) -> Iterator[Path]:
        draft = (self._root / name).with_name(f".{secrets.token_hex(8)}.draft")
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            draft.write_bytes(data)
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
