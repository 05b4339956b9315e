from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.geometry import POOLS, windows_of
from core.rules.helpers.infinities import check_is_finite
from core.rules.helpers.views import cut, image_shape, reshaped


@rule(
    "pool-to-reduction",
    "A pool whose windows lie side by side along the height and take the whole width becomes a MEAN or a REDUCE_MAX.",
    on=POOLS,
    formats=TFLITE,
    after=("split-padded-pool", "pool-to-depthwise", "pad-by-concatenation"),
    bound=REGROUPED,
    examples=[
        "AVERAGE_POOL_2D(x[1, 9, 2, 3], filterHeight=4, filterWidth=2, strideH=4, strideW=1, padding=1)",
        "MAX_POOL_2D(x[2, 5, 4, 3], filterHeight=5, filterWidth=4, strideH=1, strideW=1, padding=1)",
    ],
)
def pool_to_reduction(node: Node, ctx: Context) -> Replace | None:
    x, name, (rows, columns) = node.operands[0], node.name, windows_of(node)
    if any(rows.padding + columns.padding) or columns.count > 1 or rows.span != rows.count * rows.extent:
        return None
    if not ctx.ops.is_plain(node) or ctx.ops.quantization(x) != ctx.ops.quantization(node.output):
        return None
    check_is_finite(x, ctx, "which a pool makes finite and a reduction does not")
    batch, _, _, depth = image_shape(x)
    x = cut(x, {1: range(rows.span), 2: range(columns.span)}, name, ctx)
    x = reshaped(x, (batch, rows.count, rows.extent * columns.extent, depth), name, ctx)
    op = "MEAN" if node.op == "AVERAGE_POOL_2D" else "REDUCE_MAX"
    result = ctx.build.op(op, [x, ctx.build.constant([2], "int32", f"{name}/axes")], name, like=node, keepDims=True)
    return Replace([result], f"Pooled with a {op}")
