"""Which subtractions can be an addition exactly, and the tensors that quantized ones need.

A quantized tensor is negated by mirroring: its integers and its zero point are both reflected in the type's range, so
none saturates. int16 must keep the zero point 0, which leaves -32768 without a counterpart.
"""

import math

import numpy as np

from core.formats.tflite.tensors import new_record, quantization_of, quantized_record
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import same_shape
from core.graph.tensor import Array, Tensor

_PLAIN = ("float16", "float32", "int32", "int64")
_QUANTIZED = ("int8", "uint8", "int16")
_STEPS_IN_ONE = 128  # A power of two rescales exactly, and a scale below 1 needs no later version of MUL.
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
    if b.dtype != "int16":
        return
    if b.constant is None or (b.constant.array() == np.iinfo(np.int16).min).any():
        raise Declined(
            f"{b.name!r} {'holds' if b.constant else 'may hold'} -32768, which int16 cannot negate: "
            "its kernels take no zero point but 0"
        )
    if uses_power_of_two_kernel(subtraction) and not same_shape(a.shape, b.shape):
        raise Declined("the int16 ADD for power-of-two scales cannot broadcast; add `explicit-broadcast`")


def uses_power_of_two_kernel(node: Node) -> bool:
    if node.output.dtype != "int16" or not node.attrs.get("potScaleInt16"):
        return False
    found = [quantization_of(value) for value in (*node.operands, node.output)]
    return all(each is not None and _is_power_of_two(each.scales[0]) for each in found)


def _is_power_of_two(scale: float) -> bool:
    return 0 < scale < math.inf and abs(math.log2(scale) - round(math.log2(scale))) < _LOG2_TOLERANCE


def negated_data(array: Array) -> Array:
    # The complement is -1 - q for int8, and 255 - q for uint8.
    negated: Array = np.invert(array) if array.dtype.itemsize == 1 else np.negative(array)
    return negated


def mirror_of(value: Value) -> Value:
    """Lends the type and quantization in which `negated_data` means minus the value."""
    assert value.dtype is not None
    record = new_record(value.dtype)
    if value.dtype in _QUANTIZED and (quantization := quantization_of(value)):
        zero_point, limits = quantization.zero_points[0], np.iinfo(value.dtype)
        mirrored = -zero_point if value.dtype == "int16" else limits.min + limits.max - zero_point
        record = quantized_record(value.dtype, quantization.scales[0], mirrored)
    return Value(value.name, value.dtype, value.shape, source=record)


def minus_one(like: Value, name: str) -> Value:
    """In the type and at the rank of `like`."""
    assert like.dtype is not None
    number, record = -1, new_record(like.dtype)
    if like.dtype in _QUANTIZED:
        zero_point = _STEPS_IN_ONE if like.dtype.kind == "u" else 0
        number, record = zero_point - _STEPS_IN_ONE, quantized_record(like.dtype, 1 / _STEPS_IN_ONE, zero_point)
    tensor = Tensor.of(np.full((1,) * (like.rank or 0), number, like.dtype))
    return Value(name, tensor.dtype, tensor.shape, tensor, record)
