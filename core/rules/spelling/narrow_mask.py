import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import Bound
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.formula import Formula
from core.rules.helpers.masks import Switched, scores_and_mask

_LOWEST_HALF = float(np.finfo(np.float16).min)


@rule(
    "narrow-mask",
    "An attention's mask of -3.4e38 becomes one that float16 holds, so that a query which sees no key gives no NaN. "
    "Only scores below -65,000 are weighted otherwise.",
    on="Softmax",
    formats=ONNX,
    bound=Bound(error=1.0),
    floats_only=True,
    examples=["Softmax(MatMul(q[3, 4], k[4, 3]) + Where(Less(m[3, 3], 0), 0, -3.4e38))"],
)
def narrow_mask(node: Node, ctx: Context) -> Replace | None:
    scores, switch = scores_and_mask(node, ctx.ops) or (None, None)
    if scores is None or not isinstance(switch, Switched) or switch.fill == -np.inf:
        return None
    f = Formula(node, ctx)
    # Chosen, not added: the sum would overflow again, and would no longer hide the scores of such a query.
    masked = f("Where", *switch.ports(scores, _LOWEST_HALF))
    return Replace([f("Softmax", masked, axis=-1)], f"Hid keys with {_LOWEST_HALF:g} instead of {switch.fill:.2g}")
