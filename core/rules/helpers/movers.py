"""The operators that give the same result on floats and on the integers that stand for them."""

from core.engine.context import Context
from core.formats.tflite.roles import REARRANGING
from core.graph.graph import Value

PICKS = ("REDUCE_MAX", "REDUCE_MIN", "MAX_POOL_2D")
MOVERS = (
    *(*REARRANGING, "BROADCAST_TO", "GATHER", "GATHER_ND", "REVERSE_V2", "MIRROR_PAD", "PAD"),
    *("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR"),
    *PICKS,
)
"""These move or select elements of their first operand."""
JOINS = ("CONCATENATION", "PACK")
SPLITS = ("SPLIT", "SPLIT_V", "UNPACK")


def passes_rank_limit(here: Value, there: Value, ctx: Context) -> bool:
    """Whether moving a quantize node there would take it past the rank limit. `lower-rank` would move it back."""
    return ctx.preferences.is_too_high(there) and not ctx.preferences.is_too_high(here)
