"""Lays a model out as a file, without holding its weights in memory.

A flatbuffer's references only point forwards. So the structure goes first, and refers to data that is copied in after.
"""

import struct
import zipfile
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from core.formats.byte_ranges import Chunk
from core.formats.tflite.container import Archive

ALIGNMENT = 16
MOST_INLINE_BYTES = (2 << 30) - (64 << 20)
"""A flatbuffer ends at 2 GiB, and its structure needs room too."""
_LENGTH = struct.Struct("<I")


@dataclass
class Buffer:
    """Takes the place of the schema's buffer in a model that is to be packed."""

    data: Chunk
    is_behind: bool = False
    """Whether the file refers to it by offset and size, and not as a vector."""
    start: int = 0
    """From the end of the structure."""
    structure_bytes: int = 0

    def Pack(self, builder: Any) -> Any:  # noqa: N802 - the schema's classes call it
        schema.BufferStart(builder)
        if self.is_behind:
            schema.BufferAddOffset(builder, self.structure_bytes + self.start)
            schema.BufferAddSize(builder, len(self.data))
        else:
            # The builder counts backwards from its end, so what follows that end is negative.
            schema.BufferAddData(builder, _LENGTH.size - self.start)
        return schema.BufferEnd(builder)


def pack(model: Any, large_options: Sequence[tuple[Any, Chunk]]) -> list[Chunk]:
    """`large_options` are custom options that lie behind the flatbuffer, each with its operator."""
    buffers = [buffer for buffer in model.buffers or [] if isinstance(buffer, Buffer)]
    inline_bytes = 0
    for buffer in buffers:
        buffer.is_behind |= inline_bytes + len(buffer.data) > MOST_INLINE_BYTES
        inline_bytes += 0 if buffer.is_behind else len(buffer.data) + 2 * ALIGNMENT
    options = [(operator, Buffer(data, is_behind=True)) for operator, data in large_options]
    pieces = sorted(buffers, key=lambda buffer: buffer.is_behind) + [piece for _, piece in options]
    chunks: list[Chunk] = []
    end = 0
    for piece in pieces:
        padding = -(end + _LENGTH.size) % ALIGNMENT
        piece.start = end + padding + _LENGTH.size
        chunks += [bytes(padding) + _LENGTH.pack(0 if piece.is_behind else len(piece.data)), piece.data]
        end = piece.start + len(piece.data)
    structure = b""
    # An offset counts from the file's start, so it needs the structure's size, which does not depend on its value.
    for _ in range(2 if any(piece.is_behind for piece in pieces) else 1):
        for piece in pieces:
            piece.structure_bytes = len(structure)
        for operator, piece in options:
            operator.largeCustomOptionsOffset = len(structure) + piece.start
        builder = flatbuffers.Builder()
        builder.Prep(ALIGNMENT, 0)  # Makes the finished size a multiple of it.
        builder.Finish(model.Pack(builder), b"TFL3")
        structure = bytes(builder.Output())
    return [structure, *chunks]


def append_directory(path: Path, archive: Archive) -> None:
    """Completes the zip whose members end the file. Its directory counts from the file's start."""
    with path.open("r+b") as file:
        shift = file.seek(0, 2) - len(archive.members) - archive.members.offset
        with zipfile.ZipFile(file, "w") as appended:
            appended.comment = archive.comment
            for member in map(copy, archive.directory):
                member.header_offset += shift
                appended.filelist.append(member)
