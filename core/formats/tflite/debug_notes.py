"""What the converter leaves for debugging: tensor names that list every fused op, and source locations."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from core.formats.tflite.tensors import listed

_DEBUG_METADATA = b"debug_metadata"
_SHORT_NAME = re.compile(rb"t\d+")
_NO_INDEX = -1


def count_debug_notes(model: Any) -> int:
    inner = (
        tensor
        for graph in model.subgraphs
        for tensor in _inner(listed(graph.tensors), [*listed(graph.inputs), *listed(graph.outputs)]).values()
    )
    entries = sum(entry.name == _DEBUG_METADATA for entry in listed(model.metadata))
    return entries + sum(not _SHORT_NAME.fullmatch(tensor.name or b"") for tensor in inner)


def shorten_names(tensors: Sequence[Any], ends: Collection[int]) -> None:
    """Not to nothing, since compilers speak of a tensor by its name. `ends` are the inputs and outputs."""
    taken = {tensors[index].name for index in ends}
    for index, tensor in _inner(tensors, ends).items():
        if (name := b"t%d" % index) not in taken:
            tensor.name = name


def drop_debug_metadata(model: Any) -> None:
    """The records must be copies."""
    if model.metadata:
        model.metadata = [entry for entry in model.metadata if entry.name != _DEBUG_METADATA]
    for graph in model.subgraphs:
        for record in (graph, *listed(graph.operators)):
            record.debugMetadataIndex = _NO_INDEX


def _inner(tensors: Sequence[Any], ends: Collection[int]) -> dict[int, Any]:
    return {index: tensor for index, tensor in enumerate(tensors) if index not in ends}
