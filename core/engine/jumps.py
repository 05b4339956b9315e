"""Finds a jump downstream of a value: an op such as a floor or a comparison, where the last bit decides the result."""

from collections.abc import Iterable

import numpy as np

from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.model import Model
from core.graph.operations import Operation
from core.graph.roles import Role
from core.graph.tensor import Array

_IGNORE_LAST_BITS = Role.READS_SHAPE, Role.TESTS_FINITE
_FEWEST_WEIGHTS = 16
_WEIGHTS_LOOKED_AT = 256
_MOST_BYTES_READ = 16 << 20
_UNPACKING_STEPS = 4


class JumpFinder:
    """Whatever is not known to be continuous counts as a jump: a custom op, a call, and a function's result too."""

    def __init__(self, model: Model, stops_at_weights: bool, allows_labels: bool = False) -> None:
        """`stops_at_weights` ends the search at a trained layer, whose results no longer lie exactly on a threshold."""
        self._dialect = model.dialect
        self._entries = set(model.entries())
        self._stops_at_weights, self._allows_labels = stops_at_weights, allows_labels
        self._without_jump: set[Value] = set()
        """No jump follows these."""
        self._ahead: dict[Value, Node] = {}

    def jump_after(self, start: Value) -> Node | None:
        came_from: dict[Value, Value | None] = {start: None}
        pending = [start]
        while pending:
            value = pending.pop()
            if value in self._without_jump:
                continue
            known = self._ahead.get(value)
            jump, onward = (known, []) if known and known.graph else self._one_step(value)
            if jump:
                on_path: Value | None = value
                while on_path:
                    self._ahead[on_path], on_path = jump, came_from[on_path]
                return jump
            onward = [later for later in onward if later not in came_from]
            came_from |= dict.fromkeys(onward, value)
            pending += onward
        self._without_jump.update(came_from)
        return None

    def note_rewired(self, reader: Node) -> None:
        """Call this for a node that is new or has a new operand, since its operands may now lead to a jump."""
        for port, value in enumerate(reader.inputs):
            if value in self._without_jump:
                onward = self._through(reader, port)
                if onward is None or any(map(self.jump_after, onward)):
                    self._without_jump.clear()

    def _one_step(self, value: Value) -> tuple[Node | None, list[Value]]:
        onward = []
        for reader, port in value.uses:
            if (later := self._through(reader, port)) is None:
                return reader, []
            onward += later
        return None, onward

    def _through(self, node: Node, port: int) -> list[Value] | None:
        """The values that a small error in this operand moves a little. None if it may move one far."""
        if node.is_sink:
            assert node.graph is not None
            if owner := node.graph.parent:
                return [*owner.outputs, *node.graph.inputs]  # A loop feeds its results back.
            return [] if node.graph in self._entries or node is node.graph.pins else None
        dialect = self._dialect
        if dialect.has_role(node, *_IGNORE_LAST_BITS) or (self._stops_at_weights and is_trained_layer(node, dialect)):
            return []
        results = [value for value in node.outputs if value.uses]
        choice = dialect.choice(node) if self._allows_labels and port == 0 else None
        if choice and _ends_as_labels(choice.indices, dialect):
            return [value for value in results if value is not choice.indices]
        if dialect.quantizes(node) and not any(map(dialect.is_quantized, node.operands)):
            return results  # A quantized tensor is allowed to be off by one step.
        if node.subgraphs:
            return None if node.domain else results + [value for body in node.subgraphs for value in body.inputs]
        if dialect.dequantizes(node):
            return results
        if not self._is_continuous(node, port):
            return None
        return None if any(self._cuts_off_fractions(node, port, result) for result in results) else results

    def _is_continuous(self, node: Node, port: int) -> bool:
        if self._dialect.has_role(node, Role.RESAMPLES):
            is_nearest = "nearest" in str(node.attrs.get("mode"))
            return port == 0 or (self._dialect.has_role(node, Role.GRID_SAMPLE) and not is_nearest)
        if elementwise := self._dialect.elementwise(node):
            is_condition = elementwise.operation is Operation.SELECT and port == 0
            return elementwise.operation is not Operation.DISCRETE and not is_condition
        return self._dialect.has_role(node, Role.MOVES, Role.WEIGHTED, Role.CONTINUOUS)

    def _cuts_off_fractions(self, node: Node, port: int, result: Value) -> bool:
        if result.dtype is None:
            return self._dialect.has_role(node, Role.CAST)
        operand = node.inputs[port]
        is_whole = result.dtype.kind in "iub" and not self._dialect.is_quantized(result)
        return is_whole and operand is not None and (operand.dtype != result.dtype or result is not node.output)


def jumps_among(nodes: Iterable[Node], dialect: Dialect) -> set[Node]:
    """The nodes that pick, compare or round computed real numbers."""

    def is_real(value: Value) -> bool:
        return value.dtype is not None and (value.dtype.kind == "f" or dialect.is_quantized(value))

    def decides(node: Node) -> bool:
        is_whole = any(value.name and not is_real(value) for value in node.outputs) and not dialect.quantizes(node)
        return not dialect.has_role(node, *_IGNORE_LAST_BITS) and (is_whole or dialect.has_role(node, Role.ROUNDS))

    return {node for node in nodes if any(v.producer and is_real(v) for v in node.operands) and decides(node)}


def _ends_as_labels(indices: Value, dialect: Dialect) -> bool:
    """Whether the indices go only to the model's outputs. A tensor that is gathered with them would jump too."""
    return all(
        (reader.is_sink and reader.graph is not None and reader.graph.parent is None)
        or (dialect.has_role(reader, Role.KEEPS_ORDER) and port == 0 and _ends_as_labels(reader.output, dialect))
        for reader, port in indices.uses
    )


def describe_jump(jump: Node) -> str:
    if jump.is_sink:
        return f"the result of {jump.graph.name if jump.graph else 'a function'!r}, whose callers may round it"
    return f"{jump.op} {jump.name!r}"


def is_trained_layer(node: Node, dialect: Dialect) -> bool:
    return dialect.has_role(node, Role.WEIGHTED) and _has_trained_weights(node, dialect)


def _has_trained_weights(node: Node, dialect: Dialect) -> bool:
    """Layers that count, average or select have few distinct weights, and their results can lie on a threshold."""
    for value in node.operands:
        for _ in range(_UNPACKING_STEPS):
            if (
                value.producer
                and value.producer.operands
                and dialect.has_role(value.producer, Role.MOVES, Role.UNPACKS)
            ):
                value = value.producer.operands[0]
        tensor = value.constant
        if tensor and tensor.nbytes > _MOST_BYTES_READ:
            return True
        if tensor and tensor.size >= _FEWEST_WEIGHTS:
            if _look_trained(tensor.first(_WEIGHTS_LOOKED_AT)):
                return True
            if _look_trained(tensor.array().reshape(-1)[:: 1 + tensor.size // _WEIGHTS_LOOKED_AT]):
                return True
    return False


def _look_trained(some: Array) -> bool:
    is_round = some.dtype.itemsize > 1 and np.array_equal(some * 16, np.round(some * 16))
    return not is_round and len(set(some.tolist())) >= _FEWEST_WEIGHTS // 2
