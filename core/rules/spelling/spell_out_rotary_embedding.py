import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, Example, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, rank_of, sizes_of


@rule(
    "spell-out-rotary-embedding",
    "RotaryEmbedding becomes slices, products and a concatenation.",
    on="RotaryEmbedding",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        Example("RotaryEmbedding(x[1, 2, n, 8], c[1, n, 4], s[1, n, 4])", 23),
        Example(
            "RotaryEmbedding(x[1, 3, 12], w[5, 2], w2[5, 2], [[4, 0, 1]], num_heads=2, rotary_embedding_dim=4, "
            "interleaved=1)",
            23,
        ),
    ],
)
def spell_out_rotary_embedding(node: Node, ctx: Context) -> Replace:
    f, x, positions = Formula(node, ctx), node.operands[0], node.input(3)
    (width,), has_heads = sizes_of(x, -1), rank_of(x) == 4
    heads = 1 if has_heads else node.attrs.get("num_heads", 0)
    if rank_of(x) not in (3, 4) or heads < 1 or width % heads:
        raise Declined("its operand does not part into heads")
    depth = width // heads
    turned = node.attrs.get("rotary_embedding_dim") or depth
    if turned % 2 or any(sizes_of(cache, -1) != (turned // 2,) for cache in node.operands[1:3]):
        raise Declined("its tables do not have one column for each pair that it turns")
    if not has_heads:
        x = f("Reshape", x, [0, 0, heads, depth])
    cos, sin = (
        f("Unsqueeze", f("Gather", cache, positions) if positions else cache, [1 if has_heads else 2])
        for cache in node.operands[1:3]
    )
    result = _turned(x, cos, sin, turned, bool(node.attrs.get("interleaved")), f)
    if turned < depth:
        result = f("Concat", result, f.cut(x, 3, turned, depth), axis=3)
    return Replace([result if has_heads else f("Reshape", result, [0, 0, width])], "Spelled RotaryEmbedding out")


def _turned(x: Value, cos: Value, sin: Value, count: int, is_interleaved: bool, f: Formula) -> Value:
    half = count // 2
    if is_interleaved:
        a, b = (f("Gather", x, list(range(first, count, 2)), axis=3) for first in (0, 1))
    else:
        a, b = f.cut(x, 3, 0, half), f.cut(x, 3, half, count)
    real, imaginary = f("Sub", f("Mul", a, cos), f("Mul", b, sin)), f("Add", f("Mul", a, sin), f("Mul", b, cos))
    halves = f("Concat", real, imaginary, axis=3)
    return f("Gather", halves, np.arange(count).reshape(2, half).T.ravel(), axis=3) if is_interleaved else halves
