"""What a rule may answer. Rules and dialects only propose; the editor alone changes a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from core.graph.accuracy import Bound
from core.graph.graph import Graph, Node, Value
from core.graph.shapes import Broadcast, Shape


@dataclass(frozen=True)
class Reshaped:
    """For the report: the operand at this port is now seen in another shape."""

    port: int
    shape: Shape | None
    new_shape: Shape


@dataclass(frozen=True)
class Replace:
    """The node goes, and these values stand for its outputs. None stands for an output that nobody reads."""

    values: Sequence[Value | None]
    description: str
    edges: Sequence[Reshaped] = ()
    at: Node | None = None
    """The node that goes, if that is not the one the rule was shown: the last of a pattern."""
    inlines: Graph | None = None
    """A body of the node, whose nodes and constants move out into the node's graph."""
    bound: Bound | None = None
    """Overrides the rule's bound, as for a `Rewire`."""


@dataclass(frozen=True)
class Rewire:
    """The node stays, with other operands at some ports, other marks or another broadcast rule."""

    description: str
    inputs: Mapping[int, Value | None] = field(default_factory=dict)
    new_shapes: dict[int, Shape] | None = None
    broadcast: Broadcast | None = None
    edges: Sequence[Reshaped] = ()
    at: None = None
    bound: Bound | None = None
    """Overrides the rule's bound, where an otherwise exact rule makes a runtime take another kernel."""


Proposal = Replace | Rewire


@dataclass(frozen=True)
class DropConstants:
    constants: Sequence[Value]
    description: str
    in_favour_of: Value | None = None
    """What their readers read instead."""


class Declined(Exception):  # noqa: N818 - an answer, not an error
    """Raised by a rule or a dialect: the node stays as it is, and the report gives this reason."""


class Blocked(Declined):
    """This node keeps the whole model from moving to another operator set."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(f"{node.op} {node.name!r}: {reason}")
        self.node = node


class NeedsOpset(Exception):  # noqa: N818 - an answer, not an error
    """Raised by a dialect: the result can be expressed only in a later opset."""

    def __init__(self, version: int) -> None:
        super().__init__(version)
        self.version = version


@dataclass(frozen=True)
class Upgrade:
    """Everything that must change, together, for a model to move to another operator set."""

    version: int
    description: str
    proposals: Sequence[tuple[Node, Proposal]]
