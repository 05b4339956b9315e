import math

import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX, Example, rule
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Replace
from core.rules.helpers.formula import Formula, only_first_result, rank_of, sizes_of, type_of
from core.rules.helpers.norms import DEFAULT_EPSILON

_FLOAT32 = 1
_FIRST_SCALE_BY_CHANNEL_OPSET = 21


@rule(
    "spell-out-norm",
    "LayerNormalization, RMSNormalization and GroupNormalization become means and arithmetic.",
    on=("LayerNormalization", "RMSNormalization", "GroupNormalization"),
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    undoes=("fuse-layer-norm", "fuse-rms-norm", "fuse-instance-norm"),
    examples=[
        "LayerNormalization(x[2, 3, 4], w[3, 4], w2[3, 4], axis=1)",
        Example("RMSNormalization(x[n, 8], w[8], epsilon=1e-6)", 23),
        Example("GroupNormalization(x[2, 6, 3, 2], w[6], w2[6], num_groups=2)", 21),
    ],
)
def spell_out_norm(node: Node, ctx: Context) -> Replace:
    f, others = Formula(node, ctx), only_first_result(node)
    x, scale, bias = node.operands[0], node.operands[1], node.input(2)
    if node.attrs.get("stash_type", _FLOAT32) != _FLOAT32:
        raise Declined("its `stash_type` asks for another type than float32")
    if node.op == "GroupNormalization":
        if not ctx.ops.has_opset(_FIRST_SCALE_BY_CHANNEL_OPSET):
            raise Declined("before opset 21 its definition is withdrawn, and runtimes read its scale in two ways")
        shape = sizes_of(x)
        groups = f.reshape(x, (shape[0], node.attrs["num_groups"], math.prod(shape[1:]) // node.attrs["num_groups"]))
        result = f.reshape(_normalized(groups, [-1], node, f), shape)
        by_channel = (1, shape[1], *[1] * (len(shape) - 2))
        scale, bias = f.reshape(scale, by_channel), bias and f.reshape(bias, by_channel)
    else:
        result = _normalized(x, list(range(node.attrs.get("axis", -1) % rank_of(x) - rank_of(x), 0)), node, f)
    result = f("Mul", f.cast(result, type_of(scale)), scale)
    return Replace([f("Add", result, bias) if bias else result, *others], f"Spelled {node.op} out")


def _normalized(operand: Value, axes: list[int], node: Node, f: Formula) -> Value:
    """In float32 at least, as the ops are defined: squares overflow float16."""
    x = f.cast(operand, np.promote_types(type_of(operand), np.float32))
    if node.op != "RMSNormalization":
        x = f("Sub", x, f.reduce("ReduceMean", x, axes))
    mean_square = f.reduce("ReduceMean", f("Pow", x, 2), axes)
    return f("Div", x, f("Sqrt", f("Add", mean_square, node.attrs.get("epsilon", DEFAULT_EPSILON))))
