import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, Example, rule
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.pieces import nodes_behind
from core.graph.proposals import Replace
from core.rules.helpers.norms import DEFAULT_EPSILON, FUSED_NORMS, divided_by_root
from core.rules.helpers.scaling import scale_up_of

_STREAM = "s = x[2, 8] * 30000 + y[2, 8]; "


@rule(
    "drop-scale-before-norm",
    "A norm reads the smaller tensor that `rescale-activation` has made, with its epsilon scaled to match.",
    on=(Operation.DIV, Operation.MUL, *FUSED_NORMS),
    formats=ONNX_AND_TFLITE,
    floats_only=True,
    examples=[
        Example(_STREAM + "s / sqrt(mean(s**2, [-1]) + 1e-5)", beside=("rescale-activation",)),
        Example(_STREAM + "LayerNormalization(s, w[8])", beside=("rescale-activation",)),
    ],
)
def drop_scale_before_norm(node: Node, ctx: Context) -> Replace | None:
    """norm(x * 16, epsilon)  ->  norm(x, epsilon / 256)"""
    if is_op(node, *FUSED_NORMS):
        small, factor = scale_up_of(node.operands[0], ctx)
        if factor == 1 or len(node.outputs) > 1:
            return None
        epsilon = float(np.float32(node.attrs.get("epsilon", DEFAULT_EPSILON))) / factor**2
        result = ctx.build.restate(node, [small, *node.inputs[1:]], node.output.shape, node.name, epsilon=epsilon)
        return Replace([result], f"Normalized its operand {factor:g} times smaller")
    x, root = divided_by_root(node, ctx) or (None, None)
    if x is None or root is None:
        return None
    squared = [root.operand] if root.operand else root.square.operands
    smaller = {value: scale_up_of(value, ctx) for value in (x, *squared)}
    (factor, *others) = {factor for _, factor in smaller.values()}
    if factor == 1 or others:
        return None
    new: dict[Value | None, Value] = {value: small for value, (small, _) in smaller.items()}
    if root.guard:
        (old,) = (value for value in root.guard.operands if value.constant)
        new[old] = ctx.build.constant(root.epsilon / factor**2, np.float32, f"{node.name}/epsilon")
    for each in nodes_behind([node.output], lambda earlier: earlier.output not in new):
        inputs = [new.get(value, value) for value in each.inputs]
        new[each.output] = ctx.build.rebuild(each, inputs, each.output.shape, each.name)
    return Replace([new[node.output]], f"Normalized its operand {factor:g} times smaller")
