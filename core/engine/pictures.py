"""Notes the nodes around a change, before and after it, for the report to draw."""

from collections.abc import Collection, Sequence
from itertools import islice

from core.base.change import Picture, Sketch, SketchEdge, SketchNode, SketchRole
from core.graph.dialect import Dialect
from core.graph.editor import Edit
from core.graph.graph import Node, Value
from core.graph.shapes import show

_MOST_NODES = 10
_MOST_OF_ONE_OP = 3
_MOST_OPERANDS = 3
_MOST_READERS = 2
_OUTPUT = "Output"

_Item = Node | Value
"""A value stands for itself if no node makes it: a constant or an input."""


class PictureTaker:
    """Create it before the edit, and call `picture` after it."""

    def __init__(self, node: Node, going: Sequence[Node], dialect: Dialect) -> None:
        self._dialect = dialect
        self._node = node
        self._ports = [use for value in node.outputs for use in islice(value.uses, _MOST_READERS)][:_MOST_READERS]
        self._before = self._sketch(going)

    def picture(self, edit: Edit) -> Picture:
        after = self._sketch([node for node in (self._node, *edit.wanted_names) if node.graph is not None])
        modified = set(edit.modified)
        return Picture(
            before=_with_roles(*self._before, set(edit.removed), "removed", modified),
            after=_with_roles(*after, set(edit.added), "added", modified),
        )

    def _sketch(self, nodes: Sequence[Node]) -> tuple[list[tuple[str, str]], list[SketchEdge], int]:
        by_op: dict[str, list[Node]] = {}
        for node in nodes:
            by_op.setdefault(node.op, []).append(node)
        concerned, nodes = (
            len(nodes),
            [node for alike in by_op.values() for node in alike[:_MOST_OF_ONE_OP]][:_MOST_NODES],
        )
        items: dict[_Item, int] = {node: index for index, node in enumerate(nodes)}
        edges: dict[tuple[int, int], SketchEdge] = {}
        ports = [(node, port) for node in nodes for port in range(min(len(node.inputs), _MOST_OPERANDS))]
        for reader, port in (*ports, *self._ports):
            if (value := reader.input(port)) is None:
                continue
            ends = items.setdefault(value.producer or value, len(items)), items.setdefault(reader, len(items))
            new_shape = show(reader.new_shapes[port]) if port in reader.new_shapes else None
            edges.setdefault(ends, SketchEdge(*ends, "?" if value.shape is None else show(value.shape), new_shape))
        return [self._label(item) for item in items], list(edges.values()), concerned - len(nodes)

    def _label(self, item: _Item) -> tuple[str, str]:
        if isinstance(item, Value):
            return item.name, "Constant" if item.constant else "Input"
        if item.is_sink:
            port = next(port for reader, port in self._ports if reader is item)
            value = item.input(port)
            return value.name if value else "", _OUTPUT
        return item.name, self._dialect.op_name(item) or item.op


def _with_roles(
    labels: list[tuple[str, str]],
    edges: list[SketchEdge],
    omitted: int,
    named: Collection[str],
    role: SketchRole,
    modified: Collection[str],
) -> Sketch:
    def role_of(name: str, op: str) -> SketchRole:
        # An output may have the name of the node that makes it.
        return "same" if op == _OUTPUT else role if name in named else "modified" if name in modified else "same"

    return Sketch(nodes=[SketchNode(name, op, role_of(name, op)) for name, op in labels], edges=edges, omitted=omitted)
