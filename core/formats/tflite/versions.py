"""The lowest version of an operator that takes its types, ranks and options, as TFLite's `op_version.cc` has them.

Weights of fewer than 8 bits and the recurrent operators are left out: the builder makes neither.
"""

from collections.abc import Iterator

from core.formats.tflite.tensors import quantization_of
from core.graph.graph import Node


def _each(ops: tuple[str, ...], versions: dict[str, int]) -> dict[str, dict[str, int]]:
    return dict.fromkeys(ops, versions)


_INT8 = {"int8": 2}
_INT8_INT16 = {"int8": 2, "int16": 3}
_BY_TYPE: dict[str, dict[str, int]] = {
    **_each(("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "SPLIT_V", "SUM", "LOG_SOFTMAX", "L2_NORMALIZATION"), _INT8),
    **_each(("GREATER", "LESS_EQUAL", "SQUARED_DIFFERENCE"), _INT8),
    **_each(("AVERAGE_POOL_2D", "MAX_POOL_2D", "SOFTMAX", "MEAN", "REDUCE_MAX", "REDUCE_MIN"), _INT8_INT16),
    **_each(("MIRROR_PAD", "RELU6", "RSQRT", "TANH", "LOGISTIC", "LESS", "GREATER_EQUAL"), _INT8_INT16),
    **_each(("BATCH_MATMUL", "TOPK_V2"), _INT8_INT16),
    **_each(("EXP", "LOG", "SQRT", "REDUCE_PROD", "FLOOR_MOD"), {"int8": 2, "int16": 2}),
    **_each(("MAXIMUM", "MINIMUM", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), {"int8": 2, "int16": 4}),
    **_each(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), {"int8": 2, "int16": 4}),
    **_each(("CONCATENATION", "PACK"), {"int8": 2, "int16": 3, "uint32": 4}),
    **_each(("PAD", "PADV2"), {"int8": 2, "int16": 3, "bool": 5}),
    **_each(("ARG_MAX", "ARG_MIN"), {"int8": 2, "bool": 3}),
    "ABS": {"int8": 2, "uint8": 2, "int16": 3, "int32": 5},
    "ADD": {"int8": 2, "int64": 4, "float16": 6},
    "BROADCAST_TO": {"int8": 3, "int16": 3},
    "CAST": {"uint32": 2, "int8": 3, "uint16": 4, "float16": 5, "float64": 5},
    "CONV_2D": {"int8": 3, "int16": 4},
    "DEPTHWISE_CONV_2D": {"int8": 3, "int16": 5},
    "DEQUANTIZE": {"int8": 2, "int16": 3, "float16": 3},
    "DYNAMIC_UPDATE_SLICE": {"float16": 3, "int16": 4},
    "EQUAL": {"int8": 2, "object": 3, "int16": 5},
    "FILL": {"bool": 2, "object": 2, "int8": 3, "int16": 3, "float16": 4},
    "FLOOR_DIV": {"float32": 2, "int8": 3, "int16": 3},
    "FULLY_CONNECTED": {"int8": 4, "int16": 7},
    "GATHER": {"int8": 2, "bool": 3, "int16": 4},
    "GATHER_ND": {"object": 2, "int16": 3, "bool": 5},
    "GELU": {"int8": 2, "uint8": 2},
    "LEAKY_RELU": {"int16": 2},
    "MUL": {"int8": 2, "int16": 4, "int64": 5, "complex64": 6, "uint32": 7, "float16": 8},
    "NOT_EQUAL": {"int8": 2, "object": 3, "int16": 4},
    "QUANTIZE": {"int16": 2},
    "RANGE": {"int64": 2},
    "RELU": {"int8": 2, "uint8": 2, "int16": 3},
    "REVERSE_V2": {"bool": 2, "int8": 3},
    "SELECT": {"int8": 2, "uint32": 4},
    "SELECT_V2": {"uint32": 2},
    "SIGN": {"int32": 2},
    "SLICE": {"int8": 2, "object": 3, "int16": 4, "uint32": 6},
    "SPARSE_TO_DENSE": {"int64": 2, "int8": 3, "uint8": 3},
    "SPLIT": {"int8": 2, "int32": 3, "int16": 4},
    "SQUEEZE": {"object": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "object": 5, "uint32": 7},
    "SUB": {"int8": 2, "int64": 4},
    "TILE": {"object": 2, "int8": 3},
    "TRANSPOSE": {"int8": 2, "bool": 3, "int16": 5},
    "TRANSPOSE_CONV": {"int8": 2},
    "UNPACK": {"int8": 2, "uint8": 2, "bool": 3, "int16": 4, "float16": 5},
}
_TYPED_PORT = {"FILL": 1, "SPLIT": 1, "TRANSPOSE_CONV": 1, "SPARSE_TO_DENSE": 2}
_ABOVE_RANK_4 = {"PAD": 4, "PADV2": 4, "SELECT": 3, "SLICE": 5, "STRIDED_SLICE": 4, "TRANSPOSE": 4}
_BROADCAST_ABOVE_RANK_4 = {"DIV": 2, "MAXIMUM": 3, "MINIMUM": 3, "SUB": 3}
_PLAIN_INT16 = {"ABS": 4, "ADD": 5, "MUL": 7}
_GENERAL_SCALE_INT16 = {"ADD": 3, "SUB": 5}
_INT16_INDICES = {"GATHER": 6, "GATHER_ND": 4}
_PER_CHANNEL = {"DEQUANTIZE": 5, "QUANTIZE": 3}
# For float data with int8 weights: per tensor, per channel, and with inputs quantized asymmetrically.
_HYBRID = {
    "CONV_2D": (2, 5, 1),
    "DEPTHWISE_CONV_2D": (4, 6, 1),
    "FULLY_CONNECTED": (3, 12, 9),
    "BATCH_MATMUL": (1, 1, 4),
}
_BY_OPTION = {
    "CONV_2D": {"quantizedBiasType": 8},
    "FAKE_QUANT": {"narrowRange": 2},
    "FULLY_CONNECTED": {"weightsFormat": 2, "keepNumDims": 5, "quantizedBiasType": 11},
    "GATHER": {"batchDims": 5},
    "RESIZE_BILINEAR": {"halfPixelCenters": 3},
    "RESIZE_NEAREST_NEIGHBOR": {"halfPixelCenters": 3, "alignCorners": 3},
    "STRIDED_SLICE": {"ellipsisMask": 6, "newAxisMask": 6, "offset": 8},
    "TRANSPOSE_CONV": {"fusedActivationFunction": 4, "quantizedBiasType": 5},
}


def lowest_version(node: Node) -> int:
    if not node.operands:
        return 1
    by_option = [version for option, version in _BY_OPTION.get(node.op, {}).items() if node.attrs.get(option)]
    return max(1, *by_option, *_for_types(node), *_for_shapes(node))


def needed_version(node: Node) -> int | None:
    """The same for an operator from a file. None if it has, or may have, a feature that these tables leave out."""
    is_listed = not node.domain and node.op in _BY_TYPE.keys() | _BY_OPTION.keys() | _BROADCAST_ABOVE_RANK_4.keys()
    values = [value for value in (*node.operands, *node.outputs) if value.name]
    if not is_listed or any(value.dtype is None or value.shape is None for value in values):
        return None
    is_opaque = any(v.graph and v in v.graph.constants and not v.constant for v in values)
    return None if is_opaque else lowest_version(node)


def _for_types(node: Node) -> Iterator[int]:
    op, first, second = node.op, node.input(_TYPED_PORT.get(node.op, 0)) or node.operands[0], node.input(1)
    for value in {"CAST": [first, node.output], "QUANTIZE": [node.output]}.get(op, [first]):
        yield _BY_TYPE.get(op, {}).get(str(value.dtype), 1)
    scales = [quantization_of(value) for value in (first, second or first, node.output)]
    if first.dtype == "int16" and not scales[0]:
        yield _PLAIN_INT16.get(op, 1)
    if first.dtype == "int16" and node.attrs.get("potScaleInt16") is False:
        yield _GENERAL_SCALE_INT16.get(op, 1)
    if second and second.dtype == "int16":
        yield _INT16_INDICES.get(op, 1)
    if any(found and found.axis is not None for found in scales):
        yield _PER_CHANNEL.get(op, 1)
    if op in _HYBRID and first.dtype == "float32" and second and second.dtype == "int8":
        per_tensor, per_channel, asymmetric = _HYBRID[op]
        yield per_channel if scales[1] and scales[1].axis is not None else per_tensor
        yield asymmetric if node.attrs.get("asymmetricQuantizeInputs") else 1
    a, b, result = scales
    if op == "MUL" and a and b and result and a.scales[0] * b.scales[0] >= result.scales[0]:
        yield 3
    if op == "BROADCAST_TO" or (op == "WHERE" and first.dtype != "bool"):
        yield 2  # BROADCAST_TO has no version 1.
    if op == "DYNAMIC_UPDATE_SLICE" and node.operands[-1].dtype == "int64":
        yield 2


def _for_shapes(node: Node) -> Iterator[int]:
    op, shapes = node.op, [value.shape or () for value in node.operands]
    rank = max(map(len, shapes))
    if rank > 4:
        yield _ABOVE_RANK_4.get(op, 1)
        yield _BROADCAST_ABOVE_RANK_4.get(op, 1) if len(set(shapes)) > 1 else 1
    if op == "TRANSPOSE" and rank > 5:
        yield 6 if rank == 6 else 8
    if op in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND") and len(shapes[0]) != 4:
        yield 3
    if op == "CONV_2D" and shapes[0][-1:] != shapes[1][-1:]:
        yield 6  # Grouped.
    if op == "DEPTHWISE_CONV_2D" and (node.attrs["dilationWFactor"], node.attrs["dilationHFactor"]) != (1, 1):
        yield 2
    if op == "FULLY_CONNECTED" and len(node.inputs) == 2:
        yield 6
    if op == "TRANSPOSE_CONV" and node.input(3):
        yield 3
