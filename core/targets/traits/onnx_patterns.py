"""Traits of an ONNX node that is part of a pattern which compilers treat as one."""

import math

from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.passes.matching import is_number, only_reader, other_operand, scaled
from core.targets.traits.registry import Facts, node_trait


@node_trait
def qdq_type(node: Node, ops: Dialect) -> Facts:
    """In ONNX, the integer type of a node between DequantizeLinear and QuantizeLinear nodes, or `"none"`"""
    sources = [value.producer for value in node.operands if _is_float(value) and not value.constant]
    readers = [reader for value in node.outputs if _is_float(value) for reader in value.readers]
    stored = [source.operands[0] for source in sources if source and ops.dequantizes(source)]
    if stored and len(stored) == len(sources) and all(map(ops.quantizes, readers)):
        return stored[0].dtype.name if stored[0].dtype else None
    return "none"


def _is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.kind == "f"


@node_trait
def gelu_halves(node: Node, ops: Dialect) -> Facts:
    """What the Gelu around an ONNX Erf halves: `"input"`, `"gate"` or `"result"`. Outside a Gelu it is `"none"`"""
    if not is_op(node, "Erf"):
        return None
    x, plus_one = scaled(node.operands[0], math.sqrt(0.5)), only_reader(node.output)
    if not (x and plus_one and is_op(plus_one, "Add") and is_number(other_operand(plus_one, node.output), 1, x)):
        return "none"
    first = only_reader(plus_one.output)
    if not (first and is_op(first, "Mul")):
        return "none"
    factor, second = other_operand(first, plus_one.output), only_reader(first.output)
    if scaled(factor, 0.5) is x:
        return "input"
    if not (second and is_op(second, "Mul")):
        return "none"
    last_factor = other_operand(second, first.output)
    if factor is x and is_number(last_factor, 0.5, x):
        return "result"
    return "gate" if last_factor is x and is_number(factor, 0.5, x) else "none"


@node_trait
def shuffle_rank(node: Node, ops: Dialect) -> Facts:
    """In an ONNX chain of Reshape, Transpose and Reshape: the highest rank, less one if an axis of 1 stays in place"""
    for middle in (node, _next_node(node, ops), _previous_node(node, ops)):
        if not (middle and is_op(middle, "Transpose") and (order := ops.permutation(middle))):
            continue
        first, last, shape = _previous_node(middle, ops), _next_node(middle, ops), middle.output.shape
        if first and last and shape and is_op(first, "Reshape") and is_op(last, "Reshape"):
            has_idle_axis = any(source == axis and shape[axis] == 1 for axis, source in enumerate(order))
            return max(len(order) - has_idle_axis, first.operands[0].rank or 0, last.output.rank or 0)
    return None


def _next_node(node: Node, ops: Dialect) -> Node | None:
    """The only reader of its result, behind any quantizing and dequantizing."""
    reader = only_reader(node.output) if node.outputs else None
    while reader and (ops.quantizes(reader) or ops.dequantizes(reader)):
        reader = only_reader(reader.output)
    return reader


def _previous_node(node: Node, ops: Dialect) -> Node | None:
    """The node whose `_next_node` it is."""
    value = node.input(0)
    while value and only_reader(value) and (producer := value.producer):
        if not (ops.quantizes(producer) or ops.dequantizes(producer)):
            return producer
        value = producer.input(0)
    return None
