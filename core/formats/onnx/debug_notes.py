"""What exporters note on nodes, tensors and graphs for their own debugging."""

from collections.abc import Iterator
from typing import Any

from onnx import FunctionProto, GraphProto, ModelProto

from core.formats.onnx.read import bodies_of


def strip_debug_notes(model: ModelProto) -> int:
    """Returns how many there were. What describes the model, its inputs and its outputs stays."""
    count = 0
    for record, is_inner in _records(model):
        theirs = [place for place, entry in enumerate(record.metadata_props) if _is_an_exporters(entry.key)]
        count += len(theirs) + bool(is_inner and record.doc_string)
        for place in reversed(theirs):
            del record.metadata_props[place]
        if is_inner:
            record.ClearField("doc_string")
    return count


def _is_an_exporters(key: str) -> bool:
    return key == "namespace" or key.startswith("pkg.")


def _records(model: ModelProto) -> Iterator[tuple[Any, bool]]:
    pending: list[GraphProto | FunctionProto] = [model.graph, *model.functions]
    for scope in pending:  # The list grows during the loop.
        yield scope, False
        yield from ((record, True) for record in (*scope.node, *scope.value_info))
        if isinstance(scope, GraphProto):
            yield from ((record, False) for record in (*scope.input, *scope.output))
            yield from ((record, True) for record in scope.initializer)
        pending += [body for node in scope.node for _, body in bodies_of(node)]
