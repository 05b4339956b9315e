from core.engine.context import Context
from core.engine.rule import Stage, rule
from core.graph.graph import Node
from core.graph.operands import aligned_shapes, broadcasting
from core.graph.operations import BROADCASTING
from core.graph.proposals import Reshaped, Rewire
from core.graph.shapes import (
    NUMPY,
    BroadcastRule,
    show,
)


@rule(
    "mark-new-shapes",
    "Sets `new_shape` on each edge into an elementwise node whose operand has too low a rank. "
    "Alone, on a model file, it only reports.",
    on=BROADCASTING,
    stage=Stage.NORMALIZE,
    examples=["x[1, 2, 2, 3] + y[3]"],
)
def mark_new_shapes(node: Node, ctx: Context) -> Rewire | None:
    """[1, 2, 2, 3] + [3]  ->  [1, 2, 2, 3] + ([3], to be seen as [1, 1, 1, 3])"""
    elementwise = broadcasting(node, ctx.ops)
    if elementwise is None:
        return None
    shapes, aligned = aligned_shapes(node, elementwise, ctx.ops)
    edges = [
        Reshaped(port, shape, new_shape)
        for port, (shape, new_shape) in enumerate(zip(shapes, aligned, strict=True))
        if new_shape not in (shape, node.new_shapes.get(port))
    ]
    if not edges:
        return None
    for edge in edges:
        ctx.build.check_new_shape(edge.new_shape)
        ctx.build.check_can_reshape(node, edge.port)
    # A stored mark takes effect at once, and a pdpd axis would then place the operand a second time.
    drop_axis = ctx.ops.stores_new_shapes and elementwise.broadcast.rule is BroadcastRule.PDPD
    return Rewire(
        "; ".join(f"Operand {edge.port} is {show(edge.shape)} and needs {show(edge.new_shape)}" for edge in edges),
        new_shapes=node.new_shapes | {edge.port: edge.new_shape for edge in edges},
        broadcast=NUMPY if drop_axis else None,
        edges=edges,
    )
