import numpy as np

from core.graph.contents import ints_given
from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Replace
from core.passes.matching import feeds_only
from core.passes.rule import rule

_FIRST_INPUTS_OPSET = 10
_Cut = tuple[int, int, int]


@rule("merge-slices", "Two slices in a row with constant bounds become one.", ("onnx",))
def merge_slices(node: Node, ops: Dialect) -> Replace | None:
    first = feeds_only(node.input(0), "Slice") if is_op(node, "Slice") else None
    if first is None or (shape := first.operands[0].shape) is None:
        return None
    cuts, later = _cuts(first, len(shape)), _cuts(node, len(shape))
    if cuts is None or later is None:
        return None
    for axis, cut in later.items():
        if axis in cuts:
            size = shape[axis]
            if not isinstance(size, int) or min(cut[2], cuts[axis][2]) < 0:
                return None
            taken = range(size)[slice(*cuts[axis])][slice(*cut)]
            cut = (taken.start, taken[-1] + 1, taken.step if len(taken) > 1 else 1) if taken else (0, 0, 1)
        cuts[axis] = cut
    starts, ends, steps = (list(column) for column in zip(*cuts.values(), strict=True))
    if ops.opset < _FIRST_INPUTS_OPSET:
        merged = ops.op("Slice", first.operands[:1], node.name, like=node, starts=starts, ends=ends, axes=list(cuts))
    else:
        bounds = [ops.constant(given, np.int64, f"{node.name}/bounds") for given in (starts, ends, list(cuts), steps)]
        merged = ops.op("Slice", [first.operands[0], *bounds], node.name, like=node)
    return Replace([merged], f"Took in the bounds of {first.name!r}")


def _cuts(node: Node, rank: int) -> dict[int, _Cut] | None:
    starts, ends, axes, steps = (
        ints_given(node, name, port) for port, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    if not starts or not ends or axes is None or steps is None or not rank:
        return None
    cuts = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=False)
    found = {axis % rank: (start, end, step) for axis, start, end, step in cuts if step}
    return found if len(found) == len(starts) else None
