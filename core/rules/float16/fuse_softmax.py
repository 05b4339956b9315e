from core.engine.context import Context
from core.engine.rule import ONNX_AND_TFLITE, rule
from core.formats.onnx.ops import FIRST_SINGLE_AXIS_SOFTMAX_OPSET
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node, is_op
from core.graph.operations import Operation, Reduction
from core.graph.proposals import Replace


@rule(
    "fuse-softmax",
    "`exp(x) / sum(exp(x))` becomes Softmax, which takes the maximum off first. In float16, exp(12) overflows.",
    on=Operation.DIV,
    formats=ONNX_AND_TFLITE,
    bound=REGROUPED,
    floats_only=True,
    examples=["e = exp(x[2, 5]); e / ReduceSum(e, [1])", "e = exp(x[2, 5]); e / SUM(e, [1], keepDims=True)"],
)
def fuse_softmax(node: Node, ctx: Context) -> Replace | None:
    exp, total = (value.producer for value in node.operands)
    if not (exp and total and is_op(exp, "Exp", "EXP") and is_op(total, "ReduceSum", "SUM")):
        return None
    x, reduction = exp.operands[0], ctx.ops.reduction(total)
    if total.operands[0] is not exp.output or x.dtype != "float32" or not (reduction and ctx.ops.is_plain(node)):
        return None
    axis = reduction.axes[0]
    is_last = axis + 1 == x.rank
    if reduction != Reduction((axis,), True) or not (is_last or ctx.ops.has_opset(FIRST_SINGLE_AXIS_SOFTMAX_OPSET)):
        return None
    if node.op == "DIV":
        return Replace([ctx.build.op("SOFTMAX", [x], f"{node.name}/Softmax", node, beta=1.0)], "Fused into SOFTMAX")
    return Replace([ctx.build.op("Softmax", [x], f"{node.name}/Softmax", node, axis=axis)], "Fused into Softmax")
