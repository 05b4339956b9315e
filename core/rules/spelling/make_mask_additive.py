import math

from core.engine.context import Context
from core.engine.rule import ONNX, Example, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, rank_of, type_of


@rule(
    "make-mask-additive",
    "The boolean mask of Attention becomes one of 0 and minus infinity.",
    on="Attention",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[Example("Attention(q[1, 2, 3, 4], k[1, 2, 3, 4], k, Less(m[3, 3], 0))", 23)],
)
def make_mask_additive(node: Node, ctx: Context) -> Replace | None:
    mask = node.input(3)
    if mask is None or mask.dtype != "bool":
        return None
    f, dtype = Formula(node, ctx), type_of(node.output)
    is_placed = node.attrs.get("is_causal") or any(
        node.attrs.get(f"{s}_window_size", -1) >= 0 for s in ("left", "right")
    )
    if is_placed or node.input(6) or rank_of(node.output) != 4:
        raise Declined("the queries that see no key cannot be told from its mask alone")
    inputs = [*node.inputs[:3], f("Where", mask, 0, -math.inf), *node.inputs[4:]]
    result, *others = ctx.build.copy(node, inputs, [value.shape for value in node.outputs], node.name)
    # A compiler's own Softmax makes NaN of a query that sees no key, as a padded one does. The op gives zeros.
    if not (mask.constant and mask.constant.array().any(axis=-1).all()):
        sees_a_key = f("Greater", f.reduce("ReduceMax", f.cast(mask, dtype), [-1]), 0)
        result = f("Where", sees_a_key, result, 0)
    wanted = [new if old.name else None for old, new in zip(node.outputs[1:], others, strict=True)]
    return Replace([result, *wanted], "Made its mask additive")
