"""An ONNX graph that is being generated."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import FunctionProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from core.graph.tensor import Array, DType

Dims = tuple[int | None, ...]
"""None is a size that changes from run to run, or that the generator has not worked out."""


@dataclass(frozen=True)
class Tensor:
    """Of the model's element type."""

    name: str
    dims: Dims

    @property
    def rank(self) -> int:
        return len(self.dims)


Operand = Tensor | str


@dataclass
class Plan:
    """What all graphs of one model share."""

    chance: random.Random
    opset: int
    dtype: DType
    reuses_names: bool
    """Whether a body takes names that its siblings, and later nodes outside, take too."""
    functions: list[FunctionProto] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    """Its scalar constants."""
    names_given: int = 0

    def __post_init__(self) -> None:
        self.numpy = np.random.default_rng(self.chance.getrandbits(32))


class Draft:
    def __init__(self, plan: Plan, outer: "Draft | None" = None, in_function: bool = False) -> None:
        self.plan, self.chance, self.opset, self.dtype = plan, plan.chance, plan.opset, plan.dtype
        self.depth: int = outer.depth + 1 if outer else 0
        self.in_function: bool = in_function or (outer is not None and outer.in_function)
        self.visible: list[Tensor] = list(outer.visible) if outer and not in_function else []
        self.also_outputs: list[Tensor] = []
        self.nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._names_given: int = outer._names_given if outer else 0

    def maybe(self, probability: float = 0.5) -> bool:
        return self.chance.random() < probability

    def pick(self, *choices: Any) -> Any:
        return self.chance.choice(choices)

    def name(self) -> str:
        self.plan.names_given += 1
        self._names_given += 1
        return f"t{self._names_given if self.plan.reuses_names else self.plan.names_given}"

    def node(self, op: str, inputs: Sequence[Operand], outputs: int = 1, **attributes: Any) -> list[str]:
        names = [self.name() for _ in range(outputs)]
        read = [given if isinstance(given, str) else given.name for given in inputs]
        self.nodes.append(helper.make_node(op, read, names, **attributes))
        return names

    def op(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        return self.node(op, inputs, **attributes)[0]

    def like(self, op: str, *inputs: Operand, **attributes: Any) -> Tensor:
        """A node whose result has the shape of its first operand that is a `Tensor`."""
        dims = next(given.dims for given in inputs if isinstance(given, Tensor))
        result = Tensor(self.op(op, *inputs, **attributes), dims)
        if self.maybe(0.02):
            self.also_outputs.append(result)  # A second reader inside a pattern.
        return result

    def either_way(self, op: str, x: Tensor, other: Operand) -> Tensor:
        return self.like(op, x, other) if self.maybe() else self.like(op, other, x)

    def listing(self, op: str, x: Operand, first_opset: int, lists: dict[str, Any], **attributes: Any) -> str:
        """For lists that are attributes before this opset, and operands from it on."""
        if self.opset < first_opset:
            return self.op(op, x, **lists, **attributes)
        return self.op(op, x, *map(self.ints, lists.values()), **attributes)

    def constant(self, data: Any, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(data).astype(self.dtype if dtype is None else dtype)
        if dtype is None and array.size == 1:
            self.plan.numbers.append(float(array.item()))
        if self.in_function or (self.maybe(0.2) and self.opset >= 9):
            return self.op("Constant", value=numpy_helper.from_array(array))
        self._initializers.append(numpy_helper.from_array(array, self.name()))
        return self._initializers[-1].name

    def ints(self, data: Any) -> str:
        return self.constant(data, np.int64)

    def random(self, shape: Sequence[int]) -> Array:
        if self.dtype.kind != "f" or self.maybe(0.15):
            return self.plan.numpy.choice([-2, -1, 1, 2, 3], shape)
        return self.plan.numpy.standard_normal(shape) / 2

    def fitting_shape(self, x: Tensor) -> list[int]:
        """One that broadcasts to x's."""
        return [dim if dim and self.maybe(0.6) else 1 for dim in x.dims[self.chance.randint(0, x.rank) :]]

    def axis_of(self, x: Tensor) -> int:
        return self.chance.randrange(x.rank)

    def spelt(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.maybe(0.4) else axis

    def declared(self, name: str, dims: Sequence[int | str | None] | None, dtype: Any = None) -> ValueInfoProto:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        return helper.make_tensor_value_info(name, element_type, dims)

    def graph(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self.nodes, "graph", inputs, outputs, self._initializers)

    def cast(self, x: Operand, dtype: Any = None) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype)))


@dataclass(frozen=True)
class Pattern:
    plant: Callable[[Draft, Tensor], Tensor]
    ranks: range
    first_opset: int
    types: str
    """NumPy's letters for the element types that it suits."""

    def suits(self, draft: Draft, x: Tensor) -> bool:
        return x.rank in self.ranks and draft.opset >= self.first_opset and draft.dtype.char in self.types


FLOATS = "efd"
NUMBERS = "efdil"


def pattern(
    family: list[Pattern], ranks: range = range(7), first_opset: int = 7, types: str = NUMBERS, weight: int = 1
) -> Callable[[Callable[[Draft, Tensor], Tensor]], Callable[[Draft, Tensor], Tensor]]:
    def register(plant: Callable[[Draft, Tensor], Tensor]) -> Callable[[Draft, Tensor], Tensor]:
        family.extend([Pattern(plant, ranks, first_opset, types)] * weight)
        return plant

    return register


def with_dim(dims: Dims, axis: int, size: int | None) -> Dims:
    return (*dims[:axis], size, *dims[axis + 1 :])
