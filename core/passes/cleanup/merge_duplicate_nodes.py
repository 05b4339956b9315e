from collections.abc import Hashable

from core.graph.dialect import Dialect
from core.graph.editor import can_take_name
from core.graph.graph import Node, Value
from core.graph.proposals import Replace
from core.passes.matching import is_available
from core.passes.rule import rule

_MOST_BYTES_COMPARED = 256


@rule("merge-duplicate-nodes", "Computes once what two nodes compute alike. Never random or unknown ops.")
def merge_duplicate_nodes(node: Node, ops: Dialect) -> Replace | None:
    if not node.outputs or (signature := ops.signature(node)) is None:
        return None
    seen: dict[Hashable, Node] = ops.notes.setdefault(merge_duplicate_nodes.name, {})
    key = (signature, *(_identity(value, ops) for value in node.inputs))
    twin = seen.get(key)
    # A node that was noted may since have been given other operands.
    if twin is None or twin is node or twin.graph is None or key[1:] != tuple(_identity(v, ops) for v in twin.inputs):
        seen[key] = node
        return None
    first, second = sorted((twin, node), key=lambda other: other.order)
    pairs = list(zip(second.outputs, first.outputs, strict=True))
    if not is_available(first.output, second, or_same_turn=True):
        seen[key] = node
        return None
    if any(old.is_output and not can_take_name(new, old) for old, new in pairs):
        return None
    seen[key] = first
    return Replace([new if old.name else None for old, new in pairs], f"{first.name!r} computes the same", at=second)


def _identity(value: Value | None, ops: Dialect) -> Hashable:
    tensor = value.constant if value else None
    if value is None or tensor is None or tensor.nbytes > _MOST_BYTES_COMPARED:
        return value
    return tensor.dtype, tensor.shape, tensor.array().tobytes(), ops.annotation(value)
