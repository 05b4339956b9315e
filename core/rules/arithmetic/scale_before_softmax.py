from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.axes import along_last_axis


@rule(
    "scale-before-softmax",
    "The `beta` of a float SOFTMAX becomes a MUL.",
    on="SOFTMAX",
    formats=TFLITE,
    bound=REGROUPED,
    examples=["SOFTMAX(x[2, 5], beta=0.3)"],
    floats_only=True,
)
def scale_before_softmax(node: Node, ctx: Context) -> Replace | None:
    """The maximum is taken off first, as the kernel does, or large operands would lose their differences."""
    x, beta, name = node.operands[0], node.attrs.get("beta", 0), node.name
    if x.dtype != "float32" or beta == 1 or beta <= 0:
        return None
    lowered = ctx.build.binary(Operation.SUB, x, along_last_axis("REDUCE_MAX", x, x, name, ctx), node, f"{name}/Sub")
    scaled = ctx.build.binary(Operation.MUL, lowered, ctx.build.scalar(beta, x, f"{name}/beta"), node, f"{name}/Mul")
    return Replace(ctx.build.copy(node, [scaled], [x.shape], name, beta=1.0), f"Multiplied by {beta:g} beforehand")
