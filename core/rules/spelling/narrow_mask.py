import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.accuracy import Bound
from core.graph.graph import Node, Value
from core.graph.pieces import nodes_behind
from core.graph.proposals import Replace
from core.graph.roles import Role
from core.rules.helpers.formula import Formula
from core.rules.helpers.masks import Switched, check_masks_are_finite, mask_constants, scores_and_mask
from core.rules.helpers.scaling import LARGEST_FLOAT16

_LOWEST_HALF = -LARGEST_FLOAT16


@rule(
    "narrow-mask",
    "An attention's mask of -3.4e38 becomes one that float16 holds, so that a query which sees no key gives no NaN. "
    "Only scores beyond ±32,000 are weighted otherwise.",
    on="Softmax",
    formats=ONNX,
    bound=Bound(error=1.0),
    floats_only=True,
    examples=[
        "Softmax(MatMul(q[3, 4], k[4, 3]) + Where(Less(m[3, 3], 0), 0, -3.4e38))",
        "Softmax(x[3, 3] + (1 - Cast(Less(m[3, 3], 0), to=1)) * -3.4e38)",
    ],
)
def narrow_mask(node: Node, ctx: Context) -> Replace | None:
    scores, switch = scores_and_mask(node, ctx.ops) or (None, None)
    f = Formula(node, ctx)
    if scores is None or not isinstance(switch, Switched):
        return _with_narrower_constants(node, f, ctx)
    if switch.fill == -np.inf:
        return None
    # Chosen, not added: the sum would overflow again, and would no longer hide the scores of such a query.
    masked = f("Where", *switch.ports(scores, _LOWEST_HALF))
    return Replace([f("Softmax", masked, axis=-1)], f"Hid keys with {_LOWEST_HALF:g} instead of {switch.fill:.2g}")


def _with_narrower_constants(node: Node, f: Formula, ctx: Context) -> Replace | None:
    """For any other spelling, such as BERT's `(1 - mask) * -3.4e38`."""
    logits = node.operands[0]
    arrays = {mask: mask.constant.array() for mask in mask_constants(logits, ctx.ops) if mask.constant}
    if not arrays:
        return None
    check_masks_are_finite(arrays)
    new: dict[Value | None, Value] = {m: f.constant(np.maximum(a, _LOWEST_HALF), a.dtype) for m, a in arrays.items()}
    for each in nodes_behind([logits], lambda earlier: not ctx.ops.has_role(earlier, Role.WEIGHTED)):
        if len(each.outputs) == 1 and any(value in new for value in each.operands):
            new[each.output] = ctx.build.rebuild(each, [new.get(v, v) for v in each.inputs], None, each.name)
    if logits not in new:
        return None
    # Hidden scores all become one number again, as the old mask's size made them.
    masked = f("Max", new[logits], _LOWEST_HALF / 2)
    return Replace([ctx.build.rebuild(node, [masked], None, node.name)], f"Hid keys with {_LOWEST_HALF / 2:g}")
