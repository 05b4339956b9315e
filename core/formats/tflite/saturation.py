"""Makes QUANTIZE saturate on the kernels that verification uses, as it does in XNNPACK, LiteRT's default.

The other kernels cast to int32 before they clamp. For an infinity or NaN that cast is undefined, and on x86 log(0)
becomes the highest integer or the lowest, depending on the zero point.
"""

from collections.abc import Iterable

from core.formats.tflite.tensors import quantization_of
from core.graph.graph import Node, is_op

_LEAVE_THE_FINITE_NUMBERS = ("DIV", "EXP", "FLOOR_DIV", "FLOOR_MOD", "LOG", "POW", "RSQRT", "SQRT")
_STEPS_PAST_EVERY_TYPE = 1 << 17


def clamp_limits(ordered: Iterable[Node]) -> dict[Node, float]:
    """For each QUANTIZE after such an operator: a magnitude that saturates its result, and overflows nothing."""
    tainted: set[Node | None] = set()
    limits = {}
    for node in ordered:
        is_reached = any(value.producer in tainted for value in node.operands)
        if not node.outputs or not (is_reached or is_op(node, *_LEAVE_THE_FINITE_NUMBERS)):
            continue
        if node.output.dtype == "float32":
            tainted.add(node)
        elif is_op(node, "QUANTIZE") and (grid := quantization_of(node.output)) and grid.per_tensor:
            limits[node] = _STEPS_PAST_EVERY_TYPE * abs(grid.per_tensor[0])
    return limits
