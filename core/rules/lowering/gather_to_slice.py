import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.graph.shapes import (
    is_static,
)

_MOST_SLICES = 32


@rule(
    "gather-to-slice",
    "A gather of constant indices becomes a slice, or up to 32 slices and a concatenation.",
    on=Operation.GATHER,
    formats=ONNX_AND_TFLITE,
    examples=["gather(x[1, 8, 6], [2, 3, 4], 1)", "gather(x[8, 6], [[5, 1], [2, 3]], 0)"],
)
def gather_to_slice(node: Node, ctx: Context) -> Replace | None:
    """gather([1, 8, 6], [2, 3, 4], axis 1)  ->  [:, 2:5, :]"""
    gather = ctx.ops.gathered(node)
    if gather is None or not gather.indices.size:
        return None
    data, axis, depth = node.operands[0], gather.axis, gather.indices.shape[-1]
    if data.shape is None or node.output.shape is None or not is_static(sizes := data.shape[axis : axis + depth]):
        raise Declined("the size of the axis that it gathers along is not known; pin it with `input_shapes`")
    rows = gather.indices.reshape(-1, depth).astype(np.int64)
    if len(sizes) != depth or np.any(rows >= sizes) or np.any(rows < np.negative(sizes)):
        raise Declined("an index is out of range")
    picked = np.ravel_multi_index(tuple(rows.T), sizes, mode="wrap")
    runs = np.split(picked, np.flatnonzero(np.diff(picked) != 1) + 1)
    if len(runs) > _MOST_SLICES:
        raise Declined(f"its indices would need {len(runs)} slices")
    if depth > 1:
        data = ctx.build.reshape(
            data, (*data.shape[:axis], math.prod(sizes), *data.shape[axis + depth :]), f"{node.name}/Flat"
        )
    slices = [ctx.build.slice(data, {axis: slice(int(run[0]), int(run[-1]) + 1)}, f"{node.name}/Slice") for run in runs]
    result = slices[0] if len(slices) == 1 else ctx.build.concat(slices, axis, f"{node.name}/Concat")
    if gather.indices.ndim != 2:
        assert result.shape is not None
        shape = (*result.shape[:axis], *gather.indices.shape[:-1], *result.shape[axis + 1 :])
        result = ctx.build.reshape(result, shape, f"{node.name}/Reshape")
    return Replace([result], f"Took its constant indices as {len(slices)} slice{'s' * (len(slices) > 1)}")
