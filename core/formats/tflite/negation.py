"""Which subtractions can be an addition exactly."""

import math

from core.formats.tflite.tensors import quantization_of
from core.graph.graph import Node
from core.graph.proposals import Declined
from core.graph.shapes import same_shape

_PLAIN = ("float16", "float32", "int32", "int64")
_QUANTIZED = ("int8", "uint8", "int16")
_LOG2_TOLERANCE = 1e-3  # Of the kernels' `CheckedLog2`.


def check_can_add(subtraction: Node) -> None:
    a, b = subtraction.operands
    if str(b.dtype) in _PLAIN:
        return
    if str(b.dtype) not in _QUANTIZED:
        raise Declined(f"TFLite has no ADD for {b.dtype or 'its type'}")
    for value in (a, b, subtraction.output):
        quantization = quantization_of(value)
        if quantization is None or len(quantization.scales) != 1 or len(quantization.zero_points) != 1:
            raise Declined(f"{value.name!r} is {value.dtype} without one scale and zero point, so it has no mirror")
    if b.constant and uses_power_of_two_kernel(subtraction) and not same_shape(a.shape, b.shape):
        raise Declined("the int16 ADD for power-of-two scales cannot broadcast; add `explicit-broadcast`")


def uses_power_of_two_kernel(node: Node) -> bool:
    if node.output.dtype != "int16" or not node.attrs.get("potScaleInt16"):
        return False
    found = [quantization_of(value) for value in (*node.operands, node.output)]
    return all(each is not None and _is_power_of_two(each.scales[0]) for each in found)


def _is_power_of_two(scale: float) -> bool:
    return 0 < scale < math.inf and abs(math.log2(scale) - round(math.log2(scale))) < _LOG2_TOLERANCE
