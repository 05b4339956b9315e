import math

from core.engine.context import Context
from core.engine.matching import (
    bound_of_stretching,
    sees_operands_as_they_are,
)
from core.engine.rule import Stage, rule
from core.graph.graph import Node
from core.graph.operands import aligned_shapes, all_stretch, full_shape
from core.graph.operations import BROADCASTING
from core.graph.proposals import Reshaped, Rewire
from core.graph.shapes import (
    show,
)


@rule(
    "one-sided-broadcast",
    "Where every operand stretches, gives the largest the output's full shape.",
    on=BROADCASTING,
    stage=Stage.NORMALIZE,
    after=("explicit-broadcast",),
    examples=["x[4, 1, 3] + y[5, 1]"],
)
def one_sided_broadcast(node: Node, ctx: Context) -> Rewire | None:
    """[4, 1, 3] + [5, 1]  ->  [4, 5, 3] + [5, 1]"""
    elementwise = ctx.ops.elementwise(node)
    if elementwise is None or len(node.inputs) < 2 or not sees_operands_as_they_are(node, ctx.ops):
        return None
    shapes, _ = aligned_shapes(node, elementwise, ctx.ops)
    full = full_shape(node, shapes, elementwise.broadcast)
    if not all_stretch(shapes):
        return None
    ctx.build.check_can_stretch(node)
    port = max(range(len(shapes)), key=lambda p: math.prod(dim if isinstance(dim, int) else 2 for dim in shapes[p]))
    peers = node.operands
    stretched = ctx.build.broadcast(
        peers.pop(port), full, peers, f"Broadcast_for:{node.name}-{port}", ctx.preferences.ops
    )
    return Rewire(
        f"Broadcast operand {port} from {show(shapes[port])} to {show(full)}",
        {port: stretched},
        new_shapes={other: mark for other, mark in node.new_shapes.items() if other != port},
        edges=[Reshaped(port, shapes[port], full)],
        bound=bound_of_stretching(elementwise.operation),
    )
