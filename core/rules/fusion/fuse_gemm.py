from core.engine.context import Context
from core.engine.matching import (
    feeds_only,
    other_operand,
)
from core.engine.rule import ONNX, Stage, rule
from core.formats.onnx.ops import FIRST_NUMPY_OPSET
from core.graph.accuracy import REGROUPED
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.graph.shapes import (
    stretches,
)


@rule(
    "fuse-gemm",
    "A MatMul of two matrices and the Add after it become Gemm.",
    stage=Stage.FUSE,
    on="Add",
    formats=ONNX,
    bound=REGROUPED,
    floats_only=True,
    examples=["MatMul(x[2, 3], w[3, 4]) + w2[4]"],
)
def fuse_gemm(node: Node, ctx: Context) -> Replace | None:
    if len(node.operands) != 2 or not ctx.ops.has_opset(FIRST_NUMPY_OPSET):
        return None
    for result in node.operands:
        matmul, bias = feeds_only(result, "MatMul"), other_operand(node, result)
        if matmul is None or result.dtype is None or result.dtype.name not in ("float32", "float64"):
            continue
        # With dequantized operands, a Gemm would need a quantized bias to stay a quantized op.
        is_plain = all(v.rank == 2 and not (v.producer and ctx.ops.dequantizes(v.producer)) for v in matmul.operands)
        if is_plain and bias.shape is not None and not stretches(bias.shape, result.shape):
            gemm = ctx.build.op("Gemm", [*matmul.operands, bias], f"{matmul.name}/Gemm", like=matmul)
            return Replace([gemm], f"Fused it with {matmul.name!r} into Gemm")
    return None
