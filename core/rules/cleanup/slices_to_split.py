from itertools import accumulate, pairwise

from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
    only_reader,
)
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.graph.shapes import (
    is_static,
)

_MOST_READERS = 64


@rule(
    "slices-to-split",
    "Slices that between them cut a tensor into pieces along one axis become one split.",
    on=Operation.SLICE,
    stage=Stage.CLEAN_UP,
    after=("merge-slices",),
    formats=ONNX_AND_TFLITE,
    examples=["tanh(cut(x[2, 6], 1, 0, 3)) * cut(x, 1, 3, 6)"],
)
def slices_to_split(node: Node, ctx: Context) -> Replace | None:
    """The first slice becomes the split, and each of the others then finds its piece there."""
    ops, data = ctx.ops, node.operands[0]
    if data.constant or data.contents is not None:
        return None  # Constant folding removes these altogether.
    if not 1 < len(data.uses) <= _MOST_READERS or (piece := _piece(node, ops)) is None:
        return None
    axis, readers = piece[0], [reader for reader in data.readers if reader.graph is node.graph and not reader.is_sink]
    for split in (
        reader for reader in readers if ops.operation(reader) is Operation.SPLIT and ops.axis(reader) == axis
    ):
        sizes = [(value.shape or (None,) * (axis + 1))[axis] for value in split.outputs]
        bounds = list(pairwise([0, *accumulate(sizes)])) if is_static(sizes) else []
        same = split.outputs[bounds.index(piece[1:])] if piece[1:] in bounds and split.order <= node.order else None
        if same and same.name and same.rank == data.rank and can_stand_for(same, node.output):
            return Replace([same], f"{split.name!r} gives the same piece")
    found = {reader: other[1:] for reader in readers if (other := _piece(reader, ops)) and other[0] == axis}
    cuts = sorted(found.values())
    assert data.shape is not None
    if len(cuts) < 2 or [0, *(stop for _, stop in cuts)] != [*(start for start, _ in cuts), data.shape[axis]]:
        return None
    first = min(found, key=lambda reader: reader.order)
    pieces = ctx.build.split(data, axis, [stop - start for start, stop in cuts], f"{first.name}/Split")
    description = f"Split {data.name!r} into the {len(cuts)} pieces that slices take"
    return Replace([pieces[cuts.index(found[first])]], description, at=first) if pieces else None


def _piece(node: Node, ops: Dialect) -> tuple[int, int, int] | None:
    """The axis, start and stop of a slice that is not better merged with the next."""
    cuts = ops.cuts(node) if ops.operation(node) is Operation.SLICE else None
    shape, reader = node.operands[0].shape, only_reader(node.output) if cuts else None
    if not cuts or len(cuts) > 1 or shape is None or (reader and ops.operation(reader) is Operation.SLICE):
        return None
    ((axis, cut),) = cuts.items()
    size = shape[axis]
    taken = range(size)[cut] if isinstance(size, int) and cut.step == 1 else None
    return (axis, taken.start, taken.stop) if taken else None
