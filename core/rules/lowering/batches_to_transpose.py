import math

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.padding import padded
from core.rules.helpers.views import cut, fixed_sizes, reshaped, transposed


@rule(
    "batches-to-transpose",
    "SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND become transposes of rank 4, with a PAD or a slice.",
    on=("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
    formats=TFLITE,
    examples=[
        "SPACE_TO_BATCH_ND(x[2, 5, 6, 3], [2, 3], [[1, 0], [1, 2]])",
        "BATCH_TO_SPACE_ND(x[12, 2, 3, 2], [2, 3], [[1, 0], [1, 2]])",
        "BATCH_TO_SPACE_ND(x[4, 3, 2], [4], [[0, 2]])",
    ],
)
def batches_to_transpose(node: Node, ctx: Context) -> Replace | None:
    """One axis at a time. The batch is [offset along the height, offset along the width, the old batch]."""
    x, blocks, listed, name = node.operands[0], ints_in(node.input(1)), ints_in(node.input(2)), node.name
    if not blocks or not listed or len(listed) != 2 * len(blocks):
        raise Declined("its blocks and borders are not constant")
    if ctx.ops.quantization(x) != ctx.ops.quantization(node.output):
        return None
    borders, axes = list(zip(listed[::2], listed[1::2], strict=True)), list(enumerate(blocks, 1))
    stacks = node.op == "SPACE_TO_BATCH_ND"
    if stacks:
        x = padded(x, [(0, 0), *borders, *[(0, 0)] * ((x.rank or 0) - 1 - len(blocks))], name, ctx)
    sizes = list(fixed_sizes(x.shape))
    for axis, block in reversed(axes) if stacks else axes:
        outer, inner = math.prod(sizes[: axis + 1]) // block, math.prod(sizes[axis + 1 :])
        shape = (1, outer, block, inner) if stacks else (1, block, outer, inner)
        x = transposed(reshaped(x, shape, name, ctx), (0, 2, 1, 3), name, ctx)
        grows, shrinks = (0, axis) if stacks else (axis, 0)
        sizes[grows], sizes[shrinks] = sizes[grows] * block, sizes[shrinks] // block
    x = reshaped(x, tuple(sizes), name, ctx)
    if not stacks:
        x = cut(x, {axis: range(low, sizes[axis] - high) for axis, (low, high) in enumerate(borders, 1)}, name, ctx)
    return Replace([x], "Moved the blocks with transposes")
