from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.movers import MOVERS, passes_rank_limit


@rule(
    "dequantize-later",
    "A DEQUANTIZE moves behind an operator that only moves or picks floats, which then works on the integers.",
    on=MOVERS,
    formats=TFLITE,
    examples=["exp(transpose(dequantize(quantize(x[2, 3], 0.03)), [1, 0]))"],
    floats_only=True,
)
def dequantize_later(node: Node, ctx: Context) -> Replace | None:
    """reshape(dequantize(x))  ->  dequantize(reshape(x))"""
    widening = node.operands[0].producer
    if widening is None or not ctx.ops.dequantizes(widening) or not ctx.ops.is_plain(node):
        return None
    source = widening.operands[0]
    if source.constant or not (grid := ctx.ops.quantization(source)) or not grid.per_tensor:
        return None
    if passes_rank_limit(source, node.output, ctx):
        return None
    moved = ctx.build.typed_op(node.op, [source, *node.inputs[1:]], node.name, node.output.shape, source, **node.attrs)
    return Replace(
        [ctx.build.op("DEQUANTIZE", [moved], f"{node.name}/Dequantize", like=node)], "Dequantized afterwards"
    )
