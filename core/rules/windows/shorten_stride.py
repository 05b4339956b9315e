from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.rules.helpers.geometry import CONVOLUTIONS, LONGEST_STRIDE, Windows, padding_of, windows_of
from core.rules.helpers.integers import VALID
from core.rules.helpers.padding import padded
from core.rules.helpers.views import cut, image_shape
from core.rules.helpers.weights import check_is_not_hybrid


@rule(
    "shorten-stride",
    "A convolution with a stride above 3 takes a shorter one, and a slice drops the results in between.",
    on=CONVOLUTIONS,
    formats=TFLITE,
    after=("fold-stride",),
    bound=REORDERED,
    examples=[
        "CONV_2D(x[1, 9, 12, 2], w[3, 5, 4, 2], w2[3], strideH=4, strideW=5)",
        "DEPTHWISE_CONV_2D(x[1, 8, 8, 2], w[1, 4, 4, 2], w2[2], strideH=4, strideW=8, depthMultiplier=1, padding=1)",
    ],
)
def shorten_stride(node: Node, ctx: Context) -> Replace | None:
    """conv(x, stride 4)  ->  conv(pad(x), stride 2)[:, ::2, ::2]"""
    if max(node.attrs.get("strideH", 1), node.attrs.get("strideW", 1)) <= LONGEST_STRIDE:
        return None
    check_is_not_hybrid(*node.operands[:2])
    axes, (batch, _, _, depth) = windows_of(node), image_shape(node.output)
    image = padded(node.operands[0], padding_of(node), node.name, ctx)
    image = cut(image, {axis: range(w.span) for axis, w in enumerate(axes, 1)}, node.name, ctx)
    down, across = strides = [_shorter(windows) for windows in axes]
    kept = [range(0, w.span // s - w.extent // s + 1, w.stride // s) for w, s in zip(axes, strides, strict=True)]
    shape = (batch, *(taken.stop for taken in kept), depth)
    (dense,) = ctx.build.copy(
        node, [image, *node.inputs[1:]], [shape], f"{node.name}/Dense", padding=VALID, strideH=down, strideW=across
    )
    return Replace([cut(dense, dict(enumerate(kept, 1)), node.name, ctx)], f"Took the strides {strides}, and sliced")


def _shorter(windows: Windows) -> int:
    return next(stride for stride in range(LONGEST_STRIDE, 0, -1) if windows.stride % stride == 0)
