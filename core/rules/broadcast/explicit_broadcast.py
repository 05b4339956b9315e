from core.engine.context import Context
from core.engine.matching import (
    bound_of_stretching,
)
from core.engine.rule import Stage, rule
from core.graph.graph import Node
from core.graph.operands import aligned_shapes, broadcasting, full_shape, stretching_ports
from core.graph.operations import BROADCASTING
from core.graph.proposals import Reshaped, Rewire
from core.graph.shapes import (
    NO_BROADCAST,
    pad_left,
    show,
)
from core.rules.broadcast.apply_new_shapes import reshape_operand


@rule(
    "explicit-broadcast",
    "Gives every operand the output's full shape, and sets the node's broadcast rule to none where the format has one.",
    on=BROADCASTING,
    stage=Stage.NORMALIZE,
    after=("decompose-sub",),  # So that the smaller tensor is negated.
    examples=["x[4, 1, 3] + y[5, 1]", "x[4, 3] * w[3]"],
)
def explicit_broadcast(node: Node, ctx: Context) -> Rewire | None:
    """[4, 1, 3] + [5, 1]  ->  [4, 5, 3] + [4, 5, 3]"""
    elementwise = broadcasting(node, ctx.ops)
    if elementwise is None:
        return None
    shapes, aligned = aligned_shapes(node, elementwise, ctx.ops)
    full = full_shape(node, shapes, elementwise.broadcast)
    stretching = stretching_ports(aligned, full, elementwise.broadcast)
    changed = [port for port, shape in enumerate(shapes) if port in stretching or shape != aligned[port]]
    if not changed and not elementwise.states_rule:
        return None
    ctx.build.check_can_stretch(node)

    placed = []
    for port, value in enumerate(node.operands):
        # Broadcasting adds leading axes by itself, so those need no reshape.
        padding_suffices = port in stretching and pad_left(shapes[port], len(full)) == aligned[port]
        if port in node.new_shapes or (port in changed and not padding_suffices):
            value = reshape_operand(node, port, aligned[port], ctx)
        placed.append(value)
    inputs = dict(enumerate(placed))
    following = [port for port in ctx.ops.broadcast_ports_if_resized(node, placed) if port not in stretching]
    for port in (*stretching, *following):
        peers = placed[:port] + placed[port + 1 :]
        inputs[port] = ctx.build.broadcast(
            placed[port], full, peers, f"Broadcast_for:{node.name}-{port}", ctx.preferences.ops
        )
    steps = [f"Broadcast operand {port} from {show(shapes[port])} to {show(full)}" for port in changed]
    steps += [f"Operand {port} follows the other's shape, should the model be resized" for port in following]
    return Rewire(
        "; ".join(steps) or "The operands have one shape: set the broadcast rule to none",
        inputs,
        new_shapes={},
        broadcast=NO_BROADCAST,
        edges=[Reshaped(port, shapes[port], full) for port in changed],
        bound=bound_of_stretching(elementwise.operation) if stretching else None,
    )
