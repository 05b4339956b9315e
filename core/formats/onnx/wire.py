"""Leaves an ONNX file's weights in the file.

Reading copies the protobuf with each large tensor's bytes swapped for a short placeholder. Writing swaps them back,
from file to file. In between, the model is small enough for the `onnx` library to handle as usual.
"""

import mmap
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from core.formats.byte_ranges import Chunk, FileRange

LARGE_BYTES = 4096
RAW_DATA = 9

# Which fields of which messages lead to tensors, by the numbers in onnx.proto.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
# raw_data, and packed float_data and double_data, which hold the same bytes.
_PAYLOAD_FIELDS = (RAW_DATA, 4, 10)
_DEEPEST = 200
_LENGTH_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}

# Random, so that no file can forge a placeholder. It never reaches an output.
_MAGIC = os.urandom(16)
_LAYOUT = struct.Struct("<16sQQQ")

Buffer = bytes | mmap.mmap


class WireError(ValueError):
    pass


@dataclass(frozen=True)
class Placeholder:
    """Stands in a tensor's `raw_data` for bytes that belong in `field`."""

    field: int
    offset: int
    length: int

    def encode(self) -> bytes:
        return _LAYOUT.pack(_MAGIC, self.field, self.offset, self.length)

    @classmethod
    def decode(cls, data: bytes) -> "Placeholder | None":
        return cls(*_LAYOUT.unpack(data)[1:]) if data.startswith(_MAGIC) else None


def read_without_weights(path: Path) -> bytes:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _strip(data, 0, len(data), "model", 0)


def _strip(data: mmap.mmap, start: int, end: int, kind: str, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise WireError("its graphs are nested too deeply")
    if kind == "tensor":
        return _strip_tensor(data, start, end)
    parts, copied = [], start
    for number, head, body, stop in _delimited_fields(data, start, end):
        if stop - body > LARGE_BYTES and (child := _CHILDREN[kind].get(number)):
            inner = _strip(data, body, stop, child, depth + 1)
            parts += [data[copied:head], _header(number, len(inner)), inner]
            copied = stop
    return b"".join([*parts, data[copied:end]])


def _strip_tensor(data: mmap.mmap, start: int, end: int) -> bytes:
    payloads = [field for field in _delimited_fields(data, start, end) if field[0] in _PAYLOAD_FIELDS]
    if len(payloads) != 1 or payloads[0][3] - payloads[0][2] < LARGE_BYTES:
        return data[start:end]
    number, head, body, stop = payloads[0]
    placeholder = Placeholder(number, body, stop - body).encode()
    stripped = data[start:head] + _header(RAW_DATA, len(placeholder)) + placeholder + data[stop:end]
    if hasattr(mmap, "MADV_DONTNEED"):
        # Touching a header maps the weights around it too, and they would count as our memory.
        data.madvise(mmap.MADV_DONTNEED)
    return stripped


def with_weights(model: bytes, resolve: Callable[[Placeholder], Chunk]) -> list[Chunk]:
    """The pieces of the whole file, in order."""
    return _fill(model, 0, len(model), "model", resolve)


def _fill(data: bytes, start: int, end: int, kind: str, resolve: Callable[[Placeholder], Chunk]) -> list[Chunk]:
    chunks: list[Chunk] = []
    copied, upcoming = start, data.find(_MAGIC, start, end)
    for number, head, body, stop in _delimited_fields(data, start, end):
        if upcoming < 0:
            break
        if upcoming >= stop:
            continue
        if kind == "tensor":
            placeholder = Placeholder.decode(data[body:stop])
            assert placeholder is not None
            number, inner = placeholder.field, [resolve(placeholder)]
        else:
            inner = _fill(data, body, stop, _CHILDREN[kind][number], resolve)
        chunks += [data[copied:head], _header(number, sum(map(len, inner))), *inner]
        copied, upcoming = stop, data.find(_MAGIC, stop, end)
    return [*chunks, data[copied:end]]


def range_in(path: Path, placeholder: Placeholder) -> FileRange:
    return FileRange(path, placeholder.offset, placeholder.length)


def _delimited_fields(data: Buffer, position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each length-delimited field's number, and where its tag starts, its body starts and its body ends."""
    while position < end:
        head = position
        tag, position = _varint(data, position, end)
        wire_type = tag & 7
        if wire_type == 0:
            _, position = _varint(data, position, end)
        elif wire_type == _LENGTH_DELIMITED:
            length, body = _varint(data, position, end)
            position = body + length
            if position > end:
                raise WireError(f"it is cut short: {position - end:,} or more bytes are missing")
            yield tag >> 3, head, body, position
        elif wire_type in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
        else:
            raise WireError(f"it is damaged at byte {head:,}")


def _varint(data: Buffer, position: int, end: int) -> tuple[int, int]:
    if position < end and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for shift in range(0, 70, 7):
        if position >= end:
            raise WireError("it is cut short")
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise WireError(f"it is damaged at byte {position:,}")


def _header(number: int, length: int) -> bytes:
    encoded = bytearray()
    for value in (number << 3 | _LENGTH_DELIMITED, length):
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)
