"""The wider part of a dialect: what target rules and clean-up ask and build.

A format answers as much of it as it likes. What it leaves out, no rule matches or builds.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Dim, Shape
from core.graph.tensor import Array, DType, Tensor


class Operation(StrEnum):
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    POW = "pow"
    MAX = "max"
    MIN = "min"
    MEAN = "mean"
    SQUARED_DIFFERENCE = "squared difference"
    PRELU = "prelu"
    SELECT = "select"
    OTHER = "other"


class Kind(Enum):
    """What a node does to its first operand. Any further operands only say how."""

    RESHAPE = auto()
    """Gives the same elements in the same order."""
    TRANSPOSE = auto()
    NEG = auto()
    RECIPROCAL = auto()
    SQUARE = auto()
    POINTWISE = auto()
    """Any other function of each element alone."""
    SHAPE = auto()
    """Gives its whole shape."""


@dataclass(frozen=True)
class Gather:
    axis: int
    indices: Array
    """Constant. Each row of the last dimension picks along that many axes, from `axis` on."""


class Vocabulary:
    max_rank = 4
    """The rank to which `lower-rank` lowers."""
    evaluate: Callable[[Node], list[Array]]
    """Runs a node whose operands are constants in the format's runtime, or declines. The model provides it."""

    @property
    def opset(self) -> int:
        """The version of the format's operator set, or 0 if it has no such thing."""
        return 0

    def op_version(self, node: Node) -> int:
        """The version that the file states for the node's op."""
        return self.opset

    def kind(self, node: Node) -> Kind | None:
        return None

    def is_never_zero(self, size: Dim) -> bool:
        """Whether it is 1 or more on every input on which the model runs."""
        return isinstance(size, int) and size > 0

    def permutation(self, node: Node) -> list[int] | None:
        """Of a transpose, if it is constant."""
        return None

    def gathered(self, node: Node) -> Gather | None:
        return None

    def signature(self, node: Node) -> Hashable | None:
        """Equal for two nodes that give equal results from the same operands. None if there is no telling."""
        return None

    def is_quantized(self, value: Value) -> bool:
        """Whether the value's integers stand for real numbers."""
        return False

    def quantization(self, value: Value) -> tuple[float, int] | None:
        """The scale and zero point of a value that has one of each."""
        return None

    def quantized_like(self, dtype: DType, scale: float, zero_point: int) -> Value:
        """A stand-in that lends this type and quantization to a new node."""
        raise _not_in_this_format("a quantized tensor")

    def quantizes(self, node: Node) -> bool:
        """Whether the node rounds its result to a quantization grid."""
        return any(self.is_quantized(value) for value in node.outputs)

    def constant(self, data: Any, dtype: DTypeLike, name: str) -> Value:
        tensor = Tensor.of(np.array(data, dtype))
        return Value(name, tensor.dtype, tensor.shape, tensor)

    def scalar(self, number: float, like: Value, name: str) -> Value:
        """A constant of the type and rank of `like`."""
        if like.dtype is None or like.dtype.kind in "ub" or self.is_quantized(like):
            raise Declined(f"the constant {number:g} cannot be written in the type of {like.name!r}")
        return self.constant(np.full((1,) * (like.rank or 0), number), like.dtype, name)

    def op(self, op: str, inputs: Sequence[Value | None], name: str, **details: Any) -> Value:
        """A node in the format's own words, for the rules that concern one format."""
        raise _not_in_this_format(op)

    def binary(self, operation: Operation, a: Value, b: Value, like: Node, name: str, is_last: bool = True) -> Value:
        """Part of what replaces `like`. The last part takes over its fused activation and quantization."""
        raise _not_in_this_format(operation)

    def rebuild(self, node: Node, inputs: Sequence[Value | None], shape: Shape | None, name: str) -> Value:
        """The same elementwise or pointwise op on other operands, with a result of this shape."""
        raise _not_in_this_format(node.op)

    def single_reshape(self, value: Value, shape: Shape, name: str, like: Node) -> Value | None:
        """One node, with constant arguments, that gives this shape for every size. None if there is none."""
        return None

    def branch(self, node: Node, condition: bool) -> Graph:
        """The body that an If runs."""
        raise _not_in_this_format("a branch")

    def transpose(self, value: Value, permutation: Sequence[int], name: str) -> Value:
        raise _not_in_this_format("a transpose")

    def slice(self, value: Value, axis: int, start: int, stop: int, name: str) -> Value:
        raise _not_in_this_format("a slice")

    def concat(self, values: Sequence[Value], axis: int, name: str) -> Value:
        raise _not_in_this_format("a concatenation")


def _not_in_this_format(what: str) -> Declined:
    return Declined(f"{what} cannot be built in this format")
