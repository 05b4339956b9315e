from dataclasses import dataclass
from itertools import groupby

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.accuracy import REORDERED
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.geometry import POOLS, Windows, windows_of
from core.rules.helpers.integers import VALID
from core.rules.helpers.views import cut, image_shape, joined

_MOST_POOLS = 256


@dataclass(frozen=True)
class _Band:
    """Neighbouring windows along one axis that hold equally many of the operand's elements."""

    covers: range
    extent: int
    stride: int
    count: int


@rule(
    "split-padded-pool",
    "A pool with SAME padding becomes VALID pools: one for the inside, and smaller ones for the borders.",
    on=POOLS,
    formats=TFLITE,
    bound=REORDERED,
    examples=[
        "AVERAGE_POOL_2D(x[1, 12, 9, 2], filterHeight=9, filterWidth=3, strideH=4, strideW=2)",
        "MAX_POOL_2D(x[2, 3, 14, 2], filterHeight=5, filterWidth=5, strideH=1, strideW=4)",
    ],
)
def split_padded_pool(node: Node, ctx: Context) -> Replace | None:
    """A pool leaves its padding out, so each window is just cut to the operand."""
    if node.attrs.get("padding") == VALID:
        return None
    rows, columns = map(_bands, windows_of(node))
    if (count := len(rows) * len(columns)) > _MOST_POOLS:
        raise Declined(f"its borders would need {count} pools")
    strips = [joined([_pool(node, row, column, ctx) for column in columns], 2, node.name, ctx) for row in rows]
    return Replace([joined(strips, 1, node.name, ctx)], f"Pooled without padding, in {count} part{'s' * (count > 1)}")


def _bands(windows: Windows) -> list[_Band]:
    starts = (place * windows.stride - windows.padding[0] for place in range(windows.count))
    covered = [range(max(start, 0), min(start + windows.extent, windows.size)) for start in starts]
    bands = []
    for is_whole, group in groupby(covered, lambda taken: len(taken) == windows.extent):
        for run in [list(group)] if is_whole else [[taken] for taken in group]:
            stride = windows.stride if len(run) > 1 else 1
            bands.append(_Band(range(run[0].start, run[-1].stop), len(run[0]), stride, len(run)))
    return bands


def _pool(node: Node, row: _Band, column: _Band, ctx: Context) -> Value:
    batch, _, _, depth = image_shape(node.output)
    part = cut(node.operands[0], {1: row.covers, 2: column.covers}, node.name, ctx)
    options = {
        "filterHeight": row.extent,
        "filterWidth": column.extent,
        "strideH": row.stride,
        "strideW": column.stride,
    }
    shape = (batch, row.count, column.count, depth)
    return ctx.build.copy(node, [part], [shape], f"{node.name}/Pool", padding=VALID, **options)[0]
