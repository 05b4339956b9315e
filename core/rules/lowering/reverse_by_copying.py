from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.picking import picked
from core.rules.helpers.views import fixed_sizes


@rule(
    "reverse-by-copying",
    "REVERSE_V2 becomes slices and a concatenation, or for a long quantized axis a 1x1 convolution that picks.",
    on="REVERSE_V2",
    formats=TFLITE,
    examples=["REVERSE_V2(x[2, 3, 12], [1, 2])"],
)
def reverse_by_copying(node: Node, ctx: Context) -> Replace | None:
    x, axes = node.operands[0], ints_in(node.input(1))
    if axes is None or not (shape := x.shape):
        raise Declined("its axes or its operand's rank are not constant")
    if ctx.ops.quantization(x) != ctx.ops.quantization(node.output):
        return None
    for axis in sorted({axis % len(shape) for axis in axes}):
        x = picked(x, axis, range(*fixed_sizes((shape[axis],)))[::-1], node.name, ctx)
    return Replace([x], "Copied the elements in reverse order")
