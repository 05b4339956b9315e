from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Replace


@rule(
    "lower-operator-version",
    "An operator gets the lowest version that its own operands need. The converter gives all of one kind the highest "
    "that any of them needs.",
    on=None,
    formats=TFLITE,
    examples=["reshape(x[2, 1, 2, 1, 3] - y[3], [4, 3]) - z[4, 3]"],
)
def lower_operator_version(node: Node, ctx: Context) -> Replace | None:
    stated = ctx.ops.op_version(node)
    if stated <= 1 or (needed := ctx.ops.needed_version(node)) is None or needed >= stated:
        return None
    results = ctx.build.copy(node, node.inputs, [value.shape for value in node.outputs], node.name)
    return Replace(results, f"Lowered its version from {stated} to {needed}")
