"""Opens a file: the flatbuffer, the data behind it, and the zip of label files at its end."""

import mmap
import struct
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from core.base.errors import InvalidModelError
from core.base.files import ModelFiles
from core.formats.byte_ranges import FileRange
from core.formats.tflite.metadata import DESCRIPTION
from core.formats.tflite.validate import check_indices, check_schema

_FIRST_REAL_OFFSET = 2  # The converter writes 0 or 1 where there is no data behind the flatbuffer.


@dataclass(frozen=True)
class Archive:
    """A zip's members as they are stored, and its directory."""

    members: FileRange
    directory: list[zipfile.ZipInfo]
    comment: bytes


class _Map(mmap.mmap):
    def __getitem__(self, key: Any) -> Any:
        # The flatbuffers library reads a string by slicing, which would hide that its end is missing.
        if isinstance(key, slice) and key.stop > len(self):
            raise IndexError("a string runs past the end of the file")
        return super().__getitem__(key)


class Container:
    def __init__(self, files: ModelFiles) -> None:
        self.path = files.path
        with self.path.open("rb") as file:
            self._map = _Map(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._bytes = np.frombuffer(self._map, np.uint8)
        try:
            root = schema.Model.GetRootAs(self._map)
            files.limits.check_nodes(sum(root.Subgraphs(i).OperatorsLength() for i in range(root.SubgraphsLength())))
            self.model = schema.ModelT.InitFromPackedBuf(self._map)
            """Its vectors are views of the file, so no weight has been read."""
            check_schema(root, self.model, files.name)
            self.buffers = [self._range_of(buffer) for buffer in self.model.buffers or []]
            operators = [operator for graph in self.model.subgraphs or [] for operator in graph.operators or []]
            options = [self.large_options(operator) for operator in operators]
        except (struct.error, IndexError, ValueError, TypeError, OverflowError) as error:
            raise InvalidModelError(
                f"{files.name} is a truncated or damaged TFLite file: it refers to data that it does not hold. "
                "Copy or export it again."
            ) from error
        check_indices(self.model, files.name)
        data_end = max((piece.offset + piece.length for piece in (*self.buffers, *options) if piece), default=0)
        self.archive = self._archive(data_end, files.name)

    def view(self, piece: FileRange) -> Any:
        return self._bytes[piece.offset : piece.offset + piece.length]

    def large_options(self, operator: Any) -> FileRange | None:
        return self._behind(operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize)

    def _range_of(self, buffer: Any) -> FileRange | None:
        if buffer.data is None or not len(buffer.data):
            return self._behind(buffer.offset, buffer.size)
        return FileRange(self.path, buffer.data.ctypes.data - self._bytes.ctypes.data, len(buffer.data))

    def _behind(self, offset: int, size: int) -> FileRange | None:
        if offset < _FIRST_REAL_OFFSET:
            return None
        if offset + size > len(self._map):
            raise IndexError("data lies past the end of the file")
        return FileRange(self.path, offset, size)

    def _archive(self, data_end: int, name: str) -> Archive | None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                start = min((member.header_offset for member in archive.infolist()), default=archive.start_dir)
                members = FileRange(self.path, start, archive.start_dir - start)
                # A zip that starts earlier is some tensor's content.
                is_appended = data_end <= start <= archive.start_dir
                return Archive(members, archive.infolist(), archive.comment) if is_appended else None
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            described = any(entry.name == DESCRIPTION for entry in self.model.metadata or [])
            if described and self._map.find(b"PK\x03\x04", data_end) >= 0:
                raise InvalidModelError(
                    f"The zip of label files at the end of {name} is truncated or damaged. Copy the file again."
                ) from error
            return None
