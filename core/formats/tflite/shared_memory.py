"""Keeps LiteRT from overwriting a tensor that is still to be read.

Its memory planner lets some operators put their result where their operand is. Before one overwrites a buffer, the
planner counts the readers of the buffer's first tensor and of its latest, but not of those between.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from core.formats.tflite.nodes import copy_of
from core.formats.tflite.roles import RESHAPING
from core.formats.tflite.tensors import stated_shape
from core.graph.edit_hooks import EditHooks
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.proposals import Rewire
from core.graph.shapes import is_static

VIEWS = (*RESHAPING, "BITCAST")
"""Their result is their first operand's buffer, unchanged."""
OVERWRITTEN_PORTS = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "DIV"), (0, 1)),
    **dict.fromkeys(("SOFTMAX", "DYNAMIC_UPDATE_SLICE"), (0,)),
}


class TfliteEditHooks(EditHooks):
    def note_new_input(self, value: Value, unread: Value) -> None:
        """The runtime ignores an inner tensor's stated shape, which may be stale, and holds an input to its own."""
        super().note_new_input(value, unread)
        if value.source:
            value.source = replace(value.source, shape=stated_shape(value.source.tensor))

    def safeguards(self, graph: Graph) -> Iterator[tuple[Node, Rewire]]:
        """Duplicates each view that is at risk. The planner counts the duplicate as a second reader of the buffer."""
        while views := _endangering_views(graph):
            for view in views:
                shared = view.operands[0]
                source = shared.producer
                if source and len(shared.uses) > 1:
                    twin = copy_of(source, source.inputs, [shared.shape], f"{source.name}/Twin", {})
                    description = f"Gave it a twin of {shared.name!r}, which LiteRT could overwrite before its last use"
                    yield view, Rewire(description, {0: twin.output})


def _endangering_views(graph: Graph) -> dict[Node, None]:
    """The views through which an operator may overwrite a tensor that another has yet to read."""
    order = {node: place for place, node in enumerate(graph.ordered())}
    found = (_endangering_view(value, node, order) for node in order for value in _overwritten_by(node))
    return dict.fromkeys(filter(None, found))


def _endangering_view(value: Value, writer: Node, order: Mapping[Node, int]) -> Node | None:
    while (view := value.producer) and is_op(view, *VIEWS):
        value = view.operands[0]
        if not _may_be_in_place(value):
            return None
        others = (reader for reader in value.readers if reader is not view)
        if any(is_op(reader, *VIEWS) or order.get(reader, math.inf) >= order[writer] for reader in others):
            return view
    return None


def _may_be_in_place(value: Value) -> bool:
    """Whether it may lie in the buffer of one of its producer's operands."""
    if (node := value.producer) is None or value.is_output:
        return False
    return node.operands[0].producer is not None if is_op(node, *VIEWS) else bool(_overwritten_by(node))


def _overwritten_by(node: Node) -> list[Value]:
    """The operands in whose place it may put its result."""
    if not is_op(node, *OVERWRITTEN_PORTS) or node.output.is_output:
        return []
    operands = filter(None, map(node.input, OVERWRITTEN_PORTS[node.op]))
    return [value for value in operands if value.producer and len(value.uses) == 1 and _may_fit(node.output, value)]


def _may_fit(result: Value, operand: Value) -> bool:
    if is_static(result.shape) and is_static(operand.shape):
        return math.prod(result.shape) == math.prod(operand.shape)
    return True
