"""TFLite's answers to target rules and clean-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core.formats.tflite.builder import Builder
from core.formats.tflite.ops import ELEMENTWISE, POINTWISE
from core.formats.tflite.pitfalls import check_can_change_shapes, check_can_restate
from core.formats.tflite.tensors import is_variable, quantization_of, quantized_record
from core.graph.contents import ints_in
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import NUMPY, Shape, output_shape
from core.graph.tensor import DType
from core.graph.vocabulary import Gather, Kind, Operation, Vocabulary

_KINDS = {
    **dict.fromkeys(POINTWISE, Kind.POINTWISE),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), Kind.RESHAPE),
    "TRANSPOSE": Kind.TRANSPOSE,
    "NEG": Kind.NEG,
    "SQUARE": Kind.SQUARE,
    "SHAPE": Kind.SHAPE,
}
_BINARY = {operation: op for op, operation in ELEMENTWISE.items()}
_ACTIVATION = "fusedActivationFunction"


class TfliteVocabulary(Vocabulary):
    build: Builder

    def op_version(self, node: Node) -> int:
        return int(node.source.code.version)

    def kind(self, node: Node) -> Kind | None:
        kind = None if node.domain or len(node.outputs) != 1 or not node.input(0) else _KINDS.get(node.op)
        if kind is None or is_variable(node.operands[0]):  # A later reader may find a variable changed.
            return None
        before, after = quantization_of(node.operands[0]), quantization_of(node.output)
        if any(found and found.axis is not None for found in (before, after)):
            return None
        # A reshape copies the integers, so with another scale it also changes what they mean.
        return None if kind in (Kind.RESHAPE, Kind.TRANSPOSE) and before != after else kind

    def permutation(self, node: Node) -> list[int] | None:
        given = ints_in(node.input(1))
        axes = [axis % len(given) for axis in given] if given else None
        return axes if axes and sorted(axes) == list(range(node.operands[0].rank or 0)) else None

    def gathered(self, node: Node) -> Gather | None:
        indices = node.input(1) if not node.domain and node.op in ("GATHER", "GATHER_ND") else None
        if indices is None or indices.constant is None or node.attrs.get("batchDims"):
            return None
        data, array = node.operands[0], indices.constant.array()
        if not data.rank or quantization_of(data) != quantization_of(node.output):
            return None
        return Gather(node.attrs.get("axis", 0) % data.rank, array[..., None] if node.op == "GATHER" else array)

    def is_quantized(self, value: Value) -> bool:
        return quantization_of(value) is not None and value.dtype is not None and value.dtype.kind in "iu"

    def quantization(self, value: Value) -> tuple[float, int] | None:
        found = quantization_of(value)
        return (found.scales[0], (*found.zero_points, 0)[0]) if found and found.axis is None else None

    def quantized_like(self, dtype: DType, scale: float, zero_point: int) -> Value:
        return Value("", dtype, source=quantized_record(dtype, scale, zero_point))

    def constant(self, data: Any, dtype: DTypeLike, name: str) -> Value:
        return self.build.constant(data, dtype, name)

    def scalar(self, number: float, like: Value, name: str) -> Value:
        if like.dtype is None or not self.is_quantized(like):
            return super().scalar(number, like, name)
        # The number is the scale, and the integer one step from the zero point.
        zero = int(like.dtype.kind == "u")
        step = self.quantized_like(like.dtype, abs(number), zero)
        return self.build.constant(np.full((1,) * (like.rank or 0), zero + np.sign(number)), like.dtype, name, step)

    def op(self, op: str, inputs: Sequence[Value | None], name: str, **details: Any) -> Value:
        return self.build.op(op, inputs, name, **details)

    def binary(self, operation: Operation, a: Value, b: Value, like: Node, name: str, is_last: bool = True) -> Value:
        if a.shape is None or b.shape is None:
            raise Declined("the rank of an operand is not known")
        check_can_restate(like)
        options = {_ACTIVATION: like.attrs[_ACTIVATION]} if is_last and like.attrs.get(_ACTIVATION) else {}
        shape = output_shape([a.shape, b.shape], NUMPY)
        return self.build.op(_BINARY[operation], [a, b], name, shape=shape, like=like.output, **options)

    def rebuild(self, node: Node, inputs: Sequence[Value | None], shape: Shape | None, name: str) -> Value:
        check_can_change_shapes(node)
        return self.build.op(node.op, inputs, name, shape=shape, like=node.output, shared=True, **node.attrs)

    def transpose(self, value: Value, permutation: Sequence[int], name: str) -> Value:
        shape = value.shape and tuple(value.shape[axis] for axis in permutation)
        inputs = [value, self.constant(permutation, np.int32, f"{name}/permutation")]
        return self.build.op("TRANSPOSE", inputs, name, shape=shape, like=value, shared=True)

    def slice(self, value: Value, axis: int, start: int, stop: int, name: str) -> Value:
        assert value.shape is not None
        shape = (*value.shape[:axis], stop - start, *value.shape[axis + 1 :])
        begin = self.constant([start * (other == axis) for other in range(len(shape))], np.int32, f"{name}/begin")
        size = self.constant([dim if isinstance(dim, int) else -1 for dim in shape], np.int32, f"{name}/size")
        return self.build.op("SLICE", [value, begin, size], name, shape=shape, like=value)

    def concat(self, values: Sequence[Value], axis: int, name: str) -> Value:
        shapes = [list(value.shape or ()) for value in values]
        sizes = [shape[axis] for shape in shapes]
        shapes[0][axis] = None if None in sizes else sum(size for size in sizes if isinstance(size, int))
        return self.build.op("CONCATENATION", values, name, shape=tuple(shapes[0]), like=values[0], axis=axis)
