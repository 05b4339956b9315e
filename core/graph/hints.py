"""What a graph tells of the values that an input may take."""

from collections.abc import Mapping
from dataclasses import dataclass

from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.roles import Role


@dataclass(frozen=True)
class InputHint:
    below: int | None = None
    """It indexes a table with this many rows."""
    compared_with: tuple[int, ...] = ()
    sets_sizes: bool = False
    """A large value in it may ask for endless time or memory."""


def find_hint(value: Value, dialect: Dialect, index_ports: Mapping[str, int], equal: str) -> InputHint:
    """`index_ports` names the format's lookup ops and their index operand, and `equal` its equality op."""
    rows: list[int] = []
    compared: list[int] = []
    pending = [value]
    while pending:
        for reader, port in pending.pop().uses:
            if dialect.has_role(reader, Role.REARRANGES) and port == 0:
                pending += reader.outputs
            elif is_op(reader, *index_ports) and port == index_ports[reader.op]:
                rows += _rows(reader, reader.input(1 - port))
            elif is_op(reader, equal) and port < 2:
                compared += ints_in(reader.input(1 - port)) or []
    return InputHint(min(rows, default=None), tuple(compared))


def size_setters(graph: Graph, dialect: Dialect) -> set[Value]:
    """The values from which a size or a trip count is computed."""
    pending: list[Value | None] = []
    for node in (node for inner in graph.with_bodies() for node in inner.nodes):
        if dialect.has_role(node, Role.WHILE):
            pending += [value for value in node.operands if value.dtype is not None and value.dtype.kind == "i"]
        pending += dialect.size_operands(node)
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value is None or value in found or (value.dtype is not None and value.dtype.kind == "b"):
            continue
        found.add(value)
        if value.producer and not dialect.has_role(value.producer, Role.READS_SHAPE):
            pending += value.producer.reads()
    return found


def _rows(lookup: Node, table: Value | None) -> list[int]:
    shape = table.shape if table else None
    axes = ints_in(lookup.input(2)) or [lookup.attrs.get("axis", 0)]
    sizes = [shape[axis % len(shape)] for axis in axes if shape and isinstance(axis, int)]
    return [size for size in sizes if isinstance(size, int)]
