"""A Resize is linear in its operand, axis by axis. Resizing a unit matrix therefore gives its weights in any mode."""

import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, Example, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.proposals import Declined, NeedsOpset, Replace
from core.graph.tensor import Array
from core.rules.helpers.formula import Formula, sizes_of, type_of
from core.rules.helpers.infinities import BECOMES_NAN, check_is_finite

_FIRST_SIZES_OPSET = 11
_MOST_WEIGHTS = 1 << 22
_NOTHING = np.zeros(0, np.float32)
"""Opset 11 has no other way to leave an operand of Resize out."""


@rule(
    "resize-to-matmul",
    "A Resize becomes one matrix product for each axis, or one gather if it picks the nearest element.",
    on="Resize",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=[
        "Resize(x[4, 5], None, None, [7, 3], mode='linear', coordinate_transformation_mode='align_corners')",
        Example("Resize(x[1, 2, 4, 5], None, None, [9, 6], mode='cubic', axes=[3, 2])", 18),
        "Resize(x[2, 3, 4], None, None, [2, 5, 7], nearest_mode='ceil')",
    ],
)
def resize_to_matmul(node: Node, ctx: Context) -> Replace:
    f, x = Formula(node, ctx), node.operands[0]
    is_nearest = node.attrs.get("mode", b"nearest") == b"nearest"
    if not ctx.ops.has_opset(_FIRST_SIZES_OPSET):
        raise NeedsOpset(_FIRST_SIZES_OPSET)
    if not is_nearest and type_of(x).kind != "f":
        raise Declined("it rounds its results to integers")
    if node.attrs.get("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise Declined("it crops, and fills in what lies outside")
    if node.attrs.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        raise Declined("one axis's factor depends on the others")
    if not is_nearest:
        check_is_finite(x, ctx, BECOMES_NAN)
    last = len(sizes_of(x)) - 1
    for axis, weights in reversed(_weights_by_axis(node, f, ctx).items()):
        if is_nearest:
            x = f("Gather", x, weights.argmax(axis=0).astype(np.int64), axis=axis)
        else:
            swap = [{axis: last, last: axis}.get(other, other) for other in range(last + 1)]
            x = f.transpose(f("MatMul", f.transpose(x, swap), weights.astype(type_of(x))), swap)
    return Replace([f.result(x)], f"Resized axis by axis, with {'gathers' if is_nearest else 'matrix products'}")


def _weights_by_axis(node: Node, f: Formula, ctx: Context) -> dict[int, Array]:
    before, after = sizes_of(node.operands[0]), sizes_of(node.output)
    scales: dict[int, float] = {}
    if node.input(3) is None:
        if (given := node.input(2)) is None or given.constant is None:
            raise Declined("its scales are computed")
        axes = [axis % len(before) for axis in node.attrs.get("axes", range(len(before)))]
        scales = dict(zip(axes, given.constant.array().tolist(), strict=True))
    found = {}
    for axis, (old, new) in enumerate(zip(before, after, strict=True)):
        if old == new and (scales.get(axis, 1) != 1 or _shifts(node)):
            raise Declined("it moves the elements of an axis whose size stays, on which runtimes disagree")
        if old * max(old, new) > _MOST_WEIGHTS and old != new:
            raise Declined(f"an axis of {old} would need too many weights")
        if old != new:
            unit = f.constant(np.eye(old)[None, None], np.float64 if node.output.dtype == "float64" else np.float32)
            how = [np.array([1, 1, 1, scales[axis]], np.float32)] if scales else [_NOTHING, [1, 1, old, new]]
            resized = f("Resize", unit, _NOTHING, *how, **node.attrs | {"axes": None})
            assert resized.producer is not None
            found[axis] = ctx.evaluate(resized.producer)[0][0, 0]
    return found


def _shifts(node: Node) -> bool:
    return node.attrs.get("coordinate_transformation_mode") == b"tf_half_pixel_for_nn"
