from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REGROUPED
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.operations import Reduction
from core.graph.proposals import Declined, Replace
from core.graph.shapes import show
from core.rules.helpers.axes import side_by_side
from core.rules.helpers.views import near_square, reshaped

_LONGEST_AXIS = 4096


@rule(
    "reshape-mean",
    "A MEAN over any axes is reshaped to one batch, and to reduce the width alone, or the height too if that is long.",
    on="MEAN",
    formats=TFLITE,
    bound=REGROUPED,
    examples=["mean(x[2, 8, 6, 4], [2])", "mean(x[1, 3, 2, 4, 5], [1, 2, 4])", "mean(x[1, 5000, 2], [1])"],
)
def reshape_mean(node: Node, ctx: Context) -> Replace | None:
    """mean([2, 8, 6, 4], axis 2)  ->  reshape(mean([1, 16, 6, 4], axis 2))"""
    data, given = node.operands[0], ints_in(node.input(1))
    if given is None or data.shape is None:
        raise Declined("its axes or shapes are not constant; pin the shapes with `input_shapes`")
    axes = sorted({axis % len(data.shape) for axis in given if data.shape and data.shape[axis] != 1})
    if not axes:
        return None
    image, (batch, outer, width, inner) = side_by_side(data, axes, node.name, ctx)
    shape = (batch, outer, width, inner)
    reduced: tuple[int, ...] = (2,)
    if width > _LONGEST_AXIS and (factors := near_square(width))[0] <= _LONGEST_AXIS:
        image = reshaped(image, shape, node.name, ctx)
        image = ctx.build.transpose(image, (0, 2, 1, 3), f"{node.name}/Transpose") if outer > 1 else image
        shape, reduced = (batch, *factors, outer * inner), (1, 2)
    if (data.shape, tuple(axes)) == (shape, reduced):
        return None
    mean = ctx.build.reduce(
        node, reshaped(image, shape, node.name, ctx), Reduction(reduced, keeps_axes=True), f"{node.name}/Mean"
    )
    return Replace(
        [reshaped(mean, node.output.shape, node.name, ctx)],
        f"Took the mean over the axes {list(reduced)} of {show(shape)}",
    )
