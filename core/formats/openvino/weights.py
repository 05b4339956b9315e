"""The `.bin`: finding it, reading constants from it when they are needed, and laying out a new one."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np

from core.base.errors import InvalidModelError
from core.base.files import ModelFiles
from core.formats.byte_ranges import Chunk, Computed, FileRange
from core.formats.openvino.document import Element, invalid, number
from core.formats.openvino.element_types import OPAQUE
from core.graph.proposals import Declined
from core.graph.tensor import Array, DType, Tensor

_ALIGNMENT = 8
_Span = tuple[int, int]


def bin_name(xml_name: str) -> str:
    name = f"{PurePath(xml_name).stem}.bin"
    return f"{name}.bin" if name == xml_name else name


def references(root: Element) -> Iterator[Element]:
    """The elements that point into the `.bin`: a Const's data, and in old IR blobs and mean images."""
    for element in root.iterfind(".//*[@offset][@size]"):
        parent = element.getparent()
        assert parent is not None
        if element.tag in ("weights", "biases", "mean") or parent.tag == "blobs" or parent.get("type") == "Const":
            yield element


def _span(reference: Element) -> _Span:
    return number(reference, "offset"), number(reference, "size")


class Weights:
    def __init__(self, files: ModelFiles, net: Element) -> None:
        self.name = bin_name(files.name)
        self.spans = {_span(reference) for reference in references(net)}
        needed = max((offset + size for offset, size in self.spans if size), default=0)
        self.path = self._find(files) if needed else None
        if self.path and (size := self.path.stat().st_size) < needed:
            raise InvalidModelError(
                f"{self.name} has {size:,} bytes, and {files.name} needs {needed:,}. "
                "It is cut short or belongs to another model: copy both files again."
            )

    def _find(self, files: ModelFiles) -> Path:
        uploaded = [name for name in files.companions or () if name.lower().endswith(".bin")]
        if len(uploaded) == 1:
            self.name = uploaded[0]
        return files.companion(self.name)

    def tensor(self, reference: Element, dtype: DType | None, shape: tuple[int, ...]) -> Tensor:
        offset, size = _span(reference)
        stored = FileRange(self.path, offset, size) if self.path and size else None
        if dtype is None:
            return Tensor(OPAQUE, shape, _refuse_to_load, stored)
        count = math.prod(shape)
        if size < count * dtype.itemsize:
            raise invalid(reference, f"{size} bytes cannot hold a {dtype} constant of the shape {list(shape)}")
        return Tensor(dtype, shape, lambda: np.frombuffer(stored.read() if stored else b"", dtype, count), stored)


def _refuse_to_load() -> Array:
    raise Declined("the constant has an element type that Shapewright can copy but not compute with")


class BinLayout:
    """Gives the constants of a document that is being written their places in its `.bin`."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._computed: dict[Element, Tensor] = {}

    def refer(self, reference: Element, tensor: Tensor) -> None:
        stored = tensor.stored
        if isinstance(stored, FileRange):
            reference.attrib.update({"offset": str(stored.offset), "size": str(stored.length)})
        elif tensor.size:
            reference.attrib.update({"offset": "0", "size": str(tensor.nbytes)})
            self._computed[reference] = tensor
        else:
            reference.attrib.update({"offset": reference.get("offset", "0"), "size": "0"})

    def place(self, net: Element) -> list[Chunk]:
        """Sets the offsets in the document, and returns what the `.bin` is made of."""
        kept = {found: _span(found) for found in references(net) if found not in self._computed}
        path = self._weights.path
        chunks: list[Chunk] = []
        if path and set(kept.values()) >= self._weights.spans:
            chunks = [FileRange(path, 0, path.stat().st_size)]
        elif path:
            chunks = _repack(path, kept)
        end = sum(map(len, chunks))
        for reference, tensor in self._computed.items():
            padding = -end % _ALIGNMENT
            reference.set("offset", str(end + padding))
            chunks += [bytes(padding), Computed(tensor)]
            end += padding + tensor.nbytes
        return chunks


def _repack(path: Path, kept: dict[Element, _Span]) -> list[Chunk]:
    """Leaves out the bytes that nothing refers to. Constants that overlap still share theirs."""
    chunks: list[Chunk] = []
    read_to = shift = 0
    for reference, (offset, size) in sorted(kept.items(), key=lambda item: item[1]):
        if not size:
            reference.set("offset", "0")
            continue
        if offset > read_to:
            padding = (offset - read_to) % _ALIGNMENT  # Whatever was aligned stays so.
            chunks.append(bytes(padding))
            shift += offset - read_to - padding
            read_to = offset
        if offset + size > read_to:
            chunks.append(FileRange(path, read_to, offset + size - read_to))
            read_to = offset + size
        reference.set("offset", str(offset - shift))
    return chunks
