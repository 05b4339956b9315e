import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, Example, rule
from core.graph.graph import Node
from core.graph.proposals import Declined, Replace
from core.graph.tensor import Array
from core.rules.helpers.formula import Formula, rank_of, sizes_of, type_of
from core.rules.helpers.ranks.moving import margins_of

_MOST_FILLED_ELEMENTS = 1 << 20


@rule(
    "spell-out-pad",
    "A Pad becomes concatenations with a constant, or gathers if it repeats its operand's elements.",
    on="Pad",
    formats=ONNX,
    floats_only=True,
    examples=["Pad(x[2, 3, 4], [0, 1, -1, 0, 2, 1])", Example("Pad(x[n, 4], [0, 1, 0, 2], mode='wrap')", 19)],
)
def spell_out_pad(node: Node, ctx: Context) -> Replace:
    f, x, mode = Formula(node, ctx), node.operands[0], node.attrs.get("mode", b"constant").decode()
    for axis, (before, after) in margins_of(node, rank_of(x)).items():
        if not (before or after):
            continue
        (size,) = sizes_of(x, axis)
        if mode != "constant":
            if min(before, after) < 0 or (mode != "edge" and max(before, after) > size - (mode == "reflect")):
                raise Declined("it crops, or pads by more than its operand holds, on which runtimes disagree")
            x = f("Gather", x, np.pad(np.arange(size), (before, after), mode), axis=axis)
            continue
        start, stop = max(-before, 0), size + min(after, 0)
        if start >= stop:
            raise Declined("it crops all of its operand")
        x = f.cut(x, axis, start, stop) if stop - start < size else x
        if max(before, after) > 0:
            sides = [[_filling(node, sizes_of(x), axis, count)] if count > 0 else [] for count in (before, after)]
            x = f("Concat", *sides[0], x, *sides[1], axis=axis)
    return Replace([f.result(x)], "Spelled Pad out")


def _filling(pad: Node, shape: tuple[int, ...], axis: int, count: int) -> Array:
    block, given = (*shape[:axis], count, *shape[axis + 1 :]), pad.input(2)
    if math.prod(block) > _MOST_FILLED_ELEMENTS or (given and given.constant is None):
        raise Declined("what it fills in is computed, or too large to store")
    number = given.constant.array().flat[0] if given and given.constant else pad.attrs.get("value", 0)
    return np.full(block, number, type_of(pad.output))
