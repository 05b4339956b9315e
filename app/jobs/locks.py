"""File locks, which the system releases however their holder ends."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Whether the lock was free. Its file is there only while it is held, or if its holder was killed."""
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file since it was opened here.
            is_held = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        try:
            yield is_held
        finally:
            if is_held:
                path.unlink(missing_ok=True)


@contextmanager
def own_scratch(parent: Path) -> Iterator[Path]:
    """A folder for this process alone. Those that killed processes left behind are removed."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in parent.glob("*/"):
        with try_lock(folder.with_suffix(".lock")) as is_abandoned:
            if is_abandoned:
                shutil.rmtree(folder, ignore_errors=True)
    scratch = parent / secrets.token_hex(8)
    with try_lock(scratch.with_suffix(".lock")):
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
