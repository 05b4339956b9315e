from core.graph.accuracy import REGROUPED
from core.graph.dialect import Dialect
from core.graph.graph import Node, is_op
from core.graph.proposals import Replace
from core.passes.matching import FIRST_NUMPY_OPSET, feeds_only, other_operand, stretches
from core.passes.rule import rule


@rule("fuse-gemm", "A MatMul of two matrices and the Add after it become Gemm.", ("onnx",), bound=REGROUPED)
def fuse_gemm(node: Node, ops: Dialect) -> Replace | None:
    if not is_op(node, "Add") or len(node.operands) != 2 or ops.opset < FIRST_NUMPY_OPSET:
        return None
    for product in node.operands:
        matmul, bias = feeds_only(product, "MatMul"), other_operand(node, product)
        if matmul is None or product.dtype is None or product.dtype.name not in ("float32", "float64"):
            continue
        # With dequantized operands, a Gemm would need a quantized bias to stay a quantized op.
        is_plain = all(v.rank == 2 and not (v.producer and ops.dequantizes(v.producer)) for v in matmul.operands)
        if is_plain and bias.shape is not None and not stretches(bias, product):
            gemm = ops.op("Gemm", [*matmul.operands, bias], f"{matmul.name}/Gemm", like=matmul)
            return Replace([gemm], f"Fused it with {matmul.name!r} into Gemm")
    return None
