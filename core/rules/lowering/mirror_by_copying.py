import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.rules.helpers.picking import picked
from core.rules.helpers.views import fixed_sizes


@rule(
    "mirror-by-copying",
    "A MIRROR_PAD becomes slices and concatenations.",
    on="MIRROR_PAD",
    formats=TFLITE,
    examples=["MIRROR_PAD(x[3, 4], [[2, 1], [0, 3]], mode=1)", "MIRROR_PAD(x[2, 4], [[0, 0], [3, 1]])"],
)
def mirror_by_copying(node: Node, ctx: Context) -> Replace | None:
    x, listed, repeats_edge = node.operands[0], ints_in(node.input(1)), bool(node.attrs.get("mode"))
    if listed is None or not (shape := x.shape) or len(listed) != 2 * len(shape):
        raise Declined("the widths of the padding are not constant")
    if not any(listed) or ctx.ops.quantization(x) != ctx.ops.quantization(node.output):
        return None
    for axis, widths in enumerate(zip(listed[::2], listed[1::2], strict=True)):
        if any(widths):
            (size,) = fixed_sizes((shape[axis],))
            if min(widths) < 0 or max(widths) >= size + repeats_edge:
                raise Declined("it pads by more than it can mirror")
            indices = np.pad(np.arange(size), widths, "symmetric" if repeats_edge else "reflect")
            x = picked(x, axis, indices.tolist(), node.name, ctx)
    return Replace([x], "Copied the mirrored elements")
