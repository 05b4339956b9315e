"""A model in QDQ form, as onnxruntime's static quantization writes it."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.sweep.onnx.net import Dims, Net, Value

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_WITH_BIAS = ("Conv", "ConvTranspose", "Gemm", "LayerNormalization", "InstanceNormalization")
_KEEP_THE_SCALE = (
    "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split", "Gather", "MaxPool", "Resize", "Pad",
    "Tile", "Expand", "DepthToSpace", "SpaceToDepth", "TopK",
)  # fmt: skip
_LEFT_ALONE = (
    "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "Shape", "Cast",
    "LSTM", "GRU", "RNN",
)  # fmt: skip
_ONLY_THE_FIRST_OPERAND = (*_KEEP_THE_SCALE, "Clip", "OneHot")
_WEIGHT_STEP = 1 / 128


class QuantizedNet(Net):
    def __init__(self, chance: random.Random, opset: int) -> None:
        super().__init__(chance, opset)
        self.integers = np.dtype(self.pick("uint8", "uint8", "int8", "uint16" if opset >= 21 else "uint8"))
        self._per_channel = opset >= 13 and self.maybe(0.4)
        self._only_products = self.maybe(0.25)
        self._steps: dict[Value, float] = {}
        self._rounded: dict[Value, Value] = {}

    def node(
        self, op: str, inputs: Sequence[Value | None], outputs: int = 1, shape: Dims | None = None, **attributes: Any
    ) -> list[Value]:
        if op in _LEFT_ALONE or (self._only_products and op not in _WEIGHTED):
            return super().node(op, inputs, outputs, shape, **attributes)
        operands: list[Value | None] = []
        for port, value in enumerate(inputs):
            is_exempt = value is None or value.dtype != np.float32 or (port and op in _ONLY_THE_FIRST_OPERAND)
            operands.append(value if value is None or is_exempt else self._operand(op, value, operands, attributes))
        first = operands[0]
        kept = self._steps.get(first) if first and op in _KEEP_THE_SCALE else None
        results = super().node(op, operands, outputs, shape, **attributes)
        return [self._round(result, kept) if result.dtype == np.float32 else result for result in results]

    def _operand(self, op: str, value: Value, earlier: list[Value | None], attributes: dict[str, Any]) -> Value:
        if value.data is None:
            return value if value in self._steps else self._round(value)
        if len(earlier) == 2 and op in _WITH_BIAS:
            step = float(np.prod([self._steps[operand] for operand in earlier if operand]))
            return self._stored(value, step, np.int32, 0 if self._per_channel and op == "Conv" else None)
        if len(earlier) == 1 and op in _WEIGHTED:
            return self._stored(value, _WEIGHT_STEP, np.int8, 0 if self._per_channel and op == "Conv" else None)
        return self._stored(value, max(float(np.abs(value.data).max()), 1e-6) / 100, self.integers, None)

    def _stored(self, weight: Value, step: float, dtype: Any, axis: int | None) -> Value:
        assert weight.data is not None
        shape = [] if axis is None else [weight.shape[axis]]
        offset = 128 if np.dtype(dtype).kind == "u" else 0
        integers = self.constant(np.round(weight.data / step) + offset, dtype)
        grid = self.constant(np.full(shape, step), np.float32), self.constant(np.full(shape, offset), dtype)
        restored = self.op("DequantizeLinear", integers, *grid, axis=axis)
        self._steps[restored] = step
        return restored

    def _round(self, value: Value, step: float | None = None) -> Value:
        if value not in self._rounded:
            step = step or self.chance.uniform(0.01, 0.05)
            grid = self.constant(step, np.float32), self.constant(128 * (self.integers.kind == "u"), self.integers)
            self._rounded[value] = self.op("DequantizeLinear", self.op("QuantizeLinear", value, *grid), *grid)
            self._steps[self._rounded[value]] = step
        return self._rounded[value]
