from core.engine.context import Context
from core.engine.rule import ONNX, rule
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, sizes_of


@rule(
    "slice-to-gather",
    "A Slice with a step becomes a gather of constant indices.",
    on="Slice",
    formats=ONNX,
    floats_only=True,
    undoes=("gather-to-slice",),
    examples=["Slice(x[2, 5, 6], [1, -1, 1], [2, -9, 6], [0, 1, 2], [1, -1, 2])"],
)
def slice_to_gather(node: Node, ctx: Context) -> Replace | None:
    cuts = ctx.ops.cuts(node) or {}
    if all(cut.step == 1 for cut in cuts.values()):
        return None
    f, x = Formula(node, ctx), node.operands[0]
    for axis, cut in cuts.items():
        if cut.step == 1:
            x = f.cut(x, axis, cut.start, cut.stop)
            continue
        taken = range(*sizes_of(x, axis))[cut]
        if sizes_of(node.output, axis) != (len(taken),):
            raise Declined("its bounds lie where runtimes disagree")
        x = f("Gather", x, list(taken), axis=axis)
    return Replace([x], "Took its steps by constant indices")
