"""Places a sketch's nodes and edges."""

from functools import lru_cache
from typing import Any

from fast_sugiyama import from_edges

# In the drawing's own units, which `drawing.js` shares.
_COLUMN, _ROW = 172, 92
_Point = tuple[int, int]


@lru_cache(maxsize=4096)
def lay_out(count: int, edges: tuple[tuple[int, int], ...]) -> dict[str, Any]:
    """The centre of each node, and the points that each edge passes on its way."""
    places: dict[Any, _Point] = {}
    bends: dict[tuple[Any, Any], list[_Point]] = {}
    left = 0
    parts: list[Any] = from_edges(list(edges), vertex_spacing=_COLUMN) if edges else []
    for positions, width, height, segments in parts:
        part = {v: (left + round(x), round((height - y) * _ROW / _COLUMN)) for v, (x, y) in positions}
        onward = {start: end for start, end in segments or () if start >= count}
        for start, end in (segment for segment in segments or () if segment[0] < count):
            passed = []
            while end >= count:  # The library threads a long edge through extra vertices.
                passed.append(part[end])
                end = onward[end]
            bends[start, end] = passed
        places |= part
        left += round(width) + _COLUMN
    for alone in sorted(set(range(count)) - {end for edge in edges for end in edge}):
        places[alone] = (left, 0)
        left += _COLUMN
    return {"nodes": [places[node] for node in range(count)], "bends": [bends.get(edge, []) for edge in edges]}
