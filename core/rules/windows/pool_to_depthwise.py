import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.geometry import windows_of
from core.rules.helpers.views import image_shape


@rule(
    "pool-to-depthwise",
    "An average pool of floats that adds no padding of its own becomes a depthwise convolution.",
    on="AVERAGE_POOL_2D",
    formats=TFLITE,
    bound=REORDERED,
    examples=["AVERAGE_POOL_2D(x[1, 6, 7, 2], filterHeight=3, filterWidth=2, strideH=2, strideW=2, padding=1)"],
    floats_only=True,
)
def pool_to_depthwise(node: Node, ctx: Context) -> Replace | None:
    x, name = node.operands[0], node.name
    if x.dtype != "float32":
        return None
    rows, columns = windows_of(node)
    if any(rows.padding + columns.padding):
        return None
    shape = (1, rows.extent, columns.extent, image_shape(x)[3])
    weights = ctx.build.constant(np.full(shape, 1 / rows.extent / columns.extent), x.dtype, f"{name}/weights")
    inputs = [x, weights, ctx.build.constant(np.zeros(shape[3]), x.dtype, f"{name}/bias")]
    options = {key: node.attrs[key] for key in ("padding", "strideH", "strideW", "fusedActivationFunction")}
    result = ctx.build.op("DEPTHWISE_CONV_2D", inputs, f"{name}/Depthwise", like=node, depthMultiplier=1, **options)
    return Replace([result], "Averaged with a depthwise convolution")
