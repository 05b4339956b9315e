from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.picking import picked
from core.rules.helpers.sampling import nearest_pixels, sizes_of


@rule(
    "resize-by-copying",
    "A nearest-neighbour resize by any factors becomes slices and concatenations, or 1x1 convolutions that pick.",
    on="RESIZE_NEAREST_NEIGHBOR",
    formats=TFLITE,
    examples=[
        "RESIZE_NEAREST_NEIGHBOR(x[1, 3, 8, 2], [9, 4], halfPixelCenters=True)",
        "RESIZE_NEAREST_NEIGHBOR(x[2, 7, 5, 2], [19, 3], alignCorners=True)",
    ],
)
def resize_by_copying(node: Node, ctx: Context) -> Replace | None:
    image = node.operands[0]
    if ctx.ops.quantization(image) != ctx.ops.quantization(node.output):
        return None
    for axis, sizes in enumerate(sizes_of(node), 1):
        image = picked(image, axis, nearest_pixels(node, *sizes), node.name, ctx)
    return Replace([image], "Copied the nearest rows and columns")
