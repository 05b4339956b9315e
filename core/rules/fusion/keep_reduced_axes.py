from core.engine.context import Context
from core.engine.matching import (
    is_read_once,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.operations import REDUCING, Operation, Reduction
from core.graph.proposals import Replace
from core.graph.shapes import (
    same_shape,
)


@rule(
    "keep-reduced-axes",
    "A reduction keeps or drops its axes itself, in place of the reshape after it.",
    on=Operation.RESHAPE,
    stage=Stage.FUSE,
    formats=ONNX_AND_TFLITE,
    bound=REGROUPED,  # LiteRT chooses its kernel by that.
    examples=[
        "reshape(mean(x[2, 4, 4, 3], [1, 2], keep=False), [2, 1, 1, 3])",
        "reshape(mean(x[2, 4, 3], [1]), [2, 3])",
    ],
)
def keep_reduced_axes(node: Node, ctx: Context) -> Replace | None:
    ops, between = ctx.ops, node.operands[0]
    first = ops.before_rounding(between).producer
    if first is None or ops.operation(first) not in REDUCING or not is_read_once(between, ops):
        return None
    x, reduction = first.operands[0], ops.reduction(first)
    if reduction is None or ops.quantization(between) != ops.result_quantization(first):
        return None
    axes, keeps = reduction.axes, not reduction.keeps_axes
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape or ()) if keeps or axis not in axes)
    if not same_shape(shape, node.output.shape):
        return None
    result = ctx.build.reduce(first, x, Reduction(axes, keeps), first.name)
    return Replace([result], f"{first.name!r} {'keeps' if keeps else 'drops'} the axes instead")
