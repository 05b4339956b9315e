"""Which nodes one model has added, removed and changed."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from core.graph.graph import Node, Value
from core.graph.model import Model
from core.graph.proposals import Declined
from core.report.comparison import Comparison, NodeDifference

_Key = tuple[str, str, int]


def note_node_differences(first: Model, second: Model, found: Comparison) -> None:
    before, after = _by_name(first), _by_name(second)
    found.added = [_difference(key, node, second) for key, node in after.items() if key not in before]
    found.removed = [_difference(key, node, first) for key, node in before.items() if key not in after]
    for key, node in before.items():
        if key in after and (what := list(dict.fromkeys(_changes(node, after[key], first, second)))):
            found.changed.append(_difference(key, after[key], second, what))


def _by_name(model: Model) -> dict[_Key, Node]:
    """Nodes that share a name are paired in their order."""
    seen: Counter[tuple[str, str]] = Counter()
    nodes = {}
    for graph in model.graphs():
        for node in filter(model.dialect.op_name, graph.ordered()):
            seen[graph.name, node.name] += 1
            nodes[graph.name, node.name, seen[graph.name, node.name]] = node
    return nodes


def _difference(key: _Key, node: Node, model: Model, what: list[str] | None = None) -> NodeDifference:
    return NodeDifference(graph=key[0], name=node.name, op=model.dialect.op_name(node) or node.op, what=what or [])


def _changes(old: Node, new: Node, first: Model, second: Model) -> Iterator[str]:
    if (old.domain, old.op) != (new.domain, new.op):
        yield "op"
    elif not old.subgraphs and repr(sorted(old.attrs.items())) != repr(sorted(new.attrs.items())):
        yield "attributes"
    if len(old.inputs) != len(new.inputs):
        yield "inputs"
    for a, b in zip(old.inputs, new.inputs, strict=False):
        if a and b and a.constant and b.constant:
            is_same = first.dialect.quantization(a) == second.dialect.quantization(b) and _hold_the_same(a, b)
            yield from () if is_same else ("weights",)
        elif (a and a.name) != (b and b.name):
            yield "inputs"


def _hold_the_same(a: Value, b: Value) -> bool:
    assert a.constant and b.constant
    if (a.constant.dtype, a.constant.shape) != (b.constant.dtype, b.constant.shape):
        return False
    try:
        first, second = (np.ascontiguousarray(t.array()).reshape(-1).view(np.uint8) for t in (a.constant, b.constant))
        return np.array_equal(first, second)
    except Declined:  # A type that NumPy lacks.
        return True
