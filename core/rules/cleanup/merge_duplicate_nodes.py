from collections.abc import Hashable

from core.engine.context import Context
from core.engine.matching import (
    can_stand_for,
    is_in_scope,
    operand_identities,
)
from core.engine.rule import Stage, rule
from core.graph.graph import Node
from core.graph.proposals import Replace


@rule(
    "merge-duplicate-nodes",
    "Computes once what two nodes compute alike. Never random or unknown ops.",
    stage=Stage.CLEAN_UP,
    on=None,
    refines_shapes=True,
    after=("remove-no-ops",),
    examples=["(x[2, 3] + y[2, 3]) * (x + y)"],
)
def merge_duplicate_nodes(node: Node, ctx: Context) -> Replace | None:
    if not node.outputs or (signature := ctx.ops.signature(node)) is None:
        return None
    seen: dict[Hashable, Node] = ctx.memory[merge_duplicate_nodes.name]
    key = (signature, operand_identities(node, ctx.ops))
    twin = seen.get(key)
    # A node that was noted may since have been given other operands.
    if twin is None or twin is node or twin.graph is None or key[1] != operand_identities(twin, ctx.ops):
        seen[key] = node
        return None
    first, second = sorted((twin, node), key=lambda other: other.order)
    pairs = list(zip(second.outputs, first.outputs, strict=True))
    if not is_in_scope(first.output, second):
        seen[key] = node
        return None
    if not all(can_stand_for(new, old) for old, new in pairs):
        return None
    seen[key] = first
    return Replace([new if old.name else None for old, new in pairs], f"{first.name!r} computes the same", at=second)
