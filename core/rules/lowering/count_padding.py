import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, rank_of, sizes_of, type_of


@rule(
    "count-padding",
    "An AveragePool counts its padding, and a constant factor corrects the border.",
    on="AveragePool",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["AveragePool(x[1, 2, 5, 6], kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[1, 2])"],
)
def count_padding(node: Node, ctx: Context) -> Replace | None:
    is_same = node.attrs.get("auto_pad") in (b"SAME_UPPER", b"SAME_LOWER")
    if node.attrs.get("count_include_pad") or not (is_same or any(node.attrs.get("pads", ()))):
        return None
    f, x, counting = Formula(node, ctx), node.operands[0], node.attrs | {"count_include_pad": 1}
    if node.attrs.get("ceil_mode") or (is_same and max(node.attrs.get("dilations", [1])) > 1):
        raise Declined("runtimes disagree on how much of its last window counts")
    ones = f("AveragePool", np.ones((1, 1, *sizes_of(x, *range(2, rank_of(x)))), np.float32), **counting)
    assert ones.producer is not None
    (shares,) = ctx.evaluate(ones.producer)
    if not shares.all():
        raise Declined("one of its windows holds only padding")
    result = f("Mul", f("AveragePool", x, **counting), (1 / shares).astype(type_of(x)))
    return Replace([result], "Counted the padding, and scaled the border back")
