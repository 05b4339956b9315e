"""Proposes TFLite operators."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from core.formats.tflite.kernels import check_has_kernel
from core.formats.tflite.malformed import why_malformed
from core.formats.tflite.ops import OperatorRecord, new_code, new_operator, options_of
from core.formats.tflite.tensors import is_variable, listed, quantization_of, record_like
from core.formats.tflite.versions import lowest_version, needed_version
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Shape


def operator(
    op: str,
    inputs: Sequence[Value | None],
    name: str,
    shape: Shape | None,
    typed_as: Value,
    *,
    shared: bool = False,
    outputs: int = 1,
    **options: Any,
) -> Value:
    """Gives its first output. `typed_as` lends a type and quantization. A `shared` one is built once for all."""
    if op in ("ADD", "SUB") and typed_as.dtype == "int16":
        # Without options, the runtime reads every field as 0, and not as the schema's default.
        options.setdefault("potScaleInt16", False)
    record = new_operator(op, options)
    results = [Value(name, typed_as.dtype, shape, source=record_like(typed_as, shape)) for _ in range(outputs)]
    node = Node(op, name, list(inputs), results, attrs=options_of(record))
    check_has_kernel(node)
    if fault := why_malformed(node):
        raise Declined(f"the result needs an operator that TFLite does not allow: {op} {fault}")
    node.source = OperatorRecord(record, new_code(op, lowest_version(node)), is_new=True)
    # A variable may have changed between two of its readers.
    if shared and not any(map(is_variable, node.operands)):
        node.shared_as = (repr(node.attrs), shape, typed_as.dtype, quantization_of(node.output))
    return node.output


def copy_of(
    node: Node, inputs: Sequence[Value | None], shapes: Sequence[Shape | None], name: str, changed: dict[str, Any]
) -> Node:
    """With the node's own record, so that a custom operator keeps its options."""
    if listed(node.source.operator.intermediates) or any(map(is_variable, node.operands)):
        raise Declined(f"{node.op} {node.name!r} keeps state in tensors of its own")
    record = new_operator(node.op, node.attrs | changed) if changed else copy(node.source.operator)
    results = [
        Value(name, old.dtype, shape, source=record_like(old, shape)) if old.name else Value("")
        for old, shape in zip(node.outputs, shapes, strict=True)
    ]
    made = Node(node.op, name, list(inputs), results, node.domain, node.attrs | changed)
    version = needed_version(made)
    made.source = OperatorRecord(record, node.source.code if version is None else new_code(node.op, version), True)
    return made
