import math

from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.proposals import Rewire
from core.rules.helpers.padding import framed
from core.rules.helpers.views import fixed_sizes

_SLICE = 4
"""GPUs hold channels in groups of so many, and fill the last group with zeros."""


@rule(
    "fill-arg-max-depth",
    "An ARG_MAX along the channels of floats gets a multiple of 4 of them, by appending -inf.",
    on="ARG_MAX",
    formats=TFLITE,
    examples=["ARG_MAX(x[2, 3, 5], [2])"],
    floats_only=True,
)
def fill_arg_max_depth(node: Node, ctx: Context) -> Rewire | None:
    x, axes = node.operands[0], ints_in(node.input(1))
    if x.dtype != "float32" or not axes or not x.shape or axes[0] not in (-1, len(x.shape) - 1):
        return None
    if not (missing := -fixed_sizes(x.shape[-1:])[0] % _SLICE):
        return None
    widths = [*[(0, 0)] * (len(x.shape) - 1), (0, missing)]
    return Rewire(f"Appended {missing} channels that never win", {0: framed(x, widths, node.name, ctx, -math.inf)})
