"""Infers what ports do not state: whether one without dimensions is a scalar, and which dynamic sizes are equal."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count

from core.formats.openvino.document import integer
from core.formats.openvino.ops import KEEP_SHAPE, stated_broadcast, states_rule
from core.graph.contents import ints_in
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.shapes import ANONYMOUS, NUMPY, BroadcastError, Shape, is_static, output_shape

_RANK_BY_VALUES = ("Squeeze", "Unsqueeze", "StridedSlice")
_RANK_BY_RANKS = ("Gather", "GatherND", "MatMul", "Einsum")


def is_scalar(node: Node, index: int) -> bool:
    """Whether an output without dimensions has rank 0. OpenVINO writes an unknown rank in the same way."""
    shapes = [value.shape for value in node.operands]
    if node.domain or None in shapes:
        return False
    if node.subgraphs:
        return all(_body_gives_scalar(node, body, index) for body in node.subgraphs)
    if node.op == "ReadValue":
        return not node.attrs.get("variable_shape", "" if shapes else "...")
    if node.op in _RANK_BY_VALUES or node.op.startswith("Reduce"):
        sizes_suffice = node.op != "Squeeze" or is_static(shapes[0] if shapes else None)
        return sizes_suffice and all(value.constant for value in node.operands[1:])
    return node.op in _RANK_BY_RANKS or all(map(is_static, shapes))


def _body_gives_scalar(node: Node, body: Graph, index: int) -> bool:
    tag = body.source.element.tag.replace("body", "port_map")
    # Releases have counted `external_port_id` from different starts, but always in the outputs' order.
    mapped = sorted(
        (port, entry.get("internal_layer_id", ""))
        for entry in node.source.element.iterfind(f"{tag}/output")
        if (port := integer(entry.get("external_port_id"))) is not None and port >= 0
    )
    scalars = {result.element.get("id") for result in body.source.results if result.value.shape == ()}
    return len(mapped) == len(node.outputs) and mapped[index][1] in scalars


def name_dynamic_dims(graphs: Iterable[Graph]) -> None:
    """Gives every dynamic dimension a name, and the same one to those that are certainly equal."""
    fresh = (f"{ANONYMOUS}{number}" for number in count())

    def name(value: Value, known: Shape | None) -> None:
        if value.shape is not None:
            known = known if known is not None and len(known) == len(value.shape) else (None,) * len(value.shape)
            value.shape = tuple(
                dim if isinstance(dim, int) else other if isinstance(other, str) else next(fresh)
                for dim, other in zip(value.shape, known, strict=True)
            )

    for graph in graphs:
        for value in graph.inputs:
            name(value, None)
        for node in graph.ordered():
            for value in node.outputs:
                if not is_static(value.shape):
                    name(value, _from_operands(node))


def _from_operands(node: Node) -> Shape | None:
    shapes = [value.shape for value in node.operands if value.shape is not None]
    if not shapes or len(shapes) != len(node.inputs):
        return None
    if is_op(node, *KEEP_SHAPE):
        return shapes[0]
    with suppress(BroadcastError):
        if states_rule(node):
            return output_shape(shapes, stated_broadcast(node))
        if is_op(node, "Broadcast") and len(shapes) > 1 and (target := _target_shape(node.operands[1])) is not None:
            both_ways = node.attrs.get("mode", "").lower() == "bidirectional"
            return output_shape([shapes[0], target], NUMPY) if both_ways else target
    return None


def _target_shape(target: Value) -> Shape | None:
    if (measure := target.producer) and is_op(measure, "ShapeOf") and measure.operands:
        return measure.operands[0].shape
    return None if (sizes := ints_in(target)) is None else tuple(sizes)
