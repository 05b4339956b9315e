from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.views import cut, fixed_sizes, joined, with_size
from core.rules.helpers.weights import check_is_not_hybrid, rearranged

_MOST_GROUPS = 64


@rule(
    "split-conv-groups",
    "A grouped convolution becomes one convolution for each of up to 64 groups, and a concatenation.",
    on="CONV_2D",
    formats=TFLITE,
    bound=REORDERED,
    examples=["CONV_2D(x[1, 5, 5, 6], w[4, 3, 3, 3], w2[4], strideH=2, strideW=1)"],
)
def split_conv_groups(node: Node, ctx: Context) -> Replace | None:
    x, weights, *_ = node.operands
    if not x.shape or not weights.shape or x.shape[-1] == weights.shape[-1]:
        return None
    check_is_not_hybrid(x, weights)
    (depth,), (filters, _, _, reads) = fixed_sizes(x.shape[3:]), fixed_sizes(weights.shape)
    groups, parts = depth // reads, []
    if groups > _MOST_GROUPS:
        raise Declined(f"it has {groups} groups")
    for group in range(groups):
        name, channels = f"{node.name}/Group{group}", range(filters * group // groups, filters * (group + 1) // groups)
        inputs = [cut(x, {3: range(group * reads, (group + 1) * reads)}, name, ctx)]
        inputs += [rearranged(value, channels, f"{name}/weights", ctx) for value in node.operands[1:]]
        parts += ctx.build.copy(node, inputs, [with_size(node.output.shape, 3, len(channels))], name)
    return Replace([joined(parts, 3, node.name, ctx)], f"Convolved its {groups} groups one by one")
