"""Small questions that rules ask of a node's neighbours."""

import math

import numpy as np

from core.graph.accuracy import LAST_BITS, Bound
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.shapes import BroadcastRule
from core.graph.vocabulary import Operation

FIRST_NUMPY_OPSET = 7
"""Before this ONNX opset, operands broadcast by other rules than those that patterns assume."""
_MOST_ELEMENTS_SCANNED = 1 << 16
_NEARLY = {2: 1e-3, 4: 1e-6, 8: 1e-15}
"""By the bytes of an element: at most 9 of its roundings."""


def only_reader(value: Value) -> Node | None:
    """The one node that reads the value, if that is in the value's own graph."""
    if len(value.uses) != 1:
        return None
    ((reader, _),) = value.uses
    return reader if reader.graph is value.graph and not reader.is_sink else None


def feeds_only(value: Value | None, *ops: str) -> Node | None:
    """The value's producer, if that is one of these ops and a single node reads its single output."""
    producer = value.producer if value and only_reader(value) else None
    return producer if producer and is_op(producer, *ops) and len(producer.outputs) == 1 else None


def other_operand(node: Node, value: Value) -> Value:
    a, b = node.operands
    return b if a is value else a


def uniform_number(value: Value | None) -> float | None:
    """The number that all of a constant's elements are."""
    tensor = value.constant if value else None
    if tensor is None or not 0 < tensor.size <= _MOST_ELEMENTS_SCANNED or tensor.dtype.kind == "c":
        return None
    array = tensor.array().reshape(-1)
    return float(array[0]) if np.all(array == array[0]) else None


def stretches(constant: Value, other: Value) -> bool:
    """Whether broadcasting with the constant may change the other operand's shape."""
    assert constant.shape is not None
    if other.shape is None:
        return bool(constant.shape)
    pairs = zip(reversed(constant.shape), reversed(other.shape), strict=False)
    return len(constant.shape) > len(other.shape) or any(dim is None or dim not in (1, held) for dim, held in pairs)


def bound_of_stretching(operation: Operation) -> Bound | None:
    """Runtimes multiply for a single exponent such as 2, and call `pow` for a whole tensor of them."""
    return Bound(roundings=LAST_BITS.roundings) if operation is Operation.POW else None


def operation_of(node: Node | None, ops: Dialect) -> Operation | None:
    """Of an elementwise node that sees its operands as they are, and by the numpy rule or none."""
    elementwise = node and ops.elementwise(node)
    if node is None or not elementwise or elementwise.broadcast.rule is BroadcastRule.PDPD:
        return None
    return None if ops.stores_new_shapes and node.new_shapes else elementwise.operation


def is_number(constant: Value, number: float, beside: Value) -> bool:
    """Whether it is this number, and leaves the shape of `beside` alone.

    A number that the type cannot hold may be off by the digits that exporters leave out.
    """
    found = uniform_number(constant)
    if found is None or constant.dtype is None or stretches(constant, beside):
        return False
    is_round = number * 2 == round(number * 2)
    return math.isclose(found, number, rel_tol=0 if is_round else _NEARLY.get(constant.dtype.itemsize, 0))


def scaled(value: Value, factor: float) -> Value | None:
    """x, if an ONNX node makes the value as `factor * x`."""
    node = value.producer
    if node is None or not is_op(node, "Mul", "Div"):
        return None
    a, b = node.operands
    if node.op == "Div":
        return a if is_number(b, 1 / factor, a) else None
    return a if is_number(b, factor, a) else b if is_number(a, factor, b) else None


def has_plain_attributes(node: Node) -> bool:
    """False if one is a tensor or a body, or is set by a function's callers."""
    return all(isinstance(given, int | float | bytes | list) for given in node.attrs.values())


def is_available(value: Value, reader: Node, or_same_turn: bool = False) -> bool:
    """Whether the node could read the value: it is in scope, and computed earlier."""
    graph = reader.graph
    while graph is not None and graph is not value.graph:
        graph = graph.parent.graph if graph.parent else None
    if graph is None or value.producer is None:
        return graph is not None
    return value.producer.order < reader.order + or_same_turn
