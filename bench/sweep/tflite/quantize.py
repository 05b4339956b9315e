"""Gives a float model the forms that TFLite's converter gives it."""

from dataclasses import replace

import numpy as np

from bench.sweep.tflite.program import Grid, Program, Step, Tensor, UnfitError
from core.graph.tensor import Array

_CHANNEL_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}
_KEEP_GRID = {
    *("AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "BROADCAST_TO", "CONCATENATION", "DEPTH_TO_SPACE", "EXPAND_DIMS", "FILL"),
    *("DYNAMIC_UPDATE_SLICE", "GATHER", "GATHER_ND", "MAXIMUM", "MAX_POOL_2D", "MINIMUM", "MIRROR_PAD", "PACK", "PAD"),
    *("PADV2", "REDUCE_MAX", "REDUCE_MIN", "RESHAPE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2"),
    *("SCATTER_ND", "SELECT", "SELECT_V2", "SLICE", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V"),
    *("SQUEEZE", "STRIDED_SLICE", "TILE", "TOPK_V2", "TRANSPOSE", "UNPACK"),
}
_STAY_FLOAT = {
    *("ADD_N", "CAST", "CUMSUM", "EMBEDDING_LOOKUP", "FLOOR_DIV", "FLOOR_MOD", "ONE_HOT", "POW", "REDUCE_PROD"),
    *("SIGN", "SQUARE", "UNIDIRECTIONAL_SEQUENCE_LSTM", "ZEROS_LIKE"),
}
"""Some have an integer kernel, which ignores the scales."""
_FIXED_RANGES = {
    "LOGISTIC": (0, 1),
    "SOFTMAX": (0, 1),
    "TANH": (-1, 1),
    "L2_NORMALIZATION": (-1, 1),
    "LOG_SOFTMAX": (-255 / 16, 1 / 16),
}


def with_float16_weights(program: Program) -> Program:
    steps = []
    for step in program.steps:
        widened = {tensor: Tensor(tensor.data) for tensor in step.operands if tensor.is_constant and tensor.is_float}
        for tensor, wide in widened.items():
            steps.append(Step("DEQUANTIZE", [Tensor(tensor.data.astype(np.float16), is_constant=True)], [wide]))
        steps.append(replace(step, inputs=[tensor and widened.get(tensor, tensor) for tensor in step.inputs]))
    return replace(program, steps=steps)


def with_int8_weights(program: Program, per_channel: bool) -> Program:
    """Dynamic-range quantization."""
    steps = []
    for step in program.steps:
        if step.op in _CHANNEL_AXIS and (weights := step.operands[1]).is_constant:
            inputs = [step.inputs[0], _quantized_weights(step.op, weights, per_channel), *step.inputs[2:]]
            options = {"asymmetricQuantizeInputs": True} if step.op == "FULLY_CONNECTED" else {}
            steps.append(Step(step.op, inputs, step.outputs, step.options | options))
        else:
            steps.append(step)
    return replace(program, steps=steps)


def with_dequantized_weights(program: Program, per_channel: bool) -> Program:
    """Weight-only quantization."""
    steps = []
    for step in program.steps:
        inputs = list(step.inputs)
        if step.op in _CHANNEL_AXIS and (weights := step.operands[1]).is_constant:
            inputs[1] = wide = Tensor(weights.data)
            steps.append(Step("DEQUANTIZE", [_quantized_weights(step.op, weights, per_channel)], [wide]))
        steps.append(replace(step, inputs=inputs))
    return replace(program, steps=steps)


class Quantizer:
    """Full-integer quantization. An operator without a kernel for the type stays in floats."""

    def __init__(self, dtype: str, per_channel: bool, has_float_interface: bool) -> None:
        self._dtype, self._per_channel, self._has_float_interface = dtype, per_channel, has_float_interface
        self._steps: list[Step] = []
        self._quantized: dict[Tensor, Tensor] = {}
        self._floats: set[Tensor] = set()
        """Those that are at hand as floats."""

    def convert(self, program: Program) -> Program:
        for tensor in program.inputs:
            if self._has_float_interface:
                self._floats.add(tensor)
            elif tensor.is_float:
                self._quantized[tensor] = _on_grid(tensor, self._grid_for([tensor]), self._dtype)
        for step in program.steps:
            self._convert(step)
        restore = self._as_float if self._has_float_interface else self._as_quantized
        outputs = [restore(tensor) for tensor in program.outputs]
        return replace(program, steps=self._steps, outputs=outputs)

    def _convert(self, step: Step) -> None:
        before = list(self._steps), dict(self._quantized)
        try:
            if step.op in _STAY_FLOAT:
                raise UnfitError(step.op)
            quantized = self._quantized_step(step)
            Program([quantized], quantized.outputs).run()
        except UnfitError:
            self._steps, self._quantized = before
            inputs = [tensor and self._as_float(tensor) for tensor in step.inputs]
            self._steps.append(replace(step, inputs=inputs))
            self._floats.update(step.outputs)
        else:
            self._steps.append(quantized)
            self._quantized.update(zip(step.outputs, quantized.outputs, strict=True))

    def _quantized_step(self, step: Step) -> Step:
        floats = [tensor for tensor in step.operands if tensor.is_float]
        grid = None
        if step.op in _KEEP_GRID and floats:
            grid = self._as_quantized(floats[0]).grid if len(floats) == 1 else self._grid_for(floats)
        if step.op in _CHANNEL_AXIS:
            inputs = self._weighted_inputs(step)
        else:
            inputs = [tensor and self._as_quantized(tensor, grid) for tensor in step.inputs]
        if step.op in _FIXED_RANGES:
            grid = self._fixed_grid(*_FIXED_RANGES[step.op])
        outputs = [
            _on_grid(tensor, grid or self._grid_for([tensor]), self._dtype) if tensor.is_float else tensor
            for tensor in step.outputs
        ]
        options = {"potScaleInt16": False} if step.op in ("ADD", "SUB") and self._dtype == "int16" else {}
        return Step(step.op, inputs, outputs, step.options | options)

    def _weighted_inputs(self, step: Step) -> list[Tensor | None]:
        inputs = list(step.inputs)
        data_port = 2 if step.op == "TRANSPOSE_CONV" else 0
        bias_port = max(data_port, 1) + 1
        data, weights = self._as_quantized(step.operands[data_port]), step.operands[1]
        if weights.is_constant and self._dtype != "uint8":
            weights = _quantized_weights(step.op, weights, self._per_channel)
        else:
            weights = self._as_quantized(weights)
        inputs[data_port], inputs[1] = data, weights
        if bias := next(iter(inputs[bias_port:]), None):
            assert data.grid is not None
            assert weights.grid is not None
            grid = Grid(tuple(data.grid.scales[0] * scale for scale in weights.grid.scales))
            inputs[bias_port] = _on_grid(bias, grid, "int64" if self._dtype == "int16" else "int32")
        return inputs

    def _as_quantized(self, tensor: Tensor, grid: Grid | None = None) -> Tensor:
        if not tensor.is_float:
            return tensor
        if tensor.is_constant:
            return _on_grid(tensor, grid or self._grid_for([tensor]), self._dtype)
        held = self._quantized.get(tensor)
        if held and grid in (None, held.grid):
            return held
        result = _on_grid(tensor, grid or self._grid_for([tensor]), self._dtype)
        self._steps.append(Step("QUANTIZE", [held or tensor], [result]))
        self._quantized.setdefault(tensor, result)
        return result

    def _as_float(self, tensor: Tensor) -> Tensor:
        if tensor.is_float and tensor in self._quantized and tensor not in self._floats:
            self._steps.append(Step("DEQUANTIZE", [self._quantized[tensor]], [tensor]))
            self._floats.add(tensor)
        return tensor

    def _grid_for(self, tensors: list[Tensor]) -> Grid:
        low = min(0.0, *(float(tensor.data.min()) for tensor in tensors))
        high = max(low + 1e-3, 0.0, *(float(tensor.data.max()) for tensor in tensors))
        # Three digits, so that the last bits of the samples, which differ between processors, seldom change the file.
        if self._dtype == "int16":
            return Grid((float(f"{max(-low, high) / 32767:.3g}"),))
        scale = float(f"{(high - low) / 255:.3g}")
        return Grid((scale,), min(round(-low / scale), 255) + int(np.iinfo(self._dtype).min))

    def _fixed_grid(self, low: float, high: float) -> Grid:
        if self._dtype == "int16":
            return Grid((1 / 32768,))
        scale = (high - low) / 256
        return Grid((scale,), round(-low / scale) + int(np.iinfo(self._dtype).min))


def _quantized_weights(op: str, weights: Tensor, per_channel: bool) -> Tensor:
    axis = _CHANNEL_AXIS[op] if per_channel else None
    largest = np.abs(weights.data).max(tuple(other for other in range(weights.rank) if other != axis))
    return _on_grid(weights, Grid(tuple(np.ravel(np.maximum(largest, 1e-3) / 127).tolist()), 0, axis or 0), "int8")


def _on_grid(tensor: Tensor, grid: Grid, dtype: str) -> Tensor:
    scales: Array = np.array(grid.scales).reshape([-1 if axis == grid.axis else 1 for axis in range(tensor.rank)])
    limits = np.iinfo(dtype)
    steps = np.clip(np.rint(tensor.data / scales) + grid.zero_point, limits.min, limits.max)
    return Tensor(np.asarray(steps, dtype), tensor.is_constant, grid)
