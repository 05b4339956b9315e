from core.engine.context import Context
from core.engine.rule import TFLITE, rule
from core.graph.graph import Node
from core.graph.proposals import Replace

_ACTIVATIONS = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}
"""By their numbers in the schema. LiteRT's kernels pass over the others."""


@rule(
    "split-activation",
    "A ReLU that is fused into a TRANSPOSE_CONV, a pool or a DIV becomes an operator of its own.",
    on=("TRANSPOSE_CONV", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D", "DIV"),
    formats=TFLITE,
    examples=[
        "TRANSPOSE_CONV([1, 6, 6, 2], w[2, 3, 3, 3], x[1, 3, 3, 3], strideH=2, strideW=2, fusedActivationFunction=1)"
    ],
)
def split_activation(node: Node, ctx: Context) -> Replace | None:
    """Leaves alone the operators that `fuse-activation` handles, or the two would undo each other forever."""
    if (op := _ACTIVATIONS.get(node.attrs.get("fusedActivationFunction", 0))) is None:
        return None
    plain = ctx.build.copy(node, node.inputs, [node.output.shape], f"{node.name}/Plain", fusedActivationFunction=0)
    return Replace([ctx.build.op(op, plain, f"{node.name}/{op.title()}", like=node)], f"Split its {op} off")
