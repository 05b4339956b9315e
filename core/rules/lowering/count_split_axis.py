from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.proposals import Replace


@rule(
    "count-split-axis",
    "A SPLIT counts its axis from the front.",
    on="SPLIT",
    formats=TFLITE,
    examples=["SPLIT([-2], x[2, 3], numSplits=1)"],
)
def count_split_axis(node: Node, ctx: Context) -> Replace | None:
    axes, x = ints_in(node.input(0)), node.operands[1]
    if not axes or axes[0] >= 0 or not x.rank:
        return None
    inputs = [ctx.build.constant(axes[0] % x.rank, "int32", f"{node.name}/axis"), x]
    results = ctx.build.copy(node, inputs, [value.shape for value in node.outputs], node.name)
    return Replace(results, "Counted its axis from the front")
