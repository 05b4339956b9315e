"""Finds the refusals that pinning the inputs' shapes would cure."""

from core.graph.graph import Node
from core.graph.model import Model
from core.graph.operations import Operation
from core.graph.shapes import is_static


def pinning_remedy(model: Model) -> str | None:
    """None if no input is dynamic."""
    dynamic = ", ".join(repr(v.name) for graph in model.entries() for v in graph.inputs if not is_static(v.shape))
    return f"Pin {dynamic} with `input_shapes` or `dims`." if dynamic else None


def has_dynamic_shapes(node: Node) -> bool:
    return any(value.name and not is_static(value.shape) for value in (*node.operands, *node.outputs))


def nodes_that_compute_sizes(model: Model) -> set[Node]:
    """The nodes that read a dynamic shape, or a value computed from one.

    Pinning folds them or gives them a constant.
    """
    only_sizes: set[Node | None] = set()
    found = set()
    for node in (node for graph in model.graphs() for node in graph.ordered()):
        from_sizes = [value.producer in only_sizes for value in node.operands if not value.constant]
        reads_a_shape = model.dialect.operation(node) is Operation.SHAPE and has_dynamic_shapes(node)
        if reads_a_shape or any(from_sizes):
            found.add(node)
            if reads_a_shape or all(from_sizes):
                only_sizes.add(node)
    return found
