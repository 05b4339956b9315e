"""Computes a run of reshapes, transposes and elementwise ops at a lower rank.

    [1,48,6,4] -reshape-> [2,3,8,6,4] + [1,1,1,6,4] -reshape-> [1,48,6,4]    becomes    [48,24] + [1,24], reshaped

A lowered value has the original's elements in the original's order, in whatever shape came handy.
"""

import math
from collections.abc import Sequence
from itertools import groupby

from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import BROADCASTING, LAYOUT, UNARY, Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    is_static,
    pad_left,
)
from core.passes.context import Context
from core.passes.matching import (
    can_stand_for,
    data_operands,
    sees_operands_as_they_are,
)
from core.passes.rule import rule

_Dims = tuple[int, ...]
_LOWERED = LAYOUT | UNARY | BROADCASTING


@rule(
    "lower-rank",
    "Computes a run of reshapes, transposes and elementwise ops at the target's rank limit, or at 4.",
    on=_LOWERED,
    formats=("onnx", "tflite", "graph-json"),
    examples=[
        "reshape(reshape(x[2, 12], [2, 1, 2, 2, 3]) * reshape(y[6], [1, 1, 1, 2, 3]), [4, 6])",
        "reshape(transpose(reshape(x[4, 6], [2, 2, 1, 2, 3]), [3, 1, 2, 0, 4]), [24])",
    ],
)
def lower_rank(node: Node, ctx: Context) -> Replace | None:
    if not _is_high(node, ctx):
        return None
    if not _can_lower(node, ctx):
        if _is_understood(node, ctx.ops):
            raise Declined("its shapes are not all static; pin them with `input_shapes`")
        return None
    stays_high = len(_dims(node.output)) > ctx.preferences.max_rank
    if stays_high and all(_can_lower(reader, ctx) and reader.graph is node.graph for reader in node.output.readers):
        return None  # The run is lowered from its end.
    run = _run_behind(node, ctx)
    if len(run) == 1 and ctx.ops.operation(node) is Operation.RESHAPE:
        return None
    lowered: dict[Value, Value] = {}
    for member in run:
        lowered[member.output] = _lower(member, lowered, ctx)
    result = _as(lowered[node.output], _dims(node.output), node.name, ctx)
    if stays_high and result.producer and ctx.ops.dequantizes(result.producer):
        raise Declined("its reader needs it dequantized at this rank")
    if not can_stand_for(result, node.output):
        result = ctx.build.reshape_node(result, _dims(node.output), node.name)
    return Replace([result], f"Computed {len(run)} nodes at rank {ctx.preferences.max_rank} or less")


def _dims(value: Value) -> _Dims:
    assert is_static(value.shape)
    return value.shape


def _is_understood(node: Node, ops: Dialect) -> bool:
    operation = None if node.is_sink else ops.operation(node)
    return operation in _LOWERED and (operation not in BROADCASTING or sees_operands_as_they_are(node, ops))


def _is_high(node: Node, ctx: Context) -> bool:
    return any((value.rank or 0) > ctx.preferences.max_rank for value in (*node.operands, *node.outputs))


def _can_lower(node: Node, ctx: Context) -> bool:
    if not _is_understood(node, ctx.ops):
        return False
    static = all(
        is_static(value.shape) and 0 not in value.shape for value in (*data_operands(node, ctx.ops), node.output)
    )
    return static and (ctx.ops.operation(node) is not Operation.TRANSPOSE or ctx.ops.permutation(node) is not None)


def _run_behind(end: Node, ctx: Context) -> list[Node]:
    """The nodes that hand tensors of too high a rank on to `end`, in running order."""
    run: dict[Node, None] = {}
    pending = [end]
    while pending:
        producers = (
            value.producer
            for value in data_operands(pending[-1], ctx.ops)
            if len(_dims(value)) > ctx.preferences.max_rank
        )
        waiting = [p for p in producers if p and p not in run and p.graph is end.graph and _can_lower(p, ctx)]
        if waiting:
            pending += waiting
        else:
            run[pending.pop()] = None
    return list(run)


def _as(value: Value, shape: _Dims, name: str, ctx: Context) -> Value:
    return value if value.shape == shape else ctx.build.reshape(value, shape, name)


def _lower(node: Node, lowered: dict[Value, Value], ctx: Context) -> Value:
    data, operation, name = data_operands(node, ctx.ops), ctx.ops.operation(node), f"{node.name}/Lowered"
    inputs = [lowered.get(value, value) for value in data]
    if operation is Operation.RESHAPE:
        return inputs[0]
    if operation is Operation.TRANSPOSE:
        return _transpose(inputs[0], _dims(data[0]), ctx.ops.permutation(node) or [], name, ctx)
    if operation in (Operation.QUANTIZE, Operation.DEQUANTIZE) and inputs[0].graph is None:
        # Nothing may come between a quantized op and its rounding.
        return ctx.build.rebuild(node, [*inputs, *node.inputs[1:]], inputs[0].shape, name)
    full = _dims(node.output)
    aligned = [pad_left(_dims(value), len(full)) for value in data]
    # Neighbouring axes merge if each operand stretches along both or along neither.
    wide = [axis for axis, size in enumerate(full) if size > 1]
    groups = [list(axes) for _, axes in groupby(wide, lambda axis: [shape[axis] == 1 for shape in aligned])]
    if len(groups) > ctx.preferences.max_rank:
        raise Declined(f"its operands broadcast in a pattern that needs rank {len(groups)}")

    def merged(shape: Sequence[object]) -> _Dims:
        sizes = tuple(math.prod(full[axis] for axis in axes) if shape[axes[0]] != 1 else 1 for axes in groups)
        return (1,) * (ctx.preferences.max_rank - len(sizes)) + sizes  # Devices take the first axis for a batch.

    operands = [
        _as(value, merged(shape), f"{name}-{port}", ctx)
        for port, (value, shape) in enumerate(zip(inputs, aligned, strict=True))
    ]
    return ctx.build.rebuild(node, [*operands, *node.inputs[len(operands) :]], merged(full), name)


def _transpose(value: Value, shape: _Dims, permutation: list[int], name: str, ctx: Context) -> Value:
    wanted = [axis for axis in permutation if shape[axis] > 1]
    order = sorted(wanted)
    while order != wanted:
        blocks = _blocks(order, wanted)
        if len(blocks) > ctx.preferences.max_rank:
            # One step that any rank allows: the next misplaced axis moves to its place.
            place = next(i for i, axis in enumerate(order) if axis != wanted[i])
            found = order.index(wanted[place])
            blocks = [b for b in (order[:place], [wanted[place]], order[place:found], order[found + 1 :]) if b]
            if len(blocks) > ctx.preferences.max_rank:
                raise Declined(f"the permutation {permutation} needs a rank above {ctx.preferences.max_rank}")
        before = sorted(blocks, key=lambda block: order.index(block[0]))
        ones = ctx.preferences.max_rank - len(blocks)
        sizes = (1,) * ones + tuple(math.prod(shape[axis] for axis in block) for block in before)
        moved = [*range(ones), *(ones + before.index(block) for block in blocks)]
        value = ctx.build.transpose(_as(value, sizes, f"{name}-0", ctx), moved, name)
        order = [axis for block in blocks for axis in block]
    return value


def _blocks(order: list[int], wanted: list[int]) -> list[list[int]]:
    """The wanted order, cut wherever it parts from the present one."""
    blocks = [[wanted[0]]]
    for axis in wanted[1:]:
        if order.index(axis) == order.index(blocks[-1][-1]) + 1:
            blocks[-1].append(axis)
        else:
            blocks.append([axis])
    return blocks
