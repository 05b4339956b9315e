"""What a format must do to its own records when the editor changes the graph."""

from collections.abc import Iterator
from copy import copy

from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Declined, Rewire, Upgrade
from core.graph.shapes import Broadcast


class EditHooks:
    def begin_editing(self) -> None:
        """Duplicates whatever the file shares between uses that rules must be able to treat differently."""

    def note_new_input(self, value: Value, unread: Value) -> None:
        """Called when a computed value becomes an input. The node that computed it now gives `unread` instead."""
        unread.source = copy(value.source)

    def note_removed_input(self, value: Value) -> None:
        """Called while the value is still in its graph."""

    def set_broadcast(self, node: Node, broadcast: Broadcast) -> None:
        """Makes the node state this rule, if it has a field for one. It may change `attrs` and fields of `source`."""

    def inherit(self, new: Node, origin: Node) -> None:
        """Copies a node's metadata to a new node that is made for it."""

    def safeguards(self, graph: Graph) -> Iterator[tuple[Node, Rewire]]:
        """Workarounds for runtime bugs that the finished graph would hit. Apply each before asking for the next."""
        return iter(())

    def plan_upgrade(self, version: int) -> Upgrade:
        raise Declined("this format has no operator sets")

    def has_op(self, node: Node, version: int) -> bool:
        """Whether that operator set has the node's op at all."""
        return True

    def set_opset(self, version: int) -> None:
        raise NotImplementedError
