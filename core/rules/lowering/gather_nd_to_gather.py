import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.views import cut, fixed_sizes, reshaped


@rule(
    "gather-nd-to-gather",
    "A GATHER_ND becomes a GATHER of rows, whose numbers are computed from its indices.",
    on="GATHER_ND",
    formats=TFLITE,
    after=("gather-to-slice", "narrow-integers"),
    examples=["GATHER_ND(x[4, 5, 3], [[1, 4], [3, 0]])", "GATHER_ND(x[4, 4, 3], ARG_MAX(y[3, 2, 4], [2]))"],
)
def gather_nd_to_gather(node: Node, ctx: Context) -> Replace | None:
    (data, indices), name = node.operands, node.name
    if ctx.ops.operation(node) is not Operation.GATHER:
        return None
    sizes, (*places, depth) = fixed_sizes(data.shape), fixed_sizes(indices.shape)
    if indices.dtype not in ("int32", "int64") or depth > len(sizes):
        raise Declined("its indices have 16 bits, or too many columns")
    count, strides = math.prod(places), [math.prod(sizes[axis + 1 : depth]) for axis in range(depth)]
    if indices.constant:
        rows = ctx.build.constant(indices.constant.array().reshape(count, depth) @ strides, np.int32, f"{name}/rows")
    else:
        rows = terms = reshaped(indices, (count, depth), name, ctx)
        if depth > 1:
            factors = ctx.build.constant([strides], str(indices.dtype), f"{name}/strides")
            terms = ctx.build.typed_op("MUL", [terms, factors], f"{name}/Mul", terms.shape, indices)
            rows, *others = (cut(terms, {1: range(column, column + 1)}, name, ctx) for column in range(depth))
            for other in others:
                rows = ctx.build.typed_op("ADD", [rows, other], f"{name}/Add", rows.shape, indices)
    inner = math.prod(sizes[depth:])
    inputs = [reshaped(data, (math.prod(sizes[:depth]), inner), name, ctx), reshaped(rows, (count,), name, ctx)]
    taken = ctx.build.typed_op("GATHER", inputs, f"{name}/Gather", (count, inner), node.output)
    return Replace([reshaped(taken, node.output.shape, name, ctx)], f"Gathered {count} rows")
