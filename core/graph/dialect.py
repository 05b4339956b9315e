"""What the passes ask of a format, and what they have it build.

Builders return proposed values: nothing is attached to a graph until the editor accepts the whole proposal.
A builder that cannot give an exact result raises `Declined`.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from core.graph.graph import Node, Value
from core.graph.proposals import Declined, Upgrade
from core.graph.shapes import NUMPY, Broadcast, Shape, is_static
from core.graph.tensor import Tensor
from core.graph.vocabulary import Operation, Vocabulary

CONSTANT_GROWTH_BYTES = 64 * 1024
"""The largest constant that is copied for one of its readers, or written out at its broadcast size."""


@dataclass(frozen=True)
class Elementwise:
    operation: Operation
    broadcast: Broadcast = NUMPY
    states_rule: bool = False
    """Whether the node has a field that can say `none`."""


class Dialect(Vocabulary, ABC):
    stores_new_shapes: ClassVar[bool] = False
    """Whether the file can hold a `new_shape`. Elsewhere a mark is a note between two passes."""

    bodies_read_outer_values: ClassVar[bool] = True
    """Otherwise a body has only its own inputs and constants."""

    is_pinned = False
    """Whether the user has settled the inputs' sizes, so that a change may rely on them."""

    preferred_ops: frozenset[str] = frozenset()
    """Where the format has two ops for one job, those that the target takes better."""

    @cached_property
    def notes(self) -> dict[str, dict[Any, Any]]:
        """By rule: what it remembers of the nodes that it has been shown in this round."""
        return {}

    # Questions

    @abstractmethod
    def elementwise(self, node: Node) -> Elementwise | None:
        """How the node combines its operands, if it is one that broadcasts them."""

    @abstractmethod
    def has_side_effects(self, node: Node) -> bool:
        """Whether the node may matter although nobody reads it. True for an op that the dialect does not know."""

    def why_malformed(self, node: Node) -> str | None:
        """How the node breaks its op's definition, worded to follow its name: "lacks an operand"."""
        return None

    def op_name(self, node: Node) -> str | None:
        """What the report counts the node as. None for a node that only marks an input or output."""
        return node.op

    def dequantizes(self, node: Node) -> bool:
        """Whether the node turns quantized integers into real numbers."""
        return False

    def unpacks(self, node: Node) -> bool:
        """Whether the node may be what restores a weight that is stored in a smaller form."""
        return self.dequantizes(node)

    def annotation(self, value: Value) -> Hashable:
        """What gives the value's numbers their meaning besides their type, such as its quantization."""
        return None

    def seen_shape(self, node: Node, port: int) -> Shape | None:
        """The shape in which the node sees an operand. Declines if shapes do not tell how the node places it."""
        if self.stores_new_shapes and port in node.new_shapes:
            return node.new_shapes[port]
        return None if (value := node.inputs[port]) is None else value.shape

    def check_new_shape(self, shape: Shape) -> None:
        """Declines a mark that the file could not hold."""

    def check_can_reshape(self, node: Node, port: int) -> None:
        """Declines where runtimes need this operand in the form that it has."""

    def check_can_stretch(self, node: Node) -> None:
        """Declines where runtimes need the node to do its own broadcasting."""

    def may_be_resized(self, value: Value) -> bool:
        """Whether even its static sizes can change, since the format's users give a model other input sizes."""
        return False

    def stretch_once_resized(self, node: Node, operands: Sequence[Value]) -> list[int]:
        """The ports of operands that have a 1 which stays, where another operand's 1 may grow."""
        return []

    # Builders

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        """The value in another shape: a constant on its own data, anything else through a node."""
        if (tensor := rewritable_constant(value)) and is_static(shape):
            return self.derive_constant(value, tensor.reshaped(shape), "reshaped")
        return self.reshape_node(value, shape, name)

    def broadcast(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        """The value stretched to `shape` by the numpy rule. At run time, `peers` give its dynamic dimensions."""
        tensor = value.constant
        if tensor and is_static(shape):
            static = shape
            grown = tensor.mapped(lambda array: np.broadcast_to(array, static), static)
            if grown.nbytes <= CONSTANT_GROWTH_BYTES:
                return self.derive_constant(value, grown, "broadcast")
        return self.broadcast_node(value, shape, peers, name)

    def single_reshape(self, value: Value, shape: Shape, name: str, like: Node) -> Value | None:
        return self.reshape_node(value, shape, name) if is_static(shape) and 0 not in shape else None

    def derive_constant(self, original: Value, tensor: Tensor, suffix: str) -> Value:
        """A constant that stands in for `original` with other data or another shape."""
        in_graph = original.derived_from if original.graph is None else original
        return Value(f"{original.name}/{suffix}", tensor.dtype, tensor.shape, tensor, derived_from=in_graph)

    @abstractmethod
    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value: ...

    @abstractmethod
    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value: ...

    @abstractmethod
    def negate(self, value: Value, like: Node, name: str) -> Value:
        """Exactly `-1 * value`, fit to be added by a node that replaces the subtraction `like`."""

    @abstractmethod
    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        """`a + b`, with the broadcast rule, fused activation and metadata of `like`."""

    def plan_upgrade(self, version: int) -> Upgrade:
        raise Declined("this format has no operator sets")

    # Edits, for the editor alone

    def begin_editing(self) -> None:
        """Parts what the file shares between uses that a rule must be able to treat differently."""

    def set_broadcast(self, node: Node, broadcast: Broadcast) -> None:
        """Makes the node state this rule, if it has a field for one."""

    def inherit(self, new: Node, origin: Node) -> None:
        """Hands what the file notes about a node on to one that is made for it."""

    def set_opset(self, version: int) -> None:
        raise NotImplementedError


def rewritable_constant(value: Value) -> Tensor | None:
    """The value's data, if a changed version of it costs the file little: it has one reader, or is small."""
    tensor = value.constant
    if tensor and (len(value.uses) <= 1 or tensor.nbytes <= CONSTANT_GROWTH_BYTES):
        return tensor
    return None
