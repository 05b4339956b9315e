from core.engine.context import Context
from core.engine.matching import (
    is_read_once,
    moved_by,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace


@rule(
    "merge-slices",
    "Two slices in a row with constant bounds become one.",
    on=Operation.SLICE,
    stage=Stage.CLEAN_UP,
    after=("merge-duplicate-nodes",),
    formats=ONNX_AND_TFLITE,
    examples=["cut(cut(x[4, 6], 1, 1, 5), 1, 2, 4)", "cut(cut(x[4, 6], 0, 1, 3), 1, 2, 4)"],
)
def merge_slices(node: Node, ctx: Context) -> Replace | None:
    ops, between = ctx.ops, node.operands[0]
    first = moved_by(between, ops, Operation.SLICE)
    if first is None or not is_read_once(between, ops) or (shape := first.operands[0].shape) is None:
        return None
    cuts, later = ops.cuts(first), ops.cuts(node)
    if cuts is None or later is None:
        return None
    for axis, cut in later.items():
        if axis in cuts:
            size = shape[axis]
            if not isinstance(size, int) or min(cut.step, cuts[axis].step) < 0:
                return None
            taken = range(size)[cuts[axis]][cut]
            cut = slice(taken.start, taken[-1] + 1, taken.step if len(taken) > 1 else 1) if taken else slice(0, 0, 1)
        cuts[axis] = cut
    return Replace([ctx.build.slice(first.operands[0], cuts, node.name)], f"Took in the bounds of {first.name!r}")
