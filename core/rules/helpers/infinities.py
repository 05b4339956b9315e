"""Finds where a float tensor may hold an infinity although the model's inputs are finite: masks, log(0) and x / 0."""

import numpy as np

from core.engine.context import Context
from core.graph.graph import Node, Value
from core.graph.operations import BROADCASTING, REDUCING, Operation
from core.graph.proposals import Declined
from core.graph.roles import Role

BECOMES_NAN = "which a weight of 0 would turn into NaN"
BECOMES_FINITE = "which would become the largest finite number"
_MASK_MAGNITUDE = 1e30
"""The sum of two masks of this size may overflow."""
_MOST_NODES = 256
_DEEPEST_GUARD = 8


def check_is_finite(value: Value, ctx: Context, consequence: str) -> None:
    """Declines if the value may hold an infinity. `consequence` says what the rule would make of one."""
    if source := extreme_source(value, ctx):
        raise Declined(f"{source} may put an infinity into its operand, {consequence}")


def extreme_source(
    value: Value, ctx: Context, limit: float = _MASK_MAGNITUDE, trusts_inputs: bool = True
) -> str | None:
    """What may give it elements beyond `limit`. The search stops at layers that no model feeds with infinities."""
    near, seen = [value], {value}
    for current in near:  # The list grows during the loop.
        if len(near) > _MOST_NODES:
            return None  # A mask lies a few nodes before what it masks.
        if current.dtype is not None and current.dtype.kind != "f":
            continue
        if current.constant:
            array = current.constant.array()
            if not -limit < float(array.min(initial=0)) <= float(array.max(initial=0)) < limit:
                return f"the constant {current.name!r}"
        elif (node := current.producer) is None:
            if not trusts_inputs or "mask" in current.name.lower():
                return f"the input {current.name!r}"
        elif _may_divide_by_zero(node, ctx) or abs(ctx.ops.filler(node) or 0) >= limit:
            return f"{node.op} {node.name!r}"
        elif _keeps_infinity(node, ctx):
            earlier = [operand for operand in dict.fromkeys(node.operands) if operand not in seen]
            seen.update(earlier)
            near += earlier
    return None


def _keeps_infinity(node: Node, ctx: Context) -> bool:
    operation = ctx.ops.operation(node)
    if operation is Operation.CLIP:
        return not np.isfinite(ctx.ops.clip_bounds(node) or np.inf).all()
    is_listed = ctx.ops.has_role(node, Role.MOVES, Role.RESAMPLES, Role.KEEPS_INFINITY)
    return is_listed or operation in BROADCASTING or operation in REDUCING


def _may_divide_by_zero(node: Node, ctx: Context) -> bool:
    if ctx.ops.operation(node) is Operation.DIV:
        divisor = node.input(1)
    else:
        divisor = node.input(0) if ctx.ops.has_role(node, Role.INFINITE_AT_ZERO) else None
    return divisor is not None and not _is_kept_from_zero(divisor, ctx, _DEEPEST_GUARD)


def _is_kept_from_zero(value: Value, ctx: Context, depth: int) -> bool:
    """As models do it: by adding an epsilon, by a lower bound, or with a sum of exponentials."""
    if value.constant:
        return bool(np.all(value.constant.array() != 0))
    if (node := value.producer) is None or not depth:
        return False
    operation = ctx.ops.operation(node)
    if operation in (Operation.ADD, Operation.MAX):
        return any(v.constant and np.all(v.constant.array() > 0) for v in node.operands)
    if operation is Operation.CLIP:
        return (ctx.ops.clip_bounds(node) or (0,))[0] > 0
    if ctx.ops.has_role(node, Role.KEEPS_POSITIVE):
        return _is_kept_from_zero(node.operands[0], ctx, depth - 1)
    return ctx.ops.has_role(node, Role.EXP)
