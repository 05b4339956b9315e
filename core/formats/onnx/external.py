"""Writes a model's external data: weights that came in companion files go out in companion files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from onnx import ModelProto, TensorProto

from core.base.errors import InvalidModelError
from core.base.files import check_fit_one_folder, relative_name
from core.formats.byte_ranges import Chunk, Computed, FileRange, write_chunks
from core.formats.onnx.tensors import Storage, all_tensors, external_fields, is_external, refer_to
from core.formats.onnx.wire import Placeholder

_PAGE_BYTES = 4096
_SMALL_ALIGNMENT = 64
_MAPPED_FROM_BYTES = 1 << 20


def write_companions(
    model: ModelProto, storage: Storage, computed: Mapping[Placeholder, Computed], model_path: Path, rename: bool
) -> list[str]:
    """Writes the files, points the model's tensors at them, and returns their names."""
    if not storage.companions:
        return []
    first = next(iter(storage.companions))
    # Two spellings of one location are one file.
    spelling = {relative_name(location): location for location in reversed(storage.companions)}
    by_file: dict[str, list[tuple[TensorProto, FileRange | Computed]]] = {}
    for proto in all_tensors(model):
        if is_external(proto):
            location = spelling[relative_name(external_fields(proto)["location"])]
            place = storage.range_of(proto)
            assert place is not None
            by_file.setdefault(location, []).append((proto, place))
        elif (placeholder := Placeholder.decode(proto.raw_data)) in computed:
            assert placeholder is not None
            by_file.setdefault(first, []).append((proto, computed[placeholder]))

    if not rename:
        check_fit_one_folder({model_path.name, *filter(None, map(relative_name, by_file))})
    names = []
    for index, (location, tensors) in enumerate(by_file.items()):
        reference = f"{model_path.name}{f'.{index}' if index else ''}.data" if rename else location
        name = relative_name(reference)
        if name is None or name == model_path.name:
            raise InvalidModelError(f"The model's external data cannot be written as {reference!r}. Rename the model.")
        if {piece for _, piece in tensors} == storage.ranges[location]:
            source = storage.companions[location]
            write_chunks(model_path.parent / name, [FileRange(source, 0, source.stat().st_size)])
            for entry in (entry for proto, _ in tensors for entry in proto.external_data):
                if rename and entry.key == "location":
                    entry.value = reference
        else:
            write_chunks(model_path.parent / name, _repack(tensors, reference))
        names.append(name)
    return names


def _repack(tensors: list[tuple[TensorProto, FileRange | Computed]], reference: str) -> Iterator[Chunk]:
    """Only the bytes still in use, each aligned so that a runtime can map it."""
    offsets: dict[FileRange | Computed, int] = {}
    end = 0
    for proto, piece in tensors:
        if piece not in offsets:
            padding = -end % (_PAGE_BYTES if len(piece) >= _MAPPED_FROM_BYTES else _SMALL_ALIGNMENT)
            offsets[piece] = end + padding
            end += padding + len(piece)
            yield from (bytes(padding), piece)
        refer_to(proto, reference, offsets[piece], len(piece))
