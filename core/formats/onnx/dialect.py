"""ONNX's answers to the passes."""

from collections.abc import Sequence

import numpy as np

from core.formats.onnx.builder import Builder
from core.formats.onnx.function_copies import FunctionCopies
from core.formats.onnx.inference.single_node import QUANTIZATION_DOMAINS
from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.ops import ELEMENTWISE, FIRST_EXPAND_OPSET, FIRST_NUMPY_OPSET, VARIADIC
from core.formats.onnx.opset import legacy_broadcast, plan_upgrade
from core.formats.onnx.quantized import Dequantized, QuantizedBuilder
from core.formats.onnx.schemas import why_malformed
from core.formats.onnx.vocabulary import OnnxVocabulary
from core.graph.dialect import Dialect, Elementwise, rewritable_constant
from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Declined, Upgrade
from core.graph.shapes import NO_BROADCAST, Shape

_ELEMENTWISE = {op: Elementwise(operation) for op, operation in ELEMENTWISE.items()}
_OPERAND_COUNTS = {"Where": 3}


class OnnxDialect(OnnxVocabulary, Dialect):
    def __init__(self, roots: Sequence[Graph], inference: ModelInference, copies: FunctionCopies) -> None:
        self._copies = copies
        self._roots = roots
        self._inference = inference
        self.build = Builder(inference)
        self._quantized = QuantizedBuilder(self.build, self)

    @property
    def opset(self) -> int:
        return self.build.opset

    def elementwise(self, node: Node) -> Elementwise | None:
        found = None if node.domain else _ELEMENTWISE.get(node.op)
        if found is None or len(node.outputs) != 1 or None in node.inputs or not node.inputs:
            return None
        if node.op in VARIADIC:
            return found if self.build.opset >= FIRST_EXPAND_OPSET else Elementwise(found.operation, NO_BROADCAST)
        if len(node.inputs) != _OPERAND_COUNTS.get(node.op, 2):
            return None
        return found if self.build.opset >= FIRST_NUMPY_OPSET else Elementwise(found.operation, legacy_broadcast(node))

    def has_side_effects(self, node: Node) -> bool:
        function = self._inference.function_called_by(node)
        bodies = [*node.subgraphs, function] if function else node.subgraphs
        quantizes = node.domain in QUANTIZATION_DOMAINS and node.op in ("QuantizeLinear", "DequantizeLinear")
        unknown = node.domain not in ("", "ai.onnx.ml") and not function and not quantizes
        return unknown or any(self.has_side_effects(inner) for body in bodies for inner in body.nodes)

    def why_malformed(self, node: Node) -> str | None:
        return None if self._inference.function_called_by(node) else why_malformed(node, self._inference)

    def dequantizes(self, node: Node) -> bool:
        return node.op == "DequantizeLinear" and node.domain in QUANTIZATION_DOMAINS

    def unpacks(self, node: Node) -> bool:
        stored, result = node.operands[0].constant, node.output.dtype
        if node.op == "Cast" and stored and stored.size > 1 and result is not None:
            return result.kind == "f" and stored.dtype.itemsize < result.itemsize
        return self.dequantizes(node)

    def op_name(self, node: Node) -> str | None:
        if node.domain:
            return f"{node.domain}.{node.op}"
        return None if node.op == "Constant" else node.op

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        self.build.need_opset(FIRST_NUMPY_OPSET)  # Before it, a dimension of 1 does not stretch.
        return super().reshape(value, shape, name)

    def broadcast(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        self.build.need_opset(FIRST_NUMPY_OPSET)
        return super().broadcast(value, shape, peers, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        if source := Dequantized.behind(value):
            return self._quantized.reshape(source, shape, name)
        return self.build.reshape(value, shape, name)

    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        # A Shape that read a dequantized peer would keep its DequantizeLinear from fusing.
        sized = [source.integers if (source := Dequantized.behind(peer)) else peer for peer in peers]
        if source := Dequantized.behind(value):
            return self._quantized.broadcast(source, shape, sized, name)
        return self.build.expand(value, shape, sized, name)

    def negate(self, value: Value, like: Node, name: str) -> Value:
        self.build.need_opset(FIRST_NUMPY_OPSET)
        if source := Dequantized.behind(value):
            return self._quantized.negate(source, name)
        dtype = next((v.dtype for v in (value, *like.operands, like.output) if v.dtype is not None), None)
        if dtype is None:
            raise Declined("its element type is not declared, or differs between callers, so -1 cannot be written")
        if dtype.kind == "u":
            raise Declined(f"{dtype} has no -1, and wrapping around is not the same on every device")
        if tensor := rewritable_constant(value):
            return self.derive_constant(value, tensor.mapped(np.negative), "negated")
        minus_one = self.build.constant(np.full((1,) * (value.rank or 0), -1), dtype, f"{name}/minus_one")
        return self.build.op("Mul", [value, minus_one], name, like=like)

    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        total = self.build.op("Add", [a, b], name, like=like)
        assert total.producer is not None
        total.producer.new_shapes = dict(like.new_shapes)
        return total

    def plan_upgrade(self, version: int) -> Upgrade:
        return plan_upgrade(self._roots, version, self._inference, self)

    def begin_editing(self) -> None:
        self._copies.split()

    def set_opset(self, version: int) -> None:
        self._inference.opsets[""] = version
