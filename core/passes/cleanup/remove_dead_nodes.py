from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Replace
from core.passes.rule import rule


@rule("remove-dead-nodes", "Removes nodes and weights that no output depends on.", drops_unread_constants=True)
def remove_dead_nodes(node: Node, ops: Dialect) -> Replace | None:
    if any(output.uses for output in node.outputs) or ops.has_side_effects(node):
        return None
    return Replace([None] * len(node.outputs), "Nothing reads its result")
