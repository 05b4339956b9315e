from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
    is_read_once,
    moved_by,
    only_reader,
)
from core.engine.rule import ONNX_AND_TFLITE, Example, Stage, rule
from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.operations import LAYOUT, Operation
from core.graph.proposals import Replace, Rewire
from core.graph.shapes import (
    same_shape,
    show,
)


@rule(
    "merge-reshapes",
    "A chain of reshapes, squeezes, unsqueezes and transposes of ones becomes one node, or none.",
    on=LAYOUT,
    stage=Stage.CLEAN_UP,
    after=("merge-duplicate-nodes",),
    examples=[
        "reshape(reshape(x[2, 3], [6]), [3, 2])",
        Example("reshape(transpose(x[1, 6], [1, 0]), [3, 2])", formats=ONNX_AND_TFLITE),
    ],
)
def merge_reshapes(node: Node, ctx: Context) -> Replace | Rewire | None:
    ops, between, shape = ctx.ops, node.operands[0], node.output.shape
    first = moved_by(between, ops, *LAYOUT, Operation.GATHER)
    if first is None or shape is None or not _keeps_order(node, ops):
        return None
    if not _keeps_order(first, ops):
        return _keep_gathered_axis(node, first, ctx)
    source = first.operands[0]
    if same_shape(source.shape, shape) and can_stand_for(source, node.output):
        return Replace([source], f"It undoes {first.name!r}")
    if not is_read_once(between, ops):
        return None
    if merged := ctx.build.single_reshape(source, shape, node.name, like=node):
        return Replace([merged], f"Reshaped straight from {show(source.shape)} to {show(shape)}")
    # A 0 in the target may copy a size from the operand.
    if ops.derives_target(node) and (target := ints_in(node.input(1))) and 0 not in target:
        return Rewire(f"Its target does not depend on {first.name!r}", {0: source})
    return None


def _keep_gathered_axis(node: Node, gather: Node, ctx: Context) -> Replace | None:
    """unsqueeze(gather(x, 1))  ->  gather(x, [1])"""
    is_next = gather.output is node.operands[0] and only_reader(gather.output)
    found = ctx.ops.gathered(gather) if is_next and ctx.ops.operation(gather) is Operation.GATHER else None
    if found is None or gather.operands[1].shape != () or (shape := gather.output.shape) is None:
        return None
    if not same_shape(node.output.shape, (*shape[: found.axis], 1, *shape[found.axis :])):
        return None
    inputs = [gather.operands[0], ctx.build.constant(found.indices, found.indices.dtype, f"{gather.name}/indices")]
    return Replace(
        [ctx.build.rebuild(gather, inputs, node.output.shape, gather.name)], f"{gather.name!r} keeps the axis instead"
    )


def _keeps_order(node: Node, ops: Dialect) -> bool:
    operation = ops.operation(node)
    if operation is not Operation.TRANSPOSE:
        return operation is Operation.RESHAPE
    shape, permutation = node.operands[0].shape, ops.permutation(node)
    if shape is None or permutation is None or len(shape) != len(permutation):
        return False
    wide = [axis for axis in permutation if shape[axis] != 1]
    return wide == sorted(wide)
