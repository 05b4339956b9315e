"""Decides how far the shapes that a file states can be believed, and which dynamic dimensions are equal.

The runtime computes every inner shape anew and ignores the stated ones. So a derived dimension outranks a stated one,
and once a stated shape has proved too narrow, those computed from it are doubted too.
"""

from collections.abc import Iterator, Sequence

from core.formats.tflite.ops import SIZED_BY_DATA
from core.formats.tflite.shape_rules import derive, rank_depends_on_sizes
from core.formats.tflite.tensors import signature_of
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.shapes import ANONYMOUS, Shape, is_static


def refine_shapes(graphs: Sequence[Graph]) -> None:
    """`graphs` are all of the file's, in its order."""
    refiner = _Refiner(graphs)
    while True:
        for graph in graphs:
            refiner.refine(graph)
        flows = [flow for graph in graphs for node in graph.nodes for flow in _flows(node, graphs)]
        widened = [refiner.make_room(receiver, given.shape) for given, receiver in flows]
        if not any(widened):
            return


class _Refiner:
    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._stated = {value: value.shape for graph in graphs for value in graph.values()}
        self._widened: set[Value] = set()
        self._doubted: set[Value] = set()
        self._doubted_sizes: set[Value] = set()
        """The values whose elements are computed from a doubted shape, and which may set other tensors' sizes."""

    def refine(self, graph: Graph) -> None:
        # Some tools make the inputs dynamic, and leave the other tensors as they were.
        inner = [self._stated[value] for node in graph.nodes for value in node.outputs]
        is_stale = all(shape is None or is_static(shape) for shape in inner)
        for value in graph.inputs:
            value.shape = _named(self._stated[value], value, graph)
            if value in self._widened or (is_stale and value.shape is not None and not is_static(value.shape)):
                self._doubted.add(value)
        for node in graph.nodes:
            derived = derive(node)
            for value in node.outputs:
                stated = self._stated[value]
                shape = _overlaid(self._believable(node, stated), derived)
                if value in self._widened or not _covers(stated, shape):
                    self._doubted.add(value)
                if self._passes_on_doubted_sizes(node):
                    self._doubted.add(value)
                    self._doubted_sizes.add(value)
                value.shape = _named(shape, value, graph)

    def _passes_on_doubted_sizes(self, node: Node) -> bool:
        sources = self._doubted if is_op(node, "SHAPE", "RANK") else self._doubted_sizes
        # A RESHAPE's target says how its numbers are laid out, and adds none to them.
        return not sources.isdisjoint(node.operands[:1] if is_op(node, "RESHAPE") else node.operands)

    def _believable(self, node: Node, stated: Shape | None) -> Shape | None:
        doubted = [value for value in node.operands if value in self._doubted]
        if stated is None or rank_depends_on_sizes(node) or any(value.shape is None for value in doubted):
            return None
        return (None,) * len(stated) if doubted or (is_op(node, *SIZED_BY_DATA) and is_static(stated)) else stated

    def make_room(self, receiver: Value, shape: Shape | None) -> bool:
        """Widens the receiver's stated shape to cover this one. False if it already did."""
        stated = self._stated[receiver]
        if stated is None or _covers(stated, shape):
            return False
        self._widened.add(receiver)
        self._stated[receiver] = None
        if shape is not None and len(shape) == len(stated):
            self._stated[receiver] = tuple(a if a == b else None for a, b in zip(stated, shape, strict=True))
        return True


def _flows(node: Node, graphs: Sequence[Graph]) -> Iterator[tuple[Value, Value]]:
    """The tensors that a call hands into its subgraphs and out again, each with the one that receives it."""

    def called(*fields: str) -> list[Graph]:
        return [graphs[node.attrs[field]] for field in fields if field in node.attrs]

    def pairs(given: Sequence[Value | None], receivers: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
        return ((value, receiver) for value, receiver in zip(given, receivers, strict=False) if value)

    for body in called("thenSubgraphIndex", "elseSubgraphIndex", "decompositionSubgraphIndex"):
        yield from pairs(node.inputs[node.op == "IF" :], body.inputs)
        yield from pairs(body.outputs, node.outputs)
    for body in called("bodySubgraphIndex"):
        for receivers in (body.inputs, node.outputs, *(test.inputs for test in called("condSubgraphIndex"))):
            yield from pairs(node.inputs, receivers)
            yield from pairs(body.outputs, receivers)


def _covers(stated: Shape | None, shape: Shape | None) -> bool:
    """Whether every tensor that can have `shape` fits the stated one."""
    wide, narrow = signature_of(stated), signature_of(shape)
    if wide is None or narrow is None:
        return wide is None
    return len(wide) == len(narrow) and all(a in (-1, b) for a, b in zip(wide, narrow, strict=True))


def _overlaid(stated: Shape | None, derived: Shape | None) -> Shape | None:
    if derived is None or stated is None or len(stated) != len(derived):
        return stated if derived is None else derived
    return tuple(old if new is None else new for old, new in zip(stated, derived, strict=True))


def _named(shape: Shape | None, value: Value, graph: Graph) -> Shape | None:
    """Gives each dimension that is still unknown a name of its own."""
    prefix = f"{ANONYMOUS}{graph.source.index}.{value.position}"
    return shape and tuple(f"{prefix}.{axis}" if dim in (None, ANONYMOUS) else dim for axis, dim in enumerate(shape))
