import math

from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, Stage, rule
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Replace
from core.rules.helpers.norms import FUSED_NORMS, divided_by_root, exponent_of, root_at
from core.rules.helpers.scaling import (
    TOO_LARGE,
    factor_ports,
    scale_up_of,
    scaled_result,
    scaled_up,
    summed_ports,
    takes_factor,
)

_STEP = 16
"""Factors are powers of this, so that the layers of one residual stream mostly share one."""
_TARGET_MAGNITUDE = TOO_LARGE / 2


@rule(
    "rescale-activation",
    "A tensor that comes near the end of float16's range on the verification inputs is computed smaller by a power of "
    "two. The weights after it, or the norm that reads it, take that factor in.",
    on=None,
    stage=Stage.LOWER,
    formats=ONNX_AND_TFLITE,
    floats_only=True,
    examples=["relu(x[2, 3] * 30000 + y[2, 3]) * 1e-5"],
)
def rescale_activation(node: Node, ctx: Context) -> Replace | None:
    """matmul(relu(matmul(x, a)), b)  ->  matmul(relu(matmul(x, a / 16)), b * 16)"""
    ports = factor_ports(node, ctx) or summed_ports(node, ctx)
    if not ports or scale_up_of(node.output, ctx)[1] != 1 or divided_by_root(node, ctx):
        return None
    incoming = max(scale_up_of(node.operands[port], ctx)[1] for port in ports)
    largest = ctx.largest(node.output) or 0
    if largest <= TOO_LARGE:
        if incoming == 1:
            return None
        if _can_take_in(node, incoming, ctx):
            return Replace([scaled_result(node, 1, ctx)], f"Took the factor {incoming:g} into its constant")
    factor = max(incoming, _STEP ** math.ceil(math.log(max(largest / _TARGET_MAGNITUDE, 1), _STEP)))
    if not _readers_can_take_in(node.output, factor, ctx):
        return None
    result = scaled_up(scaled_result(node, 1 / factor, ctx), factor, node, ctx)
    return Replace([result], f"Computed it {factor:g} times smaller")


def _can_take_in(node: Node, factor: float, ctx: Context) -> bool:
    ports = factor_ports(node, ctx)
    if ports == [0]:
        return takes_factor(node.operands[1], 1 / factor)
    return any(takes_factor(node.operands[port], factor) for port in ports or ())


def _readers_can_take_in(start: Value, factor: float, ctx: Context) -> bool:
    """Whether every path from the value ends in weights or in a norm, so that the large tensor is never computed."""
    known, pending, seen = ctx.memory["rescale-activation"], [start], {start}
    while pending:
        for reader, port in () if known.get(value := pending.pop()) else value.uses:
            if reader.is_sink:
                return False
            is_norm = (
                (is_op(reader, *FUSED_NORMS) and port == 0)
                or divided_by_root(reader, ctx)
                or _is_squared_for_a_root(reader, ctx)
            )
            if is_norm or (_can_take_in(reader, factor, ctx) and (ctx.largest(reader.output) or 0) <= TOO_LARGE):
                continue
            if port not in (factor_ports(reader, ctx) or summed_ports(reader, ctx) or ()):
                return False
            if reader.output not in seen:
                seen.add(reader.output)
                pending.append(reader.output)
    known.update(dict.fromkeys(seen, True))
    return True


def _is_squared_for_a_root(node: Node, ctx: Context) -> bool:
    later = [node] if exponent_of(node, ctx) == 2 or is_op(node, "SQUARED_DIFFERENCE") else []
    for _ in range(3):  # The reduction, the epsilon and the root.
        later = [reader for each in later for value in each.outputs for reader in value.readers if not reader.is_sink]
        if any((root := root_at(each, ctx)) and root.square is node for each in later):
            return True
    return False
