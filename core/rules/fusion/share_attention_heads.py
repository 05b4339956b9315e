from core.engine.context import Context
from core.engine.rule import ONNX, Example, Stage, rule
from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Replace


@rule(
    "share-attention-heads",
    "Attention reads its keys and values as they are, without the copies that repeat them for each group of heads.",
    on="Attention",
    stage=Stage.FUSE,
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        Example(
            "k = reshape(broadcast(reshape(y[1, 2, 5, 8], [1, 2, 1, 5, 8]), [1, 2, 2, 5, 8]), [1, 4, 5, 8]); "
            "Attention(x[1, 4, 3, 8], k, k)",
            23,
        )
    ],
)
def share_attention_heads(node: Node, ctx: Context) -> Replace | None:
    if len(node.outputs) != 1 or any(node.inputs[4:6]) or "kv_num_heads" in node.attrs or len(node.operands) < 3:
        return None
    keys, values = (_before_repeating(value, ctx.ops) for value in node.operands[1:3])
    if keys is None or values is None or (keys.shape or ())[:2] != (values.shape or ())[:2]:
        return None
    shared = ctx.build.rebuild(node, [node.operands[0], keys, values, *node.inputs[3:]], node.output.shape, node.name)
    return Replace([shared], "Its groups of heads share their keys and values")


def _before_repeating(value: Value, ops: Dialect) -> Value | None:
    """[batch, heads, length, size], if the value has each of its heads several times in a row."""
    shapes = []
    for operation in (Operation.RESHAPE, Operation.BROADCAST, Operation.RESHAPE):
        if value.producer is None or ops.operation(value.producer) is not operation:
            return None
        shapes.append(value.shape or ())
        value = value.producer.operands[0]
    if value.shape is None or len(value.shape) != 4 or None in value.shape or len(shapes[1]) != 5:
        return None
    (batch, heads, *rest), times = value.shape, shapes[1][2]
    if not isinstance(heads, int) or not isinstance(times, int):
        return None
    expected = [(batch, heads * times, *rest), (batch, heads, times, *rest), (batch, heads, 1, *rest)]
    return value if shapes == expected else None
