import numpy as np

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.tensor import Array
from core.rules.helpers.blocks import stacked
from core.rules.helpers.geometry import LONGEST_STRIDE, windows_of
from core.rules.helpers.infinities import BECOMES_NAN, check_is_finite
from core.rules.helpers.integers import VALID
from core.rules.helpers.padding import padded
from core.rules.helpers.views import cut, fixed_sizes, image_shape
from core.rules.helpers.weights import check_is_not_hybrid, rearranged


@rule(
    "fold-stride",
    "A convolution with a stride above 3 reads blocks of that size as channels, and needs no stride.",
    on="CONV_2D",
    formats=TFLITE,
    bound=REORDERED,
    examples=["CONV_2D(x[2, 9, 12, 2], w[3, 7, 5, 2], w2[3], strideH=4, strideW=5)"],
)
def fold_stride(node: Node, ctx: Context) -> Replace | None:
    """conv([n, 96, 96, 3], 11x11, stride 4)  ->  conv([n, 26, 26, 48], 3x3)"""
    x, weights, *_ = node.operands
    if max(node.attrs.get("strideH", 1), node.attrs.get("strideW", 1)) <= LONGEST_STRIDE:
        return None
    axes, (filters, *kernel, depth) = windows_of(node), fixed_sizes(weights.shape)
    # A window with gaps, or far shorter than its stride, would get mostly weights of 0.
    is_dense = all(w.extent == size and (w.stride <= 2 * size) for w, size in zip(axes, kernel, strict=True))
    if not is_dense or depth != image_shape(x)[3]:
        return None
    check_is_not_hybrid(x, weights)
    check_is_finite(x, ctx, BECOMES_NAN)
    rows, columns = blocks = [w.stride if w.stride > LONGEST_STRIDE else 1 for w in axes]
    taps = [-(-size // block) for size, block in zip(kernel, blocks, strict=True)]
    used, widths = {}, []
    for axis, (w, count, block) in enumerate(zip(axes, taps, blocks, strict=True), 1):
        reach = w.span - w.extent + count * block - w.padding[0]
        used[axis] = range(min(w.size, reach))
        widths.append((w.padding[0], max(reach - w.size, 0)))

    def by_block(array: Array, zero: int) -> Array:
        filled = [(0, taps[0] * rows - kernel[0]), (0, taps[1] * columns - kernel[1])]
        array = np.pad(array, [(0, 0), *filled, (0, 0)], constant_values=zero)
        return array.reshape(filters, taps[0], rows, taps[1], -1).swapaxes(2, 3).reshape(filters, *taps, -1)

    image = padded(cut(x, used, node.name, ctx), [(0, 0), *widths, (0, 0)], node.name, ctx)
    inputs = [
        stacked(image, rows, columns, node.name, ctx),
        rearranged(weights, range(filters), f"{node.name}/weights", ctx, by_block),
        *node.inputs[2:],
    ]
    strides = {"strideH": axes[0].stride // rows, "strideW": axes[1].stride // columns}
    result = ctx.build.copy(node, inputs, [node.output.shape], node.name, padding=VALID, **strides)
    return Replace(result, f"Read blocks of {rows} by {columns} as channels")
