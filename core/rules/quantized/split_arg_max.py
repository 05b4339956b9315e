import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.integers import as_signed, grid, scale_and_zero, signed_grid, weighted_sums
from core.rules.helpers.padding import framed
from core.rules.helpers.views import around, fixed_sizes, joined, reshaped, transposed, with_size

_DEEPEST = 127
"""What the Ethos-U55 takes."""


@rule(
    "split-arg-max",
    "An 8-bit ARG_MAX over more than 127 elements finds the block that holds the maximum, and then its place in that.",
    on="ARG_MAX",
    formats=TFLITE,
    after=("reshape-arg-max",),
    examples=["ARG_MAX(quantize(x[2, 301], 0.5), [1])"],
    floats_only=True,
)
def split_arg_max(node: Node, ctx: Context) -> Replace | None:
    x, axes, name = node.operands[0], ints_in(node.input(1)), node.name
    if not axes or not x.rank or x.dtype not in ("int8", "uint8") or not ctx.ops.is_quantized(x):
        return None
    _, outer, depth, inner = around(x, axes[0] % x.rank, axes[0] % x.rank + 1)
    if depth <= _DEEPEST:
        return None
    if depth > _DEEPEST**2 or node.output.dtype != "int32":
        raise Declined(f"it has more than {_DEEPEST**2:,} elements to search, or gives 64 bits")
    fixed_sizes(x.shape)
    rows, length = outer * inner, math.isqrt(depth - 1) + 1
    count = -(-depth // length)
    x = transposed(reshaped(as_signed(x, name, ctx), (1, outer, depth, inner), name, ctx), (0, 1, 3, 2), name, ctx)
    x = framed(x, [(0, 0)] * 3 + [(0, count * length - depth)], name, ctx, filler=-128)
    blocks = reshaped(x, (1, rows, count, length), name, ctx)
    tops = reshaped(_highest(blocks, 3, name, ctx), (1, rows, 1, count), name, ctx)
    mask = reshaped(_first_highest(tops, count, name, ctx), (1, rows, count, 1), name, ctx)
    winner = _highest(ctx.build.typed_op("MINIMUM", [blocks, mask], f"{name}/Mask", blocks.shape, blocks), 2, name, ctx)

    def indices(op: str, a: Value, number: int | Value) -> Value:
        b = number if isinstance(number, Value) else ctx.build.constant(number, "int32", f"{name}/number")
        options = node.attrs if op == "ARG_MAX" else {}
        return ctx.build.typed_op(op, [a, b], f"{name}/{op.title()}", (1, rows, 1), node.output, **options)

    index = indices("ADD", indices("MUL", indices("ARG_MAX", tops, 3), length), indices("ARG_MAX", winner, 3))
    return Replace([reshaped(index, node.output.shape, name, ctx)], f"Searched {count} blocks of {length}")


def _highest(image: Value, axis: int, name: str, ctx: Context) -> Value:
    inputs = [image, ctx.build.constant([axis], "int32", f"{name}/axes")]
    shape = with_size(image.shape, axis, 1)
    return ctx.build.typed_op("REDUCE_MAX", inputs, f"{name}/Max", shape, image, keepDims=True)


def _first_highest(tops: Value, count: int, name: str, ctx: Context) -> Value:
    """127 in the first channel that holds the maximum, and -128 in the others."""
    both, same = joined([tops, _highest(tops, 3, name, ctx)], 3, name, ctx), np.eye(count, dtype=int)
    flags = grid("int8", scale_and_zero(tops, ctx)[0], -128)
    less_highest = np.hstack([same, np.full((count, 1), -1)])
    is_highest = weighted_sums(both, less_highest, flags, f"{name}/IsHighest", ctx, offsets=1)
    less_earlier = 8 * (same - np.tri(count, k=-1, dtype=int))
    return weighted_sums(is_highest, less_earlier, signed_grid(tops, ctx), f"{name}/First", ctx, offsets=-4, factors=64)
