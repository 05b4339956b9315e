from collections.abc import Iterator

from core.engine.context import Context
from core.engine.rule import Stage, rule
from core.graph.graph import Graph, Node
from core.graph.proposals import DropConstants, Replace


def _unread_constants(root: Graph, ctx: Context) -> Iterator[DropConstants]:
    for graph in root.with_bodies():
        if unread := [value for value in graph.constants if not value.uses]:
            yield DropConstants(unread, "Nothing reads these constants")


@rule(
    "remove-dead-nodes",
    "Removes nodes and weights that no output depends on.",
    on=None,
    stage=Stage.PRUNE,
    for_constants=_unread_constants,
    examples=["unread = x[2, 3] * w[3]; x + x"],
)
def remove_dead_nodes(node: Node, ctx: Context) -> Replace | None:
    for output in node.outputs:
        if output.uses:
            return None
    if ctx.ops.has_side_effects(node):
        return None
    return Replace([None] * len(node.outputs), "Nothing reads its result")
