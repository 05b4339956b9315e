import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.graph.shapes import NUMPY, output_shape
from core.rules.helpers.integers import constant_on


@rule(
    "select-by-clipping",
    "A quantized SELECT with a constant condition, such as a causal mask, becomes MINIMUM and MAXIMUM.",
    on=("SELECT", "SELECT_V2"),
    formats=TFLITE,
    examples=["SELECT_V2(mask([[1, 0, 0], [1, 1, 0]]), quantize(x[4, 2, 3], 0.03), quantize(y[3], 0.03))"],
    floats_only=True,
)
def select_by_clipping(node: Node, ctx: Context) -> Replace | None:
    """Each branch is pushed down to the lowest integer wherever the other one counts."""
    (condition, *branches), grid = node.operands, ctx.ops.quantization(node.output)
    if not condition.constant or not grid or not grid.per_tensor:
        return None
    if any(ctx.ops.quantization(value) != grid or value.shape is None for value in branches):
        return None
    if node.op == "SELECT" and condition.shape != node.output.shape:
        return None  # It runs along the first axis.
    limits, is_true = np.iinfo(str(grid.dtype)), condition.constant.array()

    def masked(value: Value, counts: np.ndarray) -> Value:
        if value.constant:
            return constant_on(grid, np.where(counts, value.constant.array(), limits.min), f"{node.name}/other", ctx)
        inputs = [value, constant_on(grid, np.where(counts, limits.max, limits.min), f"{node.name}/mask", ctx)]
        shape = output_shape([value.shape or (), counts.shape], NUMPY)
        return ctx.build.typed_op("MINIMUM", inputs, f"{node.name}/Mask", shape, grid)

    parts = [masked(branches[0], is_true), masked(branches[1], ~is_true)]
    return Replace([ctx.build.op("MAXIMUM", parts, f"{node.name}/Max", like=node)], "Selected with MINIMUM and MAXIMUM")
