import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.graph.shapes import pad_left
from core.rules.helpers.views import fixed_sizes, reshaped, transposed
from core.rules.helpers.weights import check_is_not_hybrid


@rule(
    "align-matmul",
    "A BATCH_MATMUL takes a constant on its right, and operands that hold equally many matrices.",
    on="BATCH_MATMUL",
    formats=TFLITE,
    bound=REORDERED,
    examples=[
        "BATCH_MATMUL(w[3, 4], x[2, 4, 5])",
        "BATCH_MATMUL(x[2, 3, 2, 4], y[2, 1, 5, 4], adjY=True)",
        "BATCH_MATMUL(x[2, 3, 2, 4], y[4, 5])",
    ],
)
def align_matmul(node: Node, ctx: Context) -> Replace | None:
    (a, b), name = node.operands, node.name
    *batches, rows, columns = fixed_sizes(node.output.shape)
    counts = [math.prod(fixed_sizes(value.shape)[:-2]) for value in (a, b)]
    swaps = _is_stored(a) and not _is_stored(b)
    if not swaps and (counts == [math.prod(batches)] * 2 or (_is_stored(b) and b.rank == 2)):
        return None
    check_is_not_hybrid(a, b)
    flips = bool(node.attrs.get("adjX")), bool(node.attrs.get("adjY"))
    if swaps:  # a @ b is the transpose of b' @ a'.
        a, b, flips, rows, columns = b, a, (not flips[1], not flips[0]), columns, rows
    a = _stretched(a, batches, name, ctx)
    b = b if _is_stored(b) and b.rank == 2 else _stretched(b, batches, name, ctx)
    a, b = (_flipped(value, name, ctx) if flip else value for value, flip in zip((a, b), flips, strict=True))
    (product,) = ctx.build.copy(node, [a, b], [(*batches, rows, columns)], name, adjX=False, adjY=False)
    result = _flipped(product, name, ctx) if swaps else product
    return Replace([result], "Swapped its operands" if swaps else "Stretched its operands' batches")


def _is_stored(value: Value) -> bool:
    return bool(value.constant or (value.producer and all(v.constant for v in value.producer.operands)))


def _stretched(value: Value, batches: list[int], name: str, ctx: Context) -> Value:
    sizes = fixed_sizes(value.shape)
    shape = (*batches, *sizes[-2:])
    value = reshaped(value, pad_left(sizes, len(shape)), name, ctx)
    return value if value.shape == shape else ctx.build.broadcast(value, shape, [], f"{name}/Tile")


def _flipped(value: Value, name: str, ctx: Context) -> Value:
    *batches, rows, columns = fixed_sizes(value.shape)
    grid = ctx.ops.quantization(value)
    if value.constant and (not grid or grid.per_tensor):
        tensor = value.constant.mapped(lambda array: np.swapaxes(array, -1, -2), (*batches, columns, rows))
        return ctx.build.derive_constant(value, tensor, "transposed")
    return transposed(value, (*range(len(batches)), len(batches) + 1, len(batches)), name, ctx)
