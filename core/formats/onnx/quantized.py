"""Reshapes, stretches and negates the output of a DequantizeLinear without leaving the quantized domain."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from core.formats.onnx.builder import Builder
from core.formats.onnx.inference.single_node import QUANTIZATION_DOMAINS
from core.graph.dialect import CONSTANT_GROWTH_BYTES, Dialect, rewritable_constant
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Shape, inserted_axes, show


@dataclass(frozen=True)
class Dequantized:
    node: Node
    integers: Value
    scale: Value
    zero_point: Value | None
    axis: int | None
    """None if one scale serves the whole tensor."""

    @classmethod
    def behind(cls, value: Value) -> "Dequantized | None":
        node = value.producer
        if node is None or node.op != "DequantizeLinear" or node.domain not in QUANTIZATION_DOMAINS:
            return None
        integers, scale = node.input(0), node.input(1)
        if integers is None or scale is None:
            return None
        axis = node.attrs.get("axis", 1)
        if node.attrs.get("block_size") or not isinstance(axis, int) or scale.shape is None:
            raise Declined(f"{value.name!r} is quantized in blocks, or along an axis that is not known")
        return cls(node, integers, scale, node.input(2), None if scale.shape in ((), (1,)) else axis)

    @property
    def is_weight(self) -> bool:
        """Whether the integers are a constant of which a changed version costs the file little."""
        tensor = rewritable_constant(self.integers)
        return tensor is not None and (len(self.node.output.uses) <= 1 or tensor.nbytes <= CONSTANT_GROWTH_BYTES)

    @property
    def survives_requantizing(self) -> bool:
        """Whether QuantizeLinear gives back the very integers that DequantizeLinear was given."""
        dtype, real = self.integers.dtype, self.scale.dtype
        if dtype is None or real is None or dtype.kind not in "iu" or real.kind != "f":
            return False
        return dtype.itemsize < min(real.itemsize, 4) and "output_dtype" not in self.node.attrs


class QuantizedBuilder:
    def __init__(self, build: Builder, dialect: Dialect) -> None:
        self._build = build
        self._dialect = dialect

    def reshape(self, source: Dequantized, shape: Shape, name: str) -> Value:
        axis = source.axis
        if axis is not None:
            held = source.node.output.shape
            ones = None if held is None else inserted_axes(held, shape)
            if ones is None:
                raise Declined(f"reshaping to {show(shape)} would break up the axis of its quantization")
            axis = [kept for kept in range(len(shape)) if kept not in ones][axis]
        if source.is_weight:
            return self._dequantize(source, self._dialect.reshape(source.integers, shape, name), axis, name)
        return self._rearrange(source, lambda value: self._build.reshape(value, shape, name), axis, name)

    def broadcast(self, source: Dequantized, shape: Shape, peers: list[Value], name: str) -> Value:
        axis, rank = source.axis, source.node.output.rank
        assert rank is not None
        if axis is not None:
            axis = axis % rank + len(shape) - rank
        if source.is_weight:
            return self._dequantize(source, self._dialect.broadcast(source.integers, shape, peers, name), axis, name)
        return self._rearrange(source, lambda value: self._build.expand(value, shape, peers, name), axis, name)

    def negate(self, source: Dequantized, name: str) -> Value:
        """Mirrors the integers and the zero point: `~q - ~z` is exactly `-(q - z)`, and never overflows."""
        dtype, tensor = source.integers.dtype, source.integers.constant
        if dtype is None or dtype.kind not in "iu":
            raise Declined(f"a tensor quantized to {dtype} has no exact negation that stays quantized")
        if dtype.itemsize >= 4:  # Its zero point must stay 0.
            if tensor is None or (tensor.array() == np.iinfo(dtype).min).any():
                raise Declined(f"a tensor quantized to {dtype} has no exact negation that stays quantized")
            negated = self._dialect.derive_constant(source.integers, tensor.mapped(np.negative), "negated")
            return self._dequantize(source, negated, source.axis, name)
        zero_point = self._zero_point(source, name)
        if zero_point.constant is None:
            raise Declined("its zero point is not a constant, so the quantized operand cannot be mirrored")
        mirrored = self._dialect.derive_constant(zero_point, zero_point.constant.mapped(np.invert), "mirrored")
        if tensor and source.is_weight:
            integers = self._dialect.derive_constant(source.integers, tensor.mapped(np.invert), "negated")
        elif source.survives_requantizing:
            product = self._build.op("Mul", [source.node.output, self._minus_one(source, name)], name)
            integers = self._linear("QuantizeLinear", source, product, mirrored, source.axis, name)
        else:
            raise Declined(f"quantizing the negation to {dtype} with a {source.scale.dtype} scale would round it")
        return self._linear("DequantizeLinear", source, integers, mirrored, source.axis, name)

    def _rearrange(self, source: Dequantized, move: Callable[[Value], Value], axis: int | None, name: str) -> Value:
        if axis is None and source.survives_requantizing and not source.integers.constant:
            # The form in which compilers expect an op on a quantized activation.
            moved = move(source.node.output)
            integers = self._linear("QuantizeLinear", source, moved, self._zero_point(source, name), None, name)
        elif source.integers.dtype is not None and source.integers.dtype.kind in "iu":
            integers = move(source.integers)
        else:
            raise Declined(f"a tensor quantized to {source.integers.dtype} cannot be rearranged as it is")
        return self._dequantize(source, integers, axis, name)

    def _minus_one(self, source: Dequantized, name: str) -> Value:
        dtype, real = source.integers.dtype, source.scale.dtype
        assert dtype is not None and real is not None
        zero = int(dtype.kind == "u")
        inputs = [
            self._build.constant(np.full((1,) * (source.node.output.rank or 0), zero - 1), dtype, f"{name}/minus_one"),
            self._build.constant(1, real, f"{name}/scale"),
            self._build.constant(zero, dtype, f"{name}/zero_point"),
        ]
        return self._build.op("DequantizeLinear", inputs, f"{name}/Factor", shared=True, domain=source.node.domain)

    def _zero_point(self, source: Dequantized, name: str) -> Value:
        if source.zero_point is not None:
            return source.zero_point
        if source.scale.constant is None or source.integers.dtype is None:
            raise Declined("it has neither a zero point nor a constant scale")
        return self._build.constant(np.zeros(source.scale.constant.shape), source.integers.dtype, f"{name}/zero_point")

    def _dequantize(self, source: Dequantized, integers: Value, axis: int | None, name: str) -> Value:
        return self._linear("DequantizeLinear", source, integers, source.zero_point, axis, name)

    def _linear(
        self, op: str, source: Dequantized, value: Value, zero_point: Value | None, axis: int | None, name: str
    ) -> Value:
        inputs = [value, source.scale] + ([zero_point] if zero_point else [])
        output_dtype = source.node.attrs.get("output_dtype")
        return self._build.op(
            op, inputs, f"{name}/{op}", shared=True, domain=source.node.domain, axis=axis, output_dtype=output_dtype
        )
