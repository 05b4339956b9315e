"""Builds a TFLite model operator by operator, and keeps track of the shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bench.differential.tflite.runtime import REFERENCE, packed
from core.graph.tensor import Array

Dims = tuple[int | str, ...]
"""A name is a dynamic size. Those of inputs are `N` and `M`."""
Grid = tuple[float, int]
"""A scale and a zero point."""

_CLASHING_NAMES = ("", "t", "t", "t/Add", "t/Power", "t/Mul", "Reshape_for:t-1", "t#1", "tensor#2")
_FLOATS = (0, 1, -1, 2, 0.5, 3, -7, 0.1, 41, 1e-3, -100)


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: Dims
    dtype: str
    grid: Grid | None = None
    is_rounded: bool = False
    """Quantized arithmetic made it. More of that would amplify the one step by which it may be off."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)


class Net:
    """One subgraph."""

    def __init__(self, chance: Random, outer: "Net | None" = None) -> None:
        self.chance, self.is_body = chance, outer is not None
        self.model: Any = outer.model if outer else schema.ModelT(3, [], [], None, [schema.BufferT()])
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.inputs: list[Tensor] = []
        self.computed: list[Tensor] = []
        self.hides_dynamic_sizes = False
        """Whether tensors state the sizes that they have by default, as in a file whose inputs alone were edited."""
        self.has_false_shapes = False
        """Whether a tensor may have another shape than its `Tensor` says, so that no index is safe."""
        self.root: Net = outer.root if outer else self
        self.takes_empty_inputs = True
        """False once an operator would read past an empty tensor. Only the root's counts."""
        self._repeats_names = chance.random() < 0.3

    def tensor(self, shape: Dims, dtype: str, grid: Grid | None, name: str | None = None) -> Tensor:
        index = len(self.graph.tensors)
        if name is None:
            name = self.chance.choice(_CLASHING_NAMES) if self._repeats_names else f"t{index}"
        record = schema.TensorT(name=name, type=getattr(schema.TensorType, dtype.upper()), hasRank=True)
        record.shape = [dim if isinstance(dim, int) else 1 for dim in shape]
        if not all(isinstance(dim, int) for dim in shape) and not self.hides_dynamic_sizes:
            record.shapeSignature = [dim if isinstance(dim, int) else -1 for dim in shape]
        if grid:
            record.quantization = schema.QuantizationParametersT(scale=[grid[0]], zeroPoint=[grid[1]])
        self.graph.tensors.append(record)
        return Tensor(index, shape, dtype, grid)

    def input(self, shape: Dims, dtype: str, grid: Grid | None = None) -> Tensor:
        hides, self.hides_dynamic_sizes = self.hides_dynamic_sizes, self.hides_dynamic_sizes and self.is_body
        self.inputs.append(self.tensor(shape, dtype, grid, None if self.is_body else f"in{len(self.inputs)}"))
        self.hides_dynamic_sizes = hides
        self.graph.inputs.append(self.inputs[-1].index)
        return self.inputs[-1]

    def constant(self, data: Any, dtype: str = "int32", grid: Grid | None = None) -> Tensor:
        array = np.asarray(data, dtype)
        tensor = self.tensor(array.shape, dtype, grid)
        self.graph.tensors[-1].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return tensor

    def quantize_per_channel(self, tensor: Tensor, axis: int) -> None:
        scales = [self.chance.uniform(0.01, 1) for _ in range(int(tensor.shape[axis]))]
        parameters = schema.QuantizationParametersT(scale=scales, zeroPoint=[0] * len(scales), quantizedDimension=axis)
        self.graph.tensors[tensor.index].quantization = parameters

    def some_data(self, shape: Sequence[int], dtype: str) -> Array:
        """Half of the time one number throughout, which is what many rules look for."""
        numbers: Sequence[float] = _FLOATS
        if np.dtype(dtype).kind != "f":
            low, high = max(np.iinfo(dtype).min, -(2**15)), min(np.iinfo(dtype).max, 2**15 - 1)
            numbers = (low, high, 0, 1, 2, 3, self.chance.randint(low, high), self.chance.randint(low, high))
        drawn = self.chance.choices(numbers, k=self.chance.choice([1, 7]))
        return np.resize(np.array(drawn, dtype), shape)

    def some_grid(self, dtype: str) -> Grid:
        chance, limits = self.chance, np.iinfo(dtype)
        # Far-off scales overflow the fast kernels, each in its own way.
        wild = chance.uniform(-7, 3) if self.model.description == REFERENCE else -1
        scale = chance.choice([2.0 ** chance.randint(-8, 1), 10 ** chance.uniform(-2.5, 0), 10**wild])
        if dtype == "int16":
            return scale / 256, 0
        return scale, chance.choice([limits.min, limits.max, 0, *(chance.randint(limits.min, limits.max),) * 3])

    def op(self, op: str, inputs: Sequence[Tensor], shape: Dims, like: Tensor | None = None, **options: Any) -> Tensor:
        """The result has the type and grid of `like`, or of the first input."""
        like = like or inputs[0]
        result = self.tensor(shape, like.dtype, like.grid)
        result = replace(result, is_rounded=any(tensor.is_rounded for tensor in (like, *inputs)))
        self.operator(op, inputs, [result], **options)
        self.computed.append(result)
        return result

    def operator(self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **options: Any) -> None:
        number, codes = getattr(schema.BuiltinOperator, op), self.model.operatorCodes
        if number not in [code.builtinCode for code in codes]:
            codes.append(schema.OperatorCodeT(min(number, 127), None, 2 if op == "BROADCAST_TO" else 1, number))
        code = [code.builtinCode for code in codes].index(number)
        operator = schema.OperatorT(code, [tensor.index for tensor in inputs], [tensor.index for tensor in outputs])
        if options:
            table = "ReducerOptions" if "keepDims" in options else f"{op.title().replace('_', '')}Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**options)
        self.graph.operators.append(operator)

    def finish(self, outputs: Sequence[Tensor]) -> None:
        self.graph.outputs = list(dict.fromkeys(tensor.index for tensor in outputs))

    def packed(self) -> bytes:
        return packed(self.model)
