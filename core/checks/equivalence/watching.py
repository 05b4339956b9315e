"""Chooses the inner tensors to compare."""

from collections.abc import Collection, Sequence

from core.checks.equivalence.values import known_bytes
from core.engine.steps import Step
from core.graph.graph import Graph
from core.graph.model import Model

_WATCHED_BYTES = 768 << 20
MOST_WATCHED = 5000
"""onnxruntime's time grows with the square of the number of outputs."""
_GUESSED_DYNAMIC_SIZE = 16


def changed_tensors(rewritten: Model, entry: Graph, steps: Sequence[Step]) -> set[str]:
    """The tensors that the rewritten model computes in a new way."""
    graphs = [graph for graph in rewritten.roots if graph.name == entry.name]
    computed = {value.name for graph in graphs for node in graph.nodes for value in node.outputs}
    return computed & {name for step in steps if step.root == entry.name for name in step.visible}


def thinned(model: Model, entry: Graph, names: Collection[str], is_limited: bool = True) -> list[str]:
    """The inner tensors of these names in running order, or an even selection if they are too large or too many."""
    values = [
        value
        for node in entry.ordered()
        for value in node.outputs
        if value.name in names and not value.is_output and model.can_watch(value)
    ]
    size = sum(known_bytes(value, _GUESSED_DYNAMIC_SIZE) for value in values)
    stride = 1 + max(size // _WATCHED_BYTES, len(values) // MOST_WATCHED) if is_limited else 1
    return [value.name for value in values[::stride]]
