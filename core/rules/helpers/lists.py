"""A loop keeps a list as a tensor, whose first axis it reads and writes at its counter.

Once the counter is a constant, the list is a concatenation of its entries, and reading it picks one of those.
"""

from collections.abc import Sequence

import numpy as np

from core.engine.context import Context
from core.graph.contents import ints_in
from core.graph.graph import Node, Value, is_op
from core.graph.shapes import is_static
from core.rules.helpers.views import cut, fixed_sizes, joined, reshaped


def list_operation(node: Node, operands: Sequence[Value], name: str, ctx: Context) -> Value | None:
    """The node's result on these operands. None if it is no such operation."""
    if not is_op(node, "GATHER", "SLICE", "CONCATENATION", "DYNAMIC_UPDATE_SLICE") or not ctx.ops.is_plain(node):
        return None
    data = operands[: {"CONCATENATION": len(operands), "DYNAMIC_UPDATE_SLICE": 2}.get(node.op, 1)]
    grid, shape = ctx.ops.quantization(node.output), operands[0].shape
    if not all(is_static(value.shape) and ctx.ops.quantization(value) == grid for value in data):
        return None
    if not shape or not is_static(shape) or node.attrs.get("axis") or node.attrs.get("batchDims"):
        return None
    if grid and not grid.per_tensor:
        return None
    given = [ints_in(value) if value.constant else None for value in operands[len(data) :]]
    match node.op, given:
        case "CONCATENATION", [] if not all(value.constant for value in data):
            return _list_of([part for value in data for part in _entries(value)], name, ctx)
        case "GATHER", [[int(index)]] if 0 <= index < shape[0] and operands[1].shape == ():
            return reshaped(_part(data[0], range(index, index + 1), name, ctx), shape[1:], name, ctx)
        case "SLICE", [[int(start), *others], [int(count), *sizes]] if not any(others) and 0 <= start <= shape[0]:
            stop = shape[0] if count == -1 else start + count
            if start <= stop <= shape[0] and all(a in (-1, b) for a, b in zip(sizes, shape[1:], strict=False)):
                return _part(data[0], range(start, stop), name, ctx)
        case "DYNAMIC_UPDATE_SLICE", [[int(start), *_]] if (entry := fixed_sizes(data[1].shape))[1:] == shape[1:]:
            start = max(0, min(start, shape[0] - entry[0]))
            before, after = (_part(data[0], r, name, ctx) for r in (range(start), range(start + entry[0], shape[0])))
            return _list_of([*_entries(before), data[1], *_entries(after)], name, ctx)
    return None


def _length(value: Value) -> int:
    assert is_static(value.shape)
    return value.shape[0]


def _entries(value: Value) -> list[Value]:
    node = value.producer
    if value.graph is None and node and is_op(node, "CONCATENATION") and node.name.endswith("/List/Concat"):
        return node.operands
    return [value]


def _list_of(entries: list[Value], name: str, ctx: Context) -> Value:
    return joined([entry for entry in entries if _length(entry)] or entries[:1], 0, f"{name}/List", ctx)


def _part(value: Value, rows: range, name: str, ctx: Context) -> Value:
    if not rows:
        return _empty(value, name, ctx)
    parts, first = [], 0
    for entry in _entries(value):
        taken = range(max(rows.start - first, 0), min(rows.stop - first, _length(entry)))
        first += _length(entry)
        if taken:
            parts.append(_rows(entry, taken, name, ctx))
    return _list_of(parts, name, ctx)


def _rows(value: Value, rows: range, name: str, ctx: Context) -> Value:
    if (tensor := value.constant) is None or len(rows) == _length(value):
        return cut(value, {0: rows}, name, ctx)
    part = ctx.build.constant(tensor.array()[rows.start : rows.stop], tensor.dtype, f"{name}/rows")
    return ctx.build.on_grid(part, grid, part.name) if (grid := ctx.ops.quantization(value)) else part


def _empty(value: Value, name: str, ctx: Context) -> Value:
    assert is_static(value.shape)
    nothing = ctx.build.constant(np.zeros((0, *value.shape[1:])), str(value.dtype), f"{name}/nothing")
    return ctx.build.on_grid(nothing, grid, nothing.name) if (grid := ctx.ops.quantization(value)) else nothing
