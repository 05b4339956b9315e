"""Computes a run of reshapes, transposes and elementwise ops at a lower rank.

    [1,48,6,4] -reshape-> [2,3,8,6,4] + [1,1,1,6,4] -reshape-> [1,48,6,4]    becomes    [48,24] + [1,24], reshaped

A lowered value has the original's elements in the original's order, in whatever shape came handy.
"""

import math
from collections.abc import Sequence
from itertools import groupby

from core.graph.dialect import Dialect
from core.graph.editor import can_take_name
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static, pad_left
from core.graph.vocabulary import Kind
from core.passes.matching import operation_of
from core.passes.rule import rule

_Dims = tuple[int, ...]


@rule("lower-rank", "Computes a run of reshapes, transposes and elementwise ops at the target's rank limit, or at 4.")
def lower_rank(node: Node, ops: Dialect) -> Replace | None:
    if not _is_high(node, ops):
        return None
    if not _can_lower(node, ops):
        if ops.kind(node) or operation_of(node, ops):
            raise Declined("its shapes are not all static; pin them with `input_shapes`")
        return None
    stays_high = len(_dims(node.output)) > ops.max_rank
    if stays_high and all(_can_lower(reader, ops) and reader.graph is node.graph for reader in node.output.readers):
        return None  # The run is lowered from its end.
    run = _run_behind(node, ops)
    if len(run) == 1 and ops.kind(node) is Kind.RESHAPE:
        return None
    lowered: dict[Value, Value] = {}
    for member in run:
        lowered[member.output] = _lower(member, lowered, ops)
    result = _as(lowered[node.output], _dims(node.output), node.name, ops)
    if stays_high and result.producer and ops.dequantizes(result.producer):
        raise Declined("its reader needs it dequantized at this rank")
    if node.output.is_output and not can_take_name(result, node.output):
        result = ops.reshape_node(result, _dims(node.output), node.name)
    return Replace([result], f"Computed {len(run)} nodes at rank {ops.max_rank} or less")


def _dims(value: Value) -> _Dims:
    assert is_static(value.shape)
    return value.shape


def _data(node: Node, ops: Dialect) -> list[Value]:
    return node.operands[:1] if ops.kind(node) else node.operands


def _is_high(node: Node, ops: Dialect) -> bool:
    return any((value.rank or 0) > ops.max_rank for value in (*node.operands, *node.outputs))


def _can_lower(node: Node, ops: Dialect) -> bool:
    kind = None if node.is_sink else ops.kind(node)
    if kind in (None, Kind.SHAPE) and (node.is_sink or operation_of(node, ops) is None):
        return False
    static = all(is_static(value.shape) and 0 not in value.shape for value in (*_data(node, ops), node.output))
    return static and (kind is not Kind.TRANSPOSE or ops.permutation(node) is not None)


def _run_behind(end: Node, ops: Dialect) -> list[Node]:
    """The nodes that hand tensors of too high a rank on to `end`, in running order."""
    run: dict[Node, None] = {}
    pending = [end]
    while pending:
        producers = (value.producer for value in _data(pending[-1], ops) if len(_dims(value)) > ops.max_rank)
        waiting = [p for p in producers if p and p not in run and p.graph is end.graph and _can_lower(p, ops)]
        if waiting:
            pending += waiting
        else:
            run[pending.pop()] = None
    return list(run)


def _as(value: Value, shape: _Dims, name: str, ops: Dialect) -> Value:
    return value if value.shape == shape else ops.reshape(value, shape, name)


def _lower(node: Node, lowered: dict[Value, Value], ops: Dialect) -> Value:
    data, kind, name = _data(node, ops), ops.kind(node), f"{node.name}/Lowered"
    inputs = [lowered.get(value, value) for value in data]
    if kind is Kind.RESHAPE:
        return inputs[0]
    if kind is Kind.TRANSPOSE:
        return _transpose(inputs[0], _dims(data[0]), ops.permutation(node) or [], name, ops)
    full = _dims(node.output)
    aligned = [pad_left(_dims(value), len(full)) for value in data]
    # Neighbouring axes merge if each operand stretches along both or along neither.
    wide = [axis for axis, size in enumerate(full) if size > 1]
    groups = [list(axes) for _, axes in groupby(wide, lambda axis: [shape[axis] == 1 for shape in aligned])]
    if len(groups) > ops.max_rank:
        raise Declined(f"its operands broadcast in a pattern that needs rank {len(groups)}")

    def merged(shape: Sequence[object]) -> _Dims:
        sizes = tuple(math.prod(full[axis] for axis in axes) if shape[axes[0]] != 1 else 1 for axes in groups)
        return (1,) * (ops.max_rank - len(sizes)) + sizes  # Devices take the first axis for a batch.

    operands = [
        _as(value, merged(shape), f"{name}-{port}", ops)
        for port, (value, shape) in enumerate(zip(inputs, aligned, strict=True))
    ]
    return ops.rebuild(node, [*operands, *node.inputs[len(operands) :]], merged(full), name)


def _transpose(value: Value, shape: _Dims, permutation: list[int], name: str, ops: Dialect) -> Value:
    wanted = [axis for axis in permutation if shape[axis] > 1]
    order = sorted(wanted)
    while order != wanted:
        blocks = _blocks(order, wanted)
        if len(blocks) > ops.max_rank:
            # One step that any rank allows: the next misplaced axis moves to its place.
            place = next(i for i, axis in enumerate(order) if axis != wanted[i])
            found = order.index(wanted[place])
            blocks = [b for b in (order[:place], [wanted[place]], order[place:found], order[found + 1 :]) if b]
            if len(blocks) > ops.max_rank:
                raise Declined(f"the permutation {permutation} needs a rank above {ops.max_rank}")
        before = sorted(blocks, key=lambda block: order.index(block[0]))
        ones = ops.max_rank - len(blocks)
        sizes = (1,) * ones + tuple(math.prod(shape[axis] for axis in block) for block in before)
        moved = [*range(ones), *(ones + before.index(block) for block in blocks)]
        value = ops.transpose(_as(value, sizes, f"{name}-0", ops), moved, name)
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
