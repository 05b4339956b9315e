from core.engine.context import Context
from core.engine.matching import (
    is_read_once,
    moved_by,
    only_reader,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Replace


@rule(
    "merge-concats",
    "A concatenation takes in those that feed it along its axis, and drops empty operands.",
    on=Operation.CONCAT,
    stage=Stage.CLEAN_UP,
    after=("merge-duplicate-nodes",),
    formats=ONNX_AND_TFLITE,
    examples=["concat(concat(x[2, 3], x, axis=1), x, axis=1)"],
)
def merge_concats(node: Node, ctx: Context) -> Replace | None:
    ops = ctx.ops
    axis = _axis(node, ops)
    if axis is None or _axis(only_reader(node.output), ops) == axis:
        return None  # A chain is merged once, from its end.
    parts: list[Value] = []
    pending = node.operands[::-1]
    while pending:
        value = pending.pop()
        inner = moved_by(value, ops, Operation.CONCAT)
        if inner and is_read_once(value, ops) and _axis(inner, ops) == axis:
            pending += inner.operands[::-1]
        elif value.shape is None or value.shape[axis : axis + 1] != (0,):
            parts.append(value)
    if not parts or parts == node.operands:
        return None
    return Replace([ctx.build.concat(parts, axis, node.name)], f"Joined {len(parts)} parts at once")


def _axis(node: Node | None, ops: Dialect) -> int | None:
    return ops.axis(node) if node and ops.operation(node) is Operation.CONCAT and ops.is_plain(node) else None
