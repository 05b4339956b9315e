import numpy as np

from core.graph.accuracy import LAST_BITS
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined, Replace
from core.graph.shapes import is_static
from core.passes.rule import rule

_LARGEST_FACTOR = 2**22
"""QUANTIZE multiplies 9-bit numbers by it in 32 bits."""


@rule(
    "requantize-directly",
    "8-bit integers that pass through floats only to be quantized again go straight into QUANTIZE.",
    ("tflite",),
    bound=LAST_BITS,
)
def requantize_directly(node: Node, ops: Dialect) -> Replace | None:
    """quantize(cast(pixels))  ->  quantize(pixels, seen with scale 1)"""
    widening = node.operands[0].producer if is_op(node, "QUANTIZE") else None
    if widening is None or not is_op(widening, "CAST", "DEQUANTIZE"):
        return None
    source = widening.operands[0]
    if not all(_is_8_bit(value) for value in (source, node.output)) or widening.output.dtype != "float32":
        return None
    if ops.quantization(node.output) is None or (widening.op == "DEQUANTIZE" and ops.quantization(source) is None):
        return None
    if widening.op == "CAST" and ops.quantization(source) != (1.0, 0):
        if ops.is_quantized(source):
            raise Declined(
                "the CAST ignores its operand's scale, and XNNPACK lets no operator swap one scale for another"
            )
        if not is_static(source.shape) or source.dtype is None:
            raise Declined("its shape is dynamic; pin it with `input_shapes`")
        # The source may be an input, whose description must stay. A TRANSPOSE that moves nothing gives the same
        # bytes a scale, and unlike a RESHAPE it is taken by Vela from a tensor that has none.
        inputs = [source, ops.constant(range(len(source.shape)), np.int32, f"{node.name}/permutation")]
        plain = ops.quantized_like(source.dtype, 1.0, 0)
        source = ops.op("TRANSPOSE", inputs, f"{node.name}/Scale", shape=source.shape, like=plain)
    _check_factor(source, node.output, ops)
    result = ops.op("QUANTIZE", [source], node.name, shape=node.output.shape, like=node.output)
    return Replace([result], f"Quantized the integers without the {widening.op} to floats")


def _check_factor(source: Value, result: Value, ops: Dialect) -> None:
    before, after = ops.quantization(source), ops.quantization(result)
    if not before or not after or not 0 < before[0] <= _LARGEST_FACTOR * after[0]:
        raise Declined("the new scale is so much finer than the old one that LiteRT's QUANTIZE would overflow")


def _is_8_bit(value: Value) -> bool:
    return value.dtype is not None and value.dtype.name in ("int8", "uint8")
