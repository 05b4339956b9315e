"""TFLite's answers to the passes."""

from collections.abc import Hashable, Sequence

import numpy as np

from core.formats.tflite.builder import Builder, check_channels_stay, multiples_for
from core.formats.tflite.malformed import why_malformed
from core.formats.tflite.negation import check_can_add, minus_one, mirror_of, negated_data
from core.formats.tflite.ops import BUILTINS, EFFECTFUL, called_subgraphs, operation_of
from core.formats.tflite.pitfalls import check_can_change_shapes, check_can_restate
from core.formats.tflite.tensors import is_variable, quantization_of, record_like, signature_of
from core.formats.tflite.vocabulary import TfliteVocabulary
from core.graph.dialect import CONSTANT_GROWTH_BYTES, Dialect, Elementwise, rewritable_constant
from core.graph.graph import Node, Value, is_op
from core.graph.shapes import Shape, is_static, pad_left
from core.graph.tensor import Tensor

_WITHOUT_EFFECTS = set(BUILTINS.values()) - EFFECTFUL


class TfliteDialect(TfliteVocabulary, Dialect):
    def __init__(self) -> None:
        self.build = Builder()

    def elementwise(self, node: Node) -> Elementwise | None:
        operation = operation_of(node)
        return None if operation is None else Elementwise(operation)

    def has_side_effects(self, node: Node) -> bool:
        if node.domain or node.op not in _WITHOUT_EFFECTS or called_subgraphs(node.attrs):
            return True
        return any(map(is_variable, (*node.operands, *node.outputs)))

    def why_malformed(self, node: Node) -> str | None:
        return why_malformed(node)

    def op_name(self, node: Node) -> str | None:
        return f"{node.domain}.{node.op}" if node.domain else node.op

    def dequantizes(self, node: Node) -> bool:
        # DEQUANTIZE also widens float16, which is no quantization.
        return is_op(node, "DEQUANTIZE") and any(map(quantization_of, node.operands))

    def unpacks(self, node: Node) -> bool:
        return is_op(node, "DEQUANTIZE", "DENSIFY")

    def signature(self, node: Node) -> Hashable | None:
        if self.has_side_effects(node) or any(value.dtype is None for value in node.outputs):
            return None
        # The StableHLO operators take their results' shapes from the file.
        shapes = repr([signature_of(value.shape) for value in node.outputs]) if "STABLEHLO" in node.op else None
        return node.op, repr(node.attrs), shapes, *((value.dtype, quantization_of(value)) for value in node.outputs)

    def annotation(self, value: Value) -> Hashable:
        return quantization_of(value)

    def check_can_stretch(self, node: Node) -> None:
        check_can_change_shapes(node)

    def derive_constant(self, original: Value, tensor: Tensor, suffix: str) -> Value:
        derived = super().derive_constant(original, tensor, suffix)
        derived.source = record_like(original, tensor.shape)
        return derived

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        check_channels_stay(value, shape)
        # Delegates take DEQUANTIZE of a constant for a constant, and a RESHAPE after it would hide that.
        # One that is only proposed has been given its shape on purpose.
        if value.graph and (stored := _stored_behind(value)) and is_static(shape):
            return self._dequantized(self.reshape(stored, shape, name), value, name)
        return super().reshape(value, shape, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        return self.build.reshape(value, shape, name)

    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        assert value.shape is not None
        if "BROADCAST_TO" in self.preferred_ops and is_static(shape):
            return self.build.broadcast_to(value, shape, name)
        multiples_for(value, shape)  # Declines under the operand's own name.
        if value.rank != len(shape):
            value = self.reshape(value, pad_left(value.shape, len(shape)), f"{name}/Reshape")
        return self.build.tile(value, shape, name)

    def negate(self, value: Value, like: Node, name: str) -> Value:
        check_can_add(like)
        check_can_restate(like)
        mirror = mirror_of(value)
        if tensor := value.constant if value.dtype == "int16" else rewritable_constant(value):
            negated = self.derive_constant(value, tensor.mapped(negated_data), "negated")
            negated.source = mirror.source
            return negated
        if (stored := _stored_behind(value)) and stored.constant and stored.dtype == "float16":
            halves = self.derive_constant(stored, stored.constant.mapped(np.negative), "negated")
            return self._dequantized(halves, mirror, name)
        return self.build.op(
            "MUL", [value, minus_one(value, f"{name}/minus_one")], name, shape=value.shape, like=mirror
        )

    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        options = {key: like.attrs[key] for key in ("fusedActivationFunction", "potScaleInt16") if key in like.attrs}
        total = self.build.op("ADD", [a, b], name, shape=like.output.shape, like=like.output, **options)
        assert total.producer is not None
        total.producer.new_shapes = dict(like.new_shapes)
        total.producer.source.operator.debugMetadataIndex = like.source.operator.debugMetadataIndex
        return total

    def _dequantized(self, stored: Value, like: Value, name: str) -> Value:
        return self.build.op("DEQUANTIZE", [stored], name, shape=stored.shape, like=like, shared=True)


def _stored_behind(value: Value) -> Value | None:
    """The constant that the value is dequantized from, if a changed copy of it costs the file little."""
    stored = value.producer.input(0) if value.producer and is_op(value.producer, "DEQUANTIZE") else None
    if stored is None or stored.constant is None:
        return None
    is_only_reader = len(value.uses) <= 1 and len(stored.uses) <= 1
    return stored if is_only_reader or stored.constant.nbytes <= CONSTANT_GROWTH_BYTES else None
