from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined, Replace
from core.rules.helpers.picking import picked
from core.rules.helpers.views import fixed_sizes, reshaped


@rule(
    "slice-by-copying",
    "A STRIDED_SLICE steps only forwards and along the width, between reshapes. Steps backwards become copies.",
    on="STRIDED_SLICE",
    formats=TFLITE,
    after=("split-shrinking-slice", "lower-operator-version"),
    examples=[
        "STRIDED_SLICE(x[2, 3, 12], [0, 0, 1], [2, 3, 12], [1, 1, 2])",
        "STRIDED_SLICE(x[2, 5, 3], [1, 0, 0], [2, 0, 3], [1, -1, 1], beginMask=2, endMask=2, shrinkAxisMask=1)",
    ],
)
def slice_by_copying(node: Node, ctx: Context) -> Replace | None:
    x, (begin, end, strides) = node.operands[0], (ints_in(node.input(port)) for port in (1, 2, 3))
    if not (begin and end and strides) or 0 in strides or ctx.ops.operation(node) is not Operation.SLICE:
        return None
    shape = x.shape or ()
    is_image_axis = [len(shape) - axis in (2, 3) for axis in range(len(strides))]
    if all(step == 1 or (step > 0 and is_image) for step, is_image in zip(strides, is_image_axis, strict=False)):
        return None
    if len(strides) != len(shape) or any(map(node.attrs.get, ("newAxisMask", "ellipsisMask", "offset"))):
        raise Declined("it has an ellipsis, a new axis or an offset")
    for axis, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        is_open, is_endless, shrinks = (node.attrs[f"{m}Mask"] >> axis & 1 for m in ("begin", "end", "shrinkAxis"))
        wanted = slice(None if is_open else start, None if is_endless or shrinks else stop, step)
        if step == 1 and wanted.start in (0, None) and wanted.stop is None and not shrinks:
            continue
        taken = range(*fixed_sizes((shape[axis],)))[wanted][: 1 if shrinks else None]
        if not taken or (shrinks and step < 0):
            raise Declined("it is empty, or drops an axis backwards")
        x = picked(x, axis, taken, node.name, ctx)
    return Replace([reshaped(x, node.output.shape, node.name, ctx)], "Took its elements one axis at a time")
