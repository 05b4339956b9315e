import math

import numpy as np

from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    is_static,
    same_shape,
)


@rule(
    "gather-to-reshape",
    "A gather that takes every element in its order becomes a reshape, or goes.",
    on=Operation.GATHER,
    stage=Stage.CLEAN_UP,
    formats=ONNX_AND_TFLITE,
    examples=["gather(x[2, 4], [[0, 1], [2, 3]], 1)"],
)
def gather_to_reshape(node: Node, ctx: Context) -> Replace | None:
    data, shape = node.operands[0], node.output.shape
    if data.shape is None or shape is None or (gather := ctx.ops.gathered(node)) is None:
        return None
    depth = gather.indices.shape[-1]
    sizes = data.shape[gather.axis : gather.axis + depth]
    if not is_static(sizes) or len(sizes) != depth or not 0 < gather.indices.size == math.prod(sizes) * depth:
        return None
    if not np.array_equal(gather.indices.reshape(-1, depth).T, np.indices(sizes).reshape(depth, -1)):
        return None
    is_same = same_shape(data.shape, shape) and can_stand_for(data, node.output)
    result = data if is_same else ctx.build.single_reshape(data, shape, f"{node.name}/Reshape", like=node)
    return Replace([result], "It takes every element in its order") if result else None
