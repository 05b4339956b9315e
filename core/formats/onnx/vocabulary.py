"""ONNX's answers to target rules and clean-up."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto

from core.formats.onnx.builder import Builder
from core.formats.onnx.inference.reshape_rule import open_axis
from core.formats.onnx.inference.single_node import QUANTIZATION_DOMAINS
from core.formats.onnx.ops import FIRST_NUMPY_OPSET, POINTWISE, SEEDED
from core.formats.onnx.read import bodies_of
from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Dim, Shape, inserted_axes, is_static
from core.graph.vocabulary import Gather, Kind, Operation, Vocabulary

_KINDS = {
    **dict.fromkeys(POINTWISE, Kind.POINTWISE),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"), Kind.RESHAPE),
    "Transpose": Kind.TRANSPOSE,
    "Neg": Kind.NEG,
    "Reciprocal": Kind.RECIPROCAL,
}
_LINEAR = ("QuantizeLinear", "DequantizeLinear")
_FIRST_RESHAPE_INPUT_OPSET = 5
_FIRST_FLATTEN_OF_ANY_TYPE_OPSET = 9
_FIRST_SLICE_INPUTS_OPSET = 10


class OnnxVocabulary(Vocabulary):
    build: Builder

    def kind(self, node: Node) -> Kind | None:
        if node.domain or len(node.outputs) != 1 or not node.input(0):
            return None
        if node.op in _LINEAR and all(value.shape in ((), (1,)) for value in node.operands[1:]):
            return Kind.POINTWISE
        return _KINDS.get(node.op)

    def is_never_zero(self, size: Dim) -> bool:
        return self.build.symbols.at_least(size, 1)

    def permutation(self, node: Node) -> list[int] | None:
        rank = node.operands[0].rank
        given = node.attrs.get("perm", None if rank is None else list(reversed(range(rank))))
        return given if isinstance(given, list) and sorted(given) == list(range(len(given))) else None

    def gathered(self, node: Node) -> Gather | None:
        indices = node.input(1) if not node.domain and node.op in ("Gather", "GatherND") else None
        rank, axis = node.operands[0].rank if indices else None, node.attrs.get("axis", 0)
        if indices is None or indices.constant is None or not rank or node.attrs.get("batch_dims"):
            return None
        array = indices.constant.array()
        return (
            Gather(axis % rank, array[..., None] if node.op == "Gather" else array) if isinstance(axis, int) else None
        )

    def signature(self, node: Node) -> Hashable | None:
        is_standard = not node.domain or (node.domain in QUANTIZATION_DOMAINS and node.op in _LINEAR)
        attributes = node.source.attribute
        if not is_standard or node.op in SEEDED or node.subgraphs or any(a.ref_attr_name for a in attributes):
            return None
        wanted = tuple(bool(value.name) for value in node.outputs)
        return node.domain, node.op, wanted, *sorted(attribute.SerializeToString() for attribute in attributes)

    def quantizes(self, node: Node) -> bool:
        return node.op in ("QuantizeLinear", "DynamicQuantizeLinear") and node.domain in QUANTIZATION_DOMAINS

    def op(self, op: str, inputs: Sequence[Value | None], name: str, **details: Any) -> Value:
        return self.build.op(op, inputs, name, **details)

    def binary(self, operation: Operation, a: Value, b: Value, like: Node, name: str, is_last: bool = True) -> Value:
        self.build.need_opset(FIRST_NUMPY_OPSET)
        return self.build.op(operation.value.capitalize(), [a, b], name, like=like)

    def rebuild(self, node: Node, inputs: Sequence[Value | None], shape: Shape | None, name: str) -> Value:
        source = NodeProto(op_type=node.op, attribute=node.source.attribute)
        if node.domain:
            source.domain = node.domain
        return self.build.node(source, inputs, name, like=node, shared=True).output

    def single_reshape(self, value: Value, shape: Shape, name: str, like: Node) -> Value | None:
        held = value.shape
        if held is not None and not is_static(shape):
            for op, axes in (("Unsqueeze", inserted_axes(held, shape)), ("Squeeze", inserted_axes(shape, held))):
                if axes and None not in held:
                    return self.build.with_axes(op, value, axes, name)
        # To Reshape, 0 means "as in the operand" and -1 "the rest".
        copied = [dim is not None and (held or ())[axis : axis + 1] == (dim,) for axis, dim in enumerate(shape)]
        target = [dim if isinstance(dim, int) else 0 if same else -1 for dim, same in zip(shape, copied, strict=True)]
        if target.count(-1) > 1 or 0 in shape or self.build.opset < _FIRST_RESHAPE_INPUT_OPSET:
            return None
        if -1 not in target or self.can_leave_open(target.index(-1), shape, like):
            sizes = self.build.constant(target, np.int64, f"{name}/shape")
            result = self.build.op("Reshape", [value, sizes], name, like=like)
        elif (axis := self._flattening_axis(held, shape)) is not None:
            result = self.build.op("Flatten", [value], name, like=like, axis=axis)
        else:
            return None
        result.shape = shape
        return result

    def can_leave_open(self, axis: int, shape: Shape, like: Node) -> bool:
        """Whether -1 can stand for this size wherever `like` runs. Beside a size of 0 it is an error."""
        if like.op == "Reshape" and like.output.shape == shape and open_axis(like) == axis:
            return True
        return all(self.is_never_zero(size) for other, size in enumerate(shape) if other != axis)

    def _flattening_axis(self, shape: Shape | None, matrix: Shape) -> int | None:
        """Where Flatten must part the one shape to give the other."""
        if shape is None or None in matrix or self.build.opset < _FIRST_FLATTEN_OF_ANY_TYPE_OPSET:
            return None
        product = self.build.symbols.product
        return next((a for a in range(len(shape) + 1) if (product(shape[:a]), product(shape[a:])) == matrix), None)

    def branch(self, node: Node, condition: bool) -> Graph:
        bodies = dict(zip((label for label, _ in bodies_of(node.source)), node.subgraphs, strict=True))
        body = bodies.get("then_branch" if condition else "else_branch")
        if body is None or len(body.outputs) != len(node.outputs) or body.inputs:
            raise Declined("its branch does not fit it")
        if body.source.fixed or body.source.proto.sparse_initializer or body.pins.inputs:
            raise Declined("its branch has sparse, text or annotated initializers")
        return body

    def transpose(self, value: Value, permutation: Sequence[int], name: str) -> Value:
        return self.build.op("Transpose", [value], name, shared=True, perm=list(permutation))

    def slice(self, value: Value, axis: int, start: int, stop: int, name: str) -> Value:
        cut = {"starts": [start], "ends": [stop], "axes": [axis]}
        if self.build.opset < _FIRST_SLICE_INPUTS_OPSET:
            return self.op("Slice", [value], name, **cut)
        arguments = [self.build.constant(numbers, np.int64, f"{name}/{key}") for key, numbers in cut.items()]
        return self.build.op("Slice", [value, *arguments], name)

    def concat(self, values: Sequence[Value], axis: int, name: str) -> Value:
        return self.build.op("Concat", values, name, axis=axis)
