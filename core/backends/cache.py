"""Keeps compilers' answers on disk. An entry holds names of nodes and figures, and no weights, inputs or outputs."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import ValidationError

from core.backends.answer import Answer

_SECONDS_KEPT = 7 * 24 * 3600
_BLOCK_BYTES = 4096


@dataclass(frozen=True)
class AnswerCache:
    """A cache that cannot be read or written is no error: the compiler is asked again."""

    folder: Path
    most_bytes: int

    def get(self, key: str) -> Answer | None:
        with suppress(OSError, ValidationError):
            if self.most_bytes and (path := self.folder / key).stat().st_mtime > time.time() - _SECONDS_KEPT:
                return Answer.model_validate_json(path.read_bytes())
        return None

    def put(self, key: str, answer: Answer) -> None:
        if not self.most_bytes:
            return
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self.folder, delete=False) as file:
                file.write(answer.model_dump_json().encode())
            Path(file.name).replace(self.folder / key)  # So that another job never reads half of it.

    def trim(self) -> None:
        """Removes the entries that are too old, and then the oldest until the rest fits."""
        with suppress(OSError):
            entries, size = [(path.stat(), path) for path in self.folder.iterdir()], 0
            for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
                size += max(stat.st_size, _BLOCK_BYTES)
                if size > self.most_bytes or stat.st_mtime < time.time() - _SECONDS_KEPT:
                    path.unlink(missing_ok=True)
