import math

from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.operands import aligned_shapes, all_stretch, full_shape
from core.graph.proposals import Reshaped, Rewire
from core.graph.shapes import show
from core.passes.matching import bound_of_stretching, operation_of
from core.passes.rule import rule


@rule("one-sided-broadcast", "Where every operand stretches, gives the largest the output's full shape.")
def one_sided_broadcast(node: Node, ops: Dialect) -> Rewire | None:
    """[4, 1, 3] + [5, 1]  ->  [4, 5, 3] + [5, 1]"""
    elementwise = ops.elementwise(node)
    if elementwise is None or len(node.inputs) < 2 or operation_of(node, ops) is None:
        return None
    shapes, _ = aligned_shapes(node, elementwise, ops)
    full = full_shape(node, shapes, elementwise.broadcast)
    if not all_stretch(shapes):
        return None
    ops.check_can_stretch(node)
    port = max(range(len(shapes)), key=lambda p: math.prod(dim if isinstance(dim, int) else 2 for dim in shapes[p]))
    peers = node.operands
    stretched = ops.broadcast(peers.pop(port), full, peers, f"Broadcast_for:{node.name}-{port}")
    return Rewire(
        f"Broadcast operand {port} from {show(shapes[port])} to {show(full)}",
        {port: stretched},
        new_shapes={other: mark for other, mark in node.new_shapes.items() if other != port},
        edges=[Reshaped(port, shapes[port], full)],
        bound=bound_of_stretching(elementwise.operation),
    )
