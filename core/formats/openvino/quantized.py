"""Finds the layers that turn narrow numbers back into real ones: Convert, Subtract a zero point, Multiply by a scale.

The plugins match this very chain. With another layer in it they compute in floats, or miscompute.
"""

from core.formats.openvino.element_types import is_float, is_narrow
from core.formats.openvino.ops import RESHAPING
from core.formats.openvino.resizing import Dependence, Dependences
from core.graph.graph import Node, Value, is_op

WEIGHTED = ("Convolution", "GroupConvolution", "ConvolutionBackpropData", "GroupConvolutionBackpropData", "MatMul")
_MAY_STAND_BETWEEN = (*RESHAPING, "Transpose", "Convert")
_LONGEST_CHAIN = 16


def is_dequantization_step(node: Node, dependences: Dependences) -> bool:
    """Whether it is the Subtract or the Multiply of such a chain."""
    stored = _stored_behind(node, dependences)
    return stored is not None and (not _is_an_input(stored) or _feeds_narrow_weights(node, dependences))


def _stored_behind(step: Node, dependences: Dependences) -> Value | None:
    """The narrow tensor that the layer shifts or scales."""
    if not is_op(step, "Subtract", "Multiply"):
        return None
    a, b = step.operands
    for data, parameter in [(a, b), (b, a)] if step.op == "Multiply" else [(a, b)]:
        if dependences.of(parameter) is Dependence.NOTHING:
            source = _skip_layout(data)
            if stored := _widened(source):
                return stored
            shift = source.producer if step.op == "Multiply" and is_op(source.producer, "Subtract") else None
            if shift and (stored := _stored_behind(shift, dependences)):
                return stored
    return None


def _widened(value: Value) -> Value | None:
    source = value.producer.input(0) if value.producer and is_op(value.producer, "Convert") else None
    return source if source and is_narrow(source) and is_float(value) else None


def _skip_layout(value: Value) -> Value:
    for _ in range(_LONGEST_CHAIN):
        producer = value.producer
        if producer is None or not is_op(producer, *_MAY_STAND_BETWEEN) or not producer.inputs or _widened(value):
            break
        value = producer.operands[0]
    return value


def _is_an_input(stored: Value) -> bool:
    """Pixels come as bytes too, and subtracting their mean is plain arithmetic."""
    for _ in range(_LONGEST_CHAIN):
        if stored.producer is None or not stored.producer.inputs or not is_narrow(stored):
            break
        stored = stored.producer.operands[0]
    return stored.producer is None and not stored.constant and not is_float(stored)


def _feeds_narrow_weights(step: Node, dependences: Dependences) -> bool:
    scalings = [reader for reader in step.output.readers if step.op == "Subtract" and is_op(reader, "Multiply")]
    for reader in (reader for node in (step, *scalings) for reader in node.output.readers):
        weights = reader.input(1) if is_op(reader, *WEIGHTED) else None
        if weights and dependences.of(weights) is Dependence.NOTHING:
            unpacking = _skip_layout(weights).producer
            if unpacking and (is_op(unpacking, "FakeQuantize") or _stored_behind(unpacking, dependences)):
                return True
    return False
