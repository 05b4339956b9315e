from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.geometry import CONVOLUTIONS, padding_of
from core.rules.helpers.integers import VALID
from core.rules.helpers.padding import framed


@rule(
    "pad-explicitly",
    "A convolution with SAME padding becomes a VALID one, on an operand that is concatenated with its zeros.",
    on=CONVOLUTIONS,
    formats=TFLITE,
    after=("shorten-stride",),
    bound=REORDERED,
    examples=["CONV_2D(x[1, 9, 10, 2], w[3, 5, 4, 2], w2[3], strideH=4, strideW=4)"],
)
def pad_explicitly(node: Node, ctx: Context) -> Replace | None:
    """A PAD would do the same, but Vela merges that back into the convolution, and crashes if the stride is long."""
    if node.attrs.get("padding") == VALID or not any(map(sum, widths := padding_of(node))):
        return None
    inputs = [framed(node.operands[0], widths, node.name, ctx), *node.inputs[1:]]
    result = ctx.build.copy(node, inputs, [node.output.shape], node.name, padding=VALID)
    return Replace(result, "Concatenated its operand with the padding")
