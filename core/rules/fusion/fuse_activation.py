from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
)
from core.engine.rule import TFLITE, Stage, rule
from core.graph.graph import Node
from core.graph.proposals import Replace

_ACTIVATIONS = {"RELU": 1, "RELU_N1_TO_1": 2, "RELU6": 3}
_TAKE_ONE = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "SUB", "MUL")


@rule(
    "fuse-activation",
    "A RELU of floats becomes the fused activation of the operator before it.",
    on=_ACTIVATIONS.keys(),
    stage=Stage.FUSE,
    formats=TFLITE,
    floats_only=True,
    examples=["relu(x[2, 3] + y[2, 3])"],
)
def fuse_activation(node: Node, ctx: Context) -> Replace | None:
    first = feeds_only(node.input(0), *_TAKE_ONE)
    if (
        first is None
        or not ctx.ops.is_plain(first)
        or any(v.dtype != "float32" for v in (*first.operands, node.output))
    ):
        return None
    options = first.attrs | {"fusedActivationFunction": _ACTIVATIONS[node.op]}
    fused = ctx.build.op(first.op, first.inputs, first.name, node, **options)
    return Replace([fused], f"{first.op} {first.name!r} applies it instead")
