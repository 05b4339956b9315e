"""The types and ranks for which LiteRT has a kernel, for the operators that rules build."""

from core.formats.tflite.tensors import quantization_of
from core.graph.graph import Node
from core.graph.proposals import Declined

# Any other operator only moves elements, or is built just as the model had it.
_PLAIN_TYPES = {
    "ADD": ("float16", "float32", "int16", "int32", "int64"),
    "SUB": ("float32", "int32", "int64"),
    "MUL": ("float16", "float32", "complex64", "int16", "int32", "int64", "uint32"),
    "DIV": ("float32", "int32"),
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), ("float16", "float32")),
    "CONCATENATION": ("float16", "float32", "bool", "int8", "uint8", "int16", "int32", "uint32", "int64"),
}
_QUANTIZED_TYPES = ("int8", "uint8", "int16")
_RANKS = {"TRANSPOSE": range(1, 9)}


def check_has_kernel(node: Node) -> None:
    dtype, rank = str(node.output.dtype), node.output.rank or 0
    is_quantized = dtype in _QUANTIZED_TYPES and quantization_of(node.output)
    if not is_quantized and dtype not in _PLAIN_TYPES.get(node.op, (dtype,)):
        raise Declined(f"LiteRT has no {node.op} for {dtype}{' without quantization' * (dtype in _QUANTIZED_TYPES)}")
    if dtype == "int16" and node.op in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RELU_N1_TO_1"):
        raise Declined(f"LiteRT has no {node.op} for {dtype}")
    if rank not in _RANKS.get(node.op, (rank,)):
        raise Declined(f"LiteRT has no {node.op} for rank {rank}")
