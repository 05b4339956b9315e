import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.tensor import Array
from core.rules.helpers.blocks import spread
from core.rules.helpers.infinities import BECOMES_NAN, check_is_finite
from core.rules.helpers.integers import VALID
from core.rules.helpers.padding import padded
from core.rules.helpers.views import cut, fixed_sizes, image_shape
from core.rules.helpers.weights import bias_or_zeros, check_is_not_hybrid, rearranged


@rule(
    "transposed-conv-to-conv",
    "A TRANSPOSE_CONV of any strides becomes a convolution that gives each block of its result as channels, and a "
    "transpose.",
    on="TRANSPOSE_CONV",
    formats=TFLITE,
    after=("lower-operator-version", "split-activation"),
    bound=REORDERED,
    examples=[
        "TRANSPOSE_CONV([1, 12, 9, 2], w[2, 8, 4, 3], x[1, 3, 3, 3], w2[2], strideH=4, strideW=3)",
        "TRANSPOSE_CONV([2, 10, 8, 2], w[2, 3, 2, 3], x[2, 3, 3, 3], strideH=3, strideW=3, padding=1)",
    ],
)
def transposed_conv_to_conv(node: Node, ctx: Context) -> Replace | None:
    """The result at `stride * i + p` takes the taps `p`, `p + stride`, ... of the inputs `i`, `i - 1`, ..."""
    _, weights, x, *_ = node.operands
    name, strides = node.name, (node.attrs["strideH"], node.attrs["strideW"])
    check_is_not_hybrid(x, weights)
    check_is_finite(x, ctx, BECOMES_NAN)
    batch, (depth, *kernel, _) = image_shape(x)[0], fixed_sizes(weights.shape)
    sizes, wanted = image_shape(x)[1:3], image_shape(node.output)[1:3]
    taps = [-(-extent // stride) for extent, stride in zip(kernel, strides, strict=True)]
    widths, used, kept = [(0, 0)], {}, {}
    axes = zip(sizes, wanted, kernel, strides, taps, strict=True)
    for axis, (size, length, extent, stride, count) in enumerate(axes, 1):
        skipped = 0 if node.attrs["padding"] == VALID else max(extent - 1 - (length - 1) % stride, 0) // 2
        first, last = skipped // stride, (skipped + length - 1) // stride
        widths.append((count - 1 - first, max(last + 1 - size, 0)))
        used[axis] = range(min(size, last + 1))
        kept[axis] = range(skipped % stride, skipped % stride + length)
    image = padded(cut(x, used, name, ctx), [*widths, (0, 0)], name, ctx)

    def by_phase(array: Array, zero: int) -> Array:
        filled = [(0, count * stride - extent) for count, stride, extent in zip(taps, strides, kernel, strict=True)]
        array = np.pad(array, [(0, 0), *filled, (0, 0)], constant_values=zero)
        array = array.reshape(depth, taps[0], strides[0], taps[1], strides[1], -1)[:, ::-1, :, ::-1]
        return array.transpose(2, 4, 0, 1, 3, 5).reshape(len(channels), *taps, -1)

    channels = list(range(depth)) * strides[0] * strides[1]
    inputs = [
        image,
        rearranged(weights, channels, f"{name}/weights", ctx, by_phase),
        rearranged(bias_or_zeros(node, x, node.input(3), ctx), channels, f"{name}/bias", ctx),
    ]
    blocks = (size - count + 1 for size, count in zip(image_shape(image)[1:3], taps, strict=True))
    options = {key: node.attrs[key] for key in ("fusedActivationFunction", "quantizedBiasType")}
    shape = (batch, *blocks, len(channels))
    conv = ctx.build.typed_op(
        "CONV_2D", inputs, f"{name}/Conv", shape, node.output, padding=VALID, strideH=1, strideW=1, **options
    )
    result = cut(spread(conv, *strides, name, ctx), kept, name, ctx)
    return Replace([result], f"Computed blocks of {strides[0]} by {strides[1]} with a convolution")
