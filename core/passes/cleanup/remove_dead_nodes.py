from collections.abc import Iterator

from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node
from core.graph.proposals import DropConstants, Replace
from core.passes.rule import rule


def _unread_constants(root: Graph, ops: Dialect) -> Iterator[DropConstants]:
    for graph in root.with_bodies():
        if unread := [value for value in graph.constants if not value.uses]:
            yield DropConstants(unread, "Nothing reads these constants")


@rule("remove-dead-nodes", "Removes nodes and weights that no output depends on.", for_constants=_unread_constants)
def remove_dead_nodes(node: Node, ops: Dialect) -> Replace | None:
    if any(output.uses for output in node.outputs) or ops.has_side_effects(node):
        return None
    return Replace([None] * len(node.outputs), "Nothing reads its result")
