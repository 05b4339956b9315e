from core.engine.context import Context
from core.engine.matching import (
    bound_of_stretching,
)
from core.engine.rule import Example, Stage, rule
from core.graph.graph import Node, Value
from core.graph.proposals import Reshaped, Rewire
from core.graph.shapes import (
    NUMPY,
    BroadcastRule,
    Shape,
    same_shape,
    show,
)


@rule(
    "apply-new-shapes",
    "Carries out and clears every `new_shape`: on a constant's own data, "
    "else with a Reshape named `Reshape_for:<node>-<port>`.",
    on=None,
    stage=Stage.NORMALIZE,
    after=("mark-new-shapes",),
    examples=[Example(f"x[1, 2, 2, 3] * {operand}", beside=("mark-new-shapes",)) for operand in ("y[3]", "w[3]")],
)
def apply_new_shapes(node: Node, ctx: Context) -> Rewire | None:
    """([3], to be seen as [1, 1, 1, 3])  ->  [1, 1, 1, 3]"""
    if not node.new_shapes:
        return None
    inputs, edges = {}, []
    for port, new_shape in sorted(node.new_shapes.items()):
        value = node.inputs[port]
        assert value is not None
        inputs[port] = reshape_operand(node, port, new_shape, ctx)
        edges.append(Reshaped(port, value.shape, new_shape))
    # If the file does not store marks, the operands are now aligned, and a pdpd axis must not apply again.
    elementwise = None if ctx.ops.stores_new_shapes else ctx.ops.elementwise(node)
    drop_axis = elementwise is not None and elementwise.broadcast.rule is BroadcastRule.PDPD
    # Aligning can make onnxruntime treat the exponent as a scalar, if the base's last size is 1.
    is_column = (node.output.shape or ())[-1:] == (1,)
    return Rewire(
        "; ".join(f"Reshaped operand {e.port} from {show(e.shape)} to {show(e.new_shape)}" for e in edges),
        inputs,
        new_shapes={},
        broadcast=NUMPY if drop_axis else None,
        edges=edges,
        bound=bound_of_stretching(elementwise.operation) if elementwise and is_column else None,
    )


def reshape_operand(node: Node, port: int, shape: Shape, ctx: Context) -> Value:
    value = node.inputs[port]
    assert value is not None
    return (
        value if same_shape(value.shape, shape) else ctx.build.reshape(value, shape, f"Reshape_for:{node.name}-{port}")
    )
