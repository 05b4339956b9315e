from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.picking import picked
from core.rules.helpers.views import image_shape


@rule(
    "repeat-channels",
    "A depthwise convolution with a depth multiplier reads each channel that many times, and needs none.",
    on="DEPTHWISE_CONV_2D",
    formats=TFLITE,
    bound=REORDERED,
    examples=["DEPTHWISE_CONV_2D(x[1, 3, 3, 2], w[1, 1, 1, 6], w2[6], strideH=1, strideW=1, depthMultiplier=3)"],
)
def repeat_channels(node: Node, ctx: Context) -> Replace | None:
    depth, filters = image_shape(node.operands[0])[3], image_shape(node.output)[3]
    if depth == filters:
        return None
    image = picked(node.operands[0], 3, [channel * depth // filters for channel in range(filters)], node.name, ctx)
    result = ctx.build.copy(node, [image, *node.inputs[1:]], [node.output.shape], node.name, depthMultiplier=1)
    return Replace(result, f"Read each channel {filters // depth} times")
