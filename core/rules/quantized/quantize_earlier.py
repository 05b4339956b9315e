from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.infinities import extreme_source
from core.rules.helpers.integers import requantized, scale_and_zero
from core.rules.helpers.movers import JOINS, MOVERS, PICKS, SPLITS, passes_rank_limit
from core.rules.helpers.views import cut, fixed_sizes, reshaped

_MOST_STEPS = 1 << 30
"""LiteRT's kernels cast to int32 before they clamp."""


@rule(
    "quantize-earlier",
    "A QUANTIZE moves ahead of an operator that only moves or picks floats, which then works on the integers.",
    on=Operation.QUANTIZE,
    formats=TFLITE,
    examples=["quantize(transpose(concat(exp(x[2, 3]), y[2, 3]), [1, 0]), 0.03)"],
    floats_only=True,
)
def quantize_earlier(node: Node, ctx: Context) -> Replace | None:
    """quantize(reshape(x))  ->  reshape(quantize(x))"""
    moved, name = node.operands[0], node.name
    mover = moved.producer
    if mover is None or not is_op(mover, *MOVERS, *JOINS, *SPLITS) or not ctx.ops.is_plain(mover):
        return None
    floats = [value for value in mover.operands if value.dtype == "float32"]
    if not floats or not ctx.ops.is_quantized(node.output) or any(value.constant for value in floats):
        return None
    if passes_rank_limit(moved, floats[0], ctx):
        return None
    limit = _MOST_STEPS * scale_and_zero(node.output, ctx)[0] if mover.op in PICKS else None
    if limit and (source := extreme_source(floats[0], ctx, limit, trusts_inputs=False)):
        raise Declined(f"{source} may hold a mask, which overflows in QUANTIZE and could then win the {mover.op}")
    quantized = {value: requantized(value, node.output, name, ctx) for value in floats}
    if mover.op in SPLITS:
        result = _piece(mover, moved, quantized[floats[0]], name, ctx)
    else:
        inputs = [value and quantized.get(value, value) for value in mover.inputs]
        result = ctx.build.op(mover.op, inputs, name, like=node, **mover.attrs)
    return Replace([result], f"Quantized before the {mover.op}")


def _piece(split: Node, piece: Value, whole: Value, name: str, ctx: Context) -> Value:
    """The other pieces may go to other scales, so this one is sliced out."""
    axes = (
        [split.attrs.get("axis", 0)] if split.op == "UNPACK" else ints_in(split.input(0 if split.op == "SPLIT" else 2))
    )
    if not axes or not whole.rank:
        raise Declined("the axis of the split before it is not constant")
    axis, place = axes[0] % whole.rank, split.outputs.index(piece)
    sizes = [
        1 if split.op == "UNPACK" else fixed_sizes((value.shape or ())[axis : axis + 1])[0] for value in split.outputs
    ]
    rows = range(sum(sizes[:place]), sum(sizes[: place + 1]))
    return reshaped(cut(whole, {axis: rows}, name, ctx), piece.shape, name, ctx)
