"""Refuses a file whose parts do not go together, or that could not be written back whole."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from core.base.errors import InvalidModelError, UnsupportedFormatError
from core.formats.tflite.ops import OPTION_UNIONS, called_subgraphs, options_of
from core.formats.tflite.tensors import QUANTIZATION_TENSOR_FIELDS, listed

ABSENT = -1
"""The index of an optional tensor that is left out."""
_VTABLE_HEAD_BYTES = 4


def check_schema(root: Any, model: Any, name: str) -> None:
    """Refuses a file with fields that the installed schema lacks, since writing would silently drop them."""

    def check(table: Any, kind: str | None) -> None:
        if kind is None or (table is not None and _has_unknown_fields(table, kind)):
            raise UnsupportedFormatError(
                f"{name} is damaged, or has {kind or 'options'} fields of a newer TFLite schema. "
                "Export it again, or upgrade `ai-edge-litert`."
            )

    check(root._tab, "Model")
    # Its tensors are indices into tables, which the metadata finds by the tensors' positions.
    if any(entry.name == b"COMPRESSION_METADATA" for entry in model.metadata or []):
        raise UnsupportedFormatError(f"{name} is compressed for TFLite Micro. Rewrite it first, and compress it then.")
    for number, unpacked in enumerate(model.subgraphs or []):
        graph = root.Subgraphs(number)
        check(graph._tab, "SubGraph")
        for index, tensor in enumerate(unpacked.tensors or []):
            check(graph.Tensors(index)._tab, "Tensor")
            if tensor.quantization:
                known = not tensor.quantization.detailsType or tensor.quantization.details
                check(graph.Tensors(index).Quantization()._tab, "QuantizationParameters" if known else None)
            if tensor.externalBuffer:
                raise UnsupportedFormatError(f"{name} keeps weights in other files. Export it as one file.")
        for index in range(graph.OperatorsLength()):
            operator = graph.Operators(index)
            check(operator._tab, "Operator")
            if kind := operator.BuiltinOptionsType():
                check(operator.BuiltinOptions(), OPTION_UNIONS["builtinOptions"].get(kind))
            if kind := operator.BuiltinOptions2Type():
                check(operator.BuiltinOptions2(), OPTION_UNIONS["builtinOptions2"].get(kind))


@cache
def _field_count(kind: str) -> int:
    builder = flatbuffers.Builder(0)
    getattr(schema, f"{kind}Start")(builder)
    return len(builder.current_vtable)


def _has_unknown_fields(table: Any, kind: str) -> bool:
    vtable = table.Pos - table.Get(flatbuffers.number_types.SOffsetTFlags, table.Pos)
    end = table.Get(flatbuffers.number_types.VOffsetTFlags, vtable)
    return any(table.Offset(slot) for slot in range(_VTABLE_HEAD_BYTES + 2 * _field_count(kind), end, 2))


def quantization_tensors(tensor: Any) -> dict[str, int]:
    """The tensors that hold this one's scales and zero points, by field."""
    details = tensor.quantization and tensor.quantization.details
    return {field: getattr(details, field) for field in QUANTIZATION_TENSOR_FIELDS if hasattr(details, field)}


def check_indices(model: Any, name: str) -> None:
    def check(who: str, kind: str, indices: Iterable[int], among: Any, spare: int | None = None) -> None:
        for index in indices:
            if index != spare and not 0 <= index < len(among or []):
                raise InvalidModelError(
                    f"{name} is damaged: {who} refers to {kind} {index}, and there are {len(among or [])}. "
                    "Export it again."
                )

    if not model.subgraphs:
        raise InvalidModelError(f"{name} has no subgraph. Export it again.")
    for number, graph in enumerate(model.subgraphs):
        check(f"subgraph {number}", "tensor", listed(graph.inputs) + listed(graph.outputs), graph.tensors)
        for index, tensor in enumerate(graph.tensors or []):
            who = f"tensor {index} of subgraph {number}"
            check(who, "buffer", [tensor.buffer], model.buffers, spare=0)
            check(who, "tensor", quantization_tensors(tensor).values(), graph.tensors, ABSENT)
        for index, operator in enumerate(graph.operators or []):
            who = f"operator {index} of subgraph {number}"
            check(who, "operator code", [operator.opcodeIndex], model.operatorCodes)
            for tensors in (operator.inputs, operator.outputs, operator.intermediates):
                check(who, "tensor", listed(tensors), graph.tensors, ABSENT)
            check(who, "subgraph", called_subgraphs(options_of(operator)), model.subgraphs)
    for signature in model.signatureDefs or []:
        check("a signature", "subgraph", [signature.subgraphIndex], model.subgraphs)
        indices = [entry.tensorIndex for entry in listed(signature.inputs) + listed(signature.outputs)]
        check("a signature", "tensor", indices, model.subgraphs[signature.subgraphIndex].tensors)
    check("the metadata", "buffer", [entry.buffer for entry in model.metadata or []], model.buffers)
    check("the metadata", "buffer", listed(model.metadataBuffer), model.buffers)
