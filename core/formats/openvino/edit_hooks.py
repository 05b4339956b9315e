"""What the editor's changes mean for the layers of IR 10 and 11."""

from core.formats.openvino.ops import AXIS, RULE, can_disable_broadcast, states_rule
from core.formats.openvino.runtime_info import copy_runtime_info, hints_of
from core.graph.edit_hooks import EditHooks
from core.graph.graph import Node, Value
from core.graph.shapes import (
    NUMPY,
    Broadcast,
    BroadcastRule,
)


class OpenVinoEditHooks(EditHooks):
    def note_new_input(self, value: Value, unread: Value) -> None:
        """The port, which has the tensor's names, goes to the input alone."""
        assert unread.producer is not None
        value.position = unread.producer.position

    def inherit(self, new: Node, origin: Node) -> None:
        # A layer with an id is a copy of one in the file, and already has its `rt_info`.
        if not new.source.element.get("id"):
            copy_runtime_info(origin.source.element, new.source.element)
        if new.shared_as is not None:
            new.shared_as = new.shared_as, hints_of(new.source.element)

    def set_broadcast(self, node: Node, broadcast: Broadcast) -> None:
        if states_rule(node):
            if broadcast.rule is BroadcastRule.NONE and not can_disable_broadcast(node):
                broadcast = NUMPY
            node.attrs.pop(AXIS, None)
            node.attrs[RULE] = str(broadcast.rule)
            if broadcast.rule is BroadcastRule.PDPD:
                node.attrs[AXIS] = str(broadcast.axis)
