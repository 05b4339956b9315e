import math

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.views import fixed_sizes, reshaped, transposed


@rule(
    "flatten-gather",
    "A GATHER takes rows of a matrix by a list of indices, between reshapes and transposes.",
    on="GATHER",
    formats=TFLITE,
    after=("gather-to-slice",),
    examples=["gather(x[2, 5, 3], [[4, 0], [2, 2]], 1)", "GATHER(w[4, 3], ARG_MAX(x[2, 3, 4], [2]))"],
)
def flatten_gather(node: Node, ctx: Context) -> Replace | None:
    (data, indices), name = node.operands, node.name
    if ctx.ops.operation(node) is not Operation.GATHER or node.attrs.get("batchDims") or not data.rank:
        return None
    axis = node.attrs.get("axis", 0) % data.rank
    if axis == 0 and indices.rank == 1:
        return None
    sizes, count = fixed_sizes(data.shape), math.prod(fixed_sizes(indices.shape))
    outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])
    if axis:
        data = transposed(reshaped(data, (outer, sizes[axis], inner), name, ctx), (1, 0, 2), name, ctx)
        data = reshaped(data, (sizes[axis], outer * inner), name, ctx)
    inputs = [data, reshaped(indices, (count,), name, ctx)]
    (rows,) = ctx.build.copy(node, inputs, [(count, *fixed_sizes(data.shape)[1:])], f"{name}/Gather", axis=0)
    if outer > 1:
        rows = transposed(reshaped(rows, (count, outer, inner), name, ctx), (1, 0, 2), name, ctx)
    return Replace([reshaped(rows, node.output.shape, name, ctx)], f"Gathered {count} rows")
