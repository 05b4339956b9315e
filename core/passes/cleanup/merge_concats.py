from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Replace
from core.passes.matching import feeds_only, only_reader
from core.passes.rule import rule


@rule(
    "merge-concats", "A Concat takes in the Concats that feed it along its axis, and drops empty operands.", ("onnx",)
)
def merge_concats(node: Node, ops: Dialect) -> Replace | None:
    axis = _axis(node)
    if axis is None or _axis(only_reader(node.output)) == axis:
        return None  # A chain is merged once, from its end.
    parts: list[Value] = []
    pending = node.operands[::-1]
    while pending:
        value = pending.pop()
        if (inner := feeds_only(value, "Concat")) and _axis(inner) == axis:
            pending += inner.operands[::-1]
        elif value.shape is None or value.shape[axis : axis + 1] != (0,):
            parts.append(value)
    if not parts or parts == node.operands:
        return None
    return Replace([ops.op("Concat", parts, node.name, like=node, axis=axis)], f"Joined {len(parts)} parts at once")


def _axis(node: Node | None) -> int | None:
    axis = node.attrs.get("axis") if node and is_op(node, "Concat") else None
    return axis % node.output.rank if node and isinstance(axis, int) and node.output.rank else None
