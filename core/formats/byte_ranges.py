"""Bytes that are written to an output without being held in memory beforehand."""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from core.errors import InvalidModelError
from core.graph.tensor import Tensor


@dataclass(frozen=True)
class FileRange:
    path: Path
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


@dataclass(frozen=True)
class Computed:
    """A tensor's bytes, computed only when their turn comes."""

    tensor: Tensor

    def __len__(self) -> int:
        return self.tensor.nbytes

    def read(self) -> bytes:
        return self.tensor.array().tobytes()


Chunk = bytes | FileRange | Computed


def write_chunks(path: Path, chunks: Iterable[Chunk]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        out = stack.enter_context(path.open("wb"))
        sources: dict[Path, BinaryIO] = {}
        for chunk in chunks:
            if isinstance(chunk, FileRange) and sys.platform == "linux":
                if chunk.path not in sources:
                    sources[chunk.path] = stack.enter_context(chunk.path.open("rb"))
                _copy(sources[chunk.path], chunk, out)
            else:
                out.write(chunk if isinstance(chunk, bytes) else chunk.read())


def _copy(source: BinaryIO, piece: FileRange, out: BinaryIO) -> None:
    out.flush()
    done = 0
    while done < piece.length:
        # Within the kernel, which is twice as fast as reading and writing.
        if not (sent := os.sendfile(out.fileno(), source.fileno(), piece.offset + done, piece.length - done)):
            raise InvalidModelError(f"{piece.path.name} became shorter while it was being read. Run again.")
        done += sent
