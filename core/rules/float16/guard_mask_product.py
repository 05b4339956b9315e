import numpy as np

from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.graph.graph import Node, is_op
from core.graph.operations import Operation
from core.graph.proposals import Replace
from core.rules.helpers.masks import is_mask_constant


@rule(
    "guard-mask-product",
    "`(1 - mask) * -3.4e38` picks 0 where its first factor is 0. In float16 the constant is minus infinity, and the "
    "product would be NaN there.",
    on=Operation.MUL,
    formats=ONNX_AND_TFLITE,
    floats_only=True,
    examples=["x[2, 3] + relu(m[2, 3]) * -3.4e38"],
)
def guard_mask_product(node: Node, ctx: Context) -> Replace | None:
    hidden, fill = sorted(node.operands, key=lambda value: bool(value.constant))
    is_guarded = all(is_op(reader, "Where", "SELECT_V2") for reader in node.output.readers)
    if is_guarded or hidden.constant or not is_mask_constant(fill) or hidden.shape != node.output.shape:
        return None
    assert fill.constant is not None
    if node.output.dtype != "float32" or not ctx.ops.is_plain(node) or np.isinf(fill.constant.array()).any():
        return None
    build, name = ctx.build, node.name
    zero = build.constant(np.zeros((1,) * (hidden.rank or 0)), np.float32, f"{name}/zero")
    product = build.rebuild(node, node.inputs, node.output.shape, f"{name}/Product")
    if node.op == "MUL":
        is_shown = build.typed_op("EQUAL", [hidden, zero], f"{name}/Equal", hidden.shape, np.dtype(bool))
        result = build.op("SELECT_V2", [is_shown, zero, product], f"{name}/Select", node)
    else:
        result = build.op("Where", [build.op("Equal", [hidden, zero], f"{name}/Equal"), zero, product], f"{name}/Where")
    return Replace([result], "Picked 0 where nothing is hidden")
