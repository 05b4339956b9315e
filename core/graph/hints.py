"""What a graph tells of the values that an integer input may take."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from core.graph.contents import ints_in
from core.graph.graph import Node, Value, is_op


@dataclass(frozen=True)
class InputHint:
    below: int | None = None
    """It indexes a table with this many rows."""
    compared_with: tuple[int, ...] = ()


def find_hint(value: Value, passing_on: Collection[str], index_ports: Mapping[str, int], equal: str) -> InputHint:
    """The arguments name the format's ops: those that pass values on, that look them up, and that compare them."""
    rows: list[int] = []
    compared: list[int] = []
    pending = [value]
    while pending:
        for reader, port in pending.pop().uses:
            if is_op(reader, *passing_on) and port == 0:
                pending += reader.outputs
            elif is_op(reader, *index_ports) and port == index_ports[reader.op]:
                rows += _rows(reader, reader.input(1 - port))
            elif is_op(reader, equal) and port < 2:
                compared += ints_in(reader.input(1 - port)) or []
    return InputHint(min(rows, default=None), tuple(compared))


def _rows(lookup: Node, table: Value | None) -> list[int]:
    shape = table.shape if table else None
    axes = ints_in(lookup.input(2)) or [lookup.attrs.get("axis", 0)]
    sizes = [shape[axis % len(shape)] for axis in axes if shape and isinstance(axis, int)]
    return [size for size in sizes if isinstance(size, int)]
