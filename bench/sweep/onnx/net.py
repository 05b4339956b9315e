"""An ONNX model that is being generated, with the type and shape of each value."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, checker, defs, helper, numpy_helper
from onnx.shape_inference import InferenceError, infer_node_outputs

from core.graph.tensor import Array, DType

Dims = Sequence[int]


class UnsuitableError(Exception):
    """The choices made so far give no valid model."""


def require(condition: object) -> None:
    if not condition:
        raise UnsuitableError


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: DType
    shape: tuple[int, ...]
    data: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def declared(self, dims: Sequence[int | str | None] | None = None) -> ValueInfoProto:
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), self.shape if dims is None else dims)


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Net:
    def __init__(self, chance: random.Random, opset: int) -> None:
        self.chance, self.opset = chance, opset
        self.numbers = np.random.default_rng(chance.getrandbits(32))
        self.inputs: list[Value] = []
        self.also_outputs: list[Value] = []
        self.nodes: list[NodeProto] = []
        self._constants: dict[str, TensorProto] = {}
        self._names_given = 0

    def maybe(self, probability: float = 0.5) -> bool:
        return self.chance.random() < probability

    def pick(self, *choices: Any) -> Any:
        return self.chance.choice(choices)

    def axis_of(self, x: Value) -> int:
        """Counted from either end."""
        axis = self.chance.randrange(x.rank)
        return axis - x.rank if self.maybe(0.3) else axis

    def _name(self, prefix: str) -> str:
        self._names_given += 1
        return f"{prefix}{self._names_given}"

    def input(self, shape: Dims, dtype: DTypeLike = np.float32) -> Value:
        self.inputs.append(Value(self._name("x"), np.dtype(dtype), tuple(shape)))
        return self.inputs[-1]

    def constant(self, data: Any, dtype: DTypeLike) -> Value:
        array = np.asarray(data).astype(dtype)
        value = Value(self._name("c"), array.dtype, array.shape, array)
        self._constants[value.name] = numpy_helper.from_array(array, value.name)
        return value

    def ints(self, data: Any) -> Value:
        return self.constant(data, np.int64)

    def weight(self, shape: Dims, like: Value) -> Value:
        """Positive, and neither 0 nor 1, so that no compiler finds its node idle."""
        if like.dtype.kind == "f":
            return self.constant(self.numbers.uniform(0.1, 0.9, shape), like.dtype)
        return self.constant(
            self.numbers.integers(0 if like.dtype.kind == "b" else 2, 2 if like.dtype.kind == "b" else 6, shape),
            like.dtype,
        )

    def operand(self, shape: Dims, like: Value, constant: float = 0.5) -> Value:
        """A weight with this probability, and else a new input."""
        return self.weight(shape, like) if self.maybe(constant) else self.input(shape, like.dtype)

    def node(
        self, op: str, inputs: Sequence[Value | None], outputs: int = 1, shape: Dims | None = None, **attributes: Any
    ) -> list[Value]:
        """`shape` is for results whose shape ONNX cannot infer. Attributes that are None are left out."""
        names = [self._name("t") for _ in range(outputs)]
        read = [value.name if value else "" for value in inputs]
        while read and not read[-1]:
            read.pop()
        node = helper.make_node(op, read, names, f"{op}_{names[0]}", **attributes)
        types = {value.name: value.declared().type for value in inputs if value}
        try:
            inferred = infer_node_outputs(defs.get_schema(op, self.opset), node, types, self._constants)
        except (InferenceError, checker.ValidationError, defs.SchemaError) as error:
            raise UnsuitableError from error
        self.nodes.append(node)
        results = []
        for name in names:
            require(name in inferred)
            tensor = inferred[name].tensor_type
            dims = tuple(dim.dim_value for dim in tensor.shape.dim) if shape is None else tuple(shape)
            require(all(dim > 0 for dim in dims) and (shape is not None or tensor.HasField("shape")))
            results.append(Value(name, helper.tensor_dtype_to_np_dtype(tensor.elem_type), dims))
        return results

    def op(self, op: str, *inputs: Value | float | None, **attributes: Any) -> Value:
        """A number becomes a scalar of the type of the last operand that is a value."""
        values = [given for given in inputs if isinstance(given, Value)]
        operands = [self.constant(x, values[-1].dtype) if isinstance(x, int | float) else x for x in inputs]
        return self.node(op, operands, **attributes)[0]

    def listing(self, op: str, x: Value, first_opset: int, lists: dict[str, Any], **attributes: Any) -> Value:
        """For lists that are attributes before this opset, and operands from it on."""
        if self.opset < first_opset:
            return self.op(op, x, **lists, **attributes)
        return self.op(op, x, *map(self.ints, lists.values()), **attributes)

    def reshape(self, x: Value, *shape: int) -> Value:
        require(x.size % math.prod(dim for dim in shape if dim > 0) == 0)
        require(-1 in shape or math.prod(shape) == x.size)
        return self.op("Reshape", x, self.ints(shape))

    def transpose(self, x: Value, *perm: int) -> Value:
        return self.op("Transpose", x, perm=perm)

    def unsqueeze(self, x: Value, *axes: int) -> Value:
        return self.listing("Unsqueeze", x, 13, {"axes": axes})

    def reduce(self, op: str, x: Value, *axes: int, keepdims: int = 1) -> Value:
        return self.listing(op, x, 13 if op == "ReduceSum" else 18, {"axes": axes}, keepdims=keepdims)

    def slice(self, x: Value, axis: int, start: int, end: int, step: int = 1) -> Value:
        return self.op("Slice", x, *(self.ints([number]) for number in (start, end, axis, step)))

    def split(self, x: Value, axis: int, sizes: Dims) -> list[Value]:
        if self.opset < 13:
            return self.node("Split", [x], len(sizes), axis=axis, split=sizes)
        return self.node("Split", [x, self.ints(sizes)], len(sizes), axis=axis)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", x, to=element_type(dtype))

    def model(self, result: Value, open_axis: int | None = None) -> ModelProto:
        """With `open_axis`, that axis of the first input is dynamic."""
        read = {name for node in self.nodes for name in node.input}
        inputs = [value.declared() for value in self.inputs if value.name in read]
        results = list(dict.fromkeys([result, *self.also_outputs]))
        require(inputs and not set(results) & set(self.inputs))
        outputs = [value.declared(None if open_axis is None else [None] * value.rank) for value in results]
        if open_axis is not None:
            require(len(dims := inputs[0].type.tensor_type.shape.dim) > open_axis)
            dims[open_axis].dim_param = "n"
        constants = [tensor for name, tensor in self._constants.items() if name in read]
        opsets = [helper.make_opsetid("", self.opset)]
        graph = helper.make_graph(self.nodes, "sweep", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
