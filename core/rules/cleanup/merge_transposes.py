from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
    is_read_once,
    moved_by,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace


@rule(
    "merge-transposes",
    "Two transposes in a row become one, or none.",
    on=Operation.TRANSPOSE,
    stage=Stage.CLEAN_UP,
    after=("merge-reshapes",),
    formats=ONNX_AND_TFLITE,
    examples=["transpose(transpose(x[2, 3, 4], [1, 0, 2]), [0, 2, 1])"],
)
def merge_transposes(node: Node, ctx: Context) -> Replace | None:
    ops, between = ctx.ops, node.operands[0]
    if (first := moved_by(between, ops, Operation.TRANSPOSE)) is None:
        return None
    inner, outer, source = ops.permutation(first), ops.permutation(node), first.operands[0]
    if inner is None or outer is None or len(inner) != len(outer):
        return None
    permutation = [inner[axis] for axis in outer]
    if permutation == sorted(permutation) and can_stand_for(source, node.output):
        return Replace([source], f"It undoes {first.name!r}")
    if not is_read_once(between, ops):
        return None
    return Replace([ctx.build.transpose(source, permutation, node.name)], f"Transposed by {permutation} at once")
