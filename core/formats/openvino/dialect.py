"""The answers of IR 10 and 11 to the rules."""

from collections.abc import Hashable, Sequence

from core.formats.openvino.element_types import is_float, is_opaque
from core.formats.openvino.malformed import why_malformed
from core.formats.openvino.ops import (
    PRELU,
    RANDOM,
    RESHAPING,
    STATEFUL,
    WITH_BROADCAST_RULE,
    can_disable_broadcast,
    stated_broadcast,
    states_rule,
)
from core.formats.openvino.parallel_axes import parallel_axes, ports_into
from core.formats.openvino.prelu import check_slope, slope_placement
from core.formats.openvino.resizing import Dependence, Dependences, has_fixed_target
from core.formats.openvino.roles import ROLES
from core.formats.openvino.runtime_info import hints_of, layer_of_origin
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.operations import Choice, Elementwise, Operation
from core.graph.parallel_axes import Axes, BodyPorts
from core.graph.proposals import Declined
from core.graph.shapes import (
    BroadcastRule,
    Shape,
    same_shape,
)

_OPERATIONS = {**dict.fromkeys(RESHAPING, Operation.RESHAPE), "ShapeOf": Operation.SHAPE}


class OpenVinoDialect(Dialect):
    op_roles = ROLES
    bodies_read_outer_values = False

    def __init__(self, dependences: Dependences) -> None:
        self._dependences = dependences
        self._is_pinned = False

    def settle_sizes(self) -> None:
        self._is_pinned = True

    def operation(self, node: Node) -> Operation | None:
        operation = None if node.domain else _OPERATIONS.get(node.op)
        if operation is None:
            return super().operation(node)
        if why_malformed(node) or hints_of(node.source.element):
            return None
        # A reshape whose target follows its operand's sizes may be a no-op, or undo another, only at the current sizes.
        if operation is Operation.RESHAPE and self.may_be_resized(node.output):
            return operation if has_fixed_target(node) or all(map(has_fixed_target, node.output.readers)) else None
        return operation

    def elementwise(self, node: Node) -> Elementwise | None:
        if is_op(node, *PRELU):
            return Elementwise(Operation.PRELU, slope_placement(node))
        if states_rule(node):
            return Elementwise(
                WITH_BROADCAST_RULE[node.op], stated_broadcast(node), states_rule=can_disable_broadcast(node)
            )
        return None

    def choice(self, node: Node) -> Choice | None:
        axis = str(node.attrs.get("axis"))
        is_choice = is_op(node, "TopK") and len(node.outputs) == 2 and axis.removeprefix("-").isdecimal()
        return Choice(node.outputs[1], int(axis)) if is_choice else None

    def parallel_axes(self, node: Node) -> Axes | None:
        return super().parallel_axes(node) or parallel_axes(node)

    def ports_into(self, node: Node, body: Graph) -> BodyPorts | None:
        return ports_into(node, body)

    def has_side_effects(self, node: Node) -> bool:
        inner = (other for body in node.subgraphs for other in body.nodes)
        return bool(node.domain) or node.op in (*STATEFUL, *RANDOM) or any(map(self.has_side_effects, inner))

    def why_malformed(self, node: Node) -> str | None:
        return why_malformed(node)

    def signature(self, node: Node) -> Hashable | None:
        has_notes = node.source.element.find("rt_info") is not None
        if has_notes or node.subgraphs or self.has_side_effects(node) or any(map(is_opaque, node.operands)):
            return None
        return self._scope_of(node), node.op, node.source.element.get("version"), *sorted(node.attrs.items())

    def _scope_of(self, node: Node) -> Hashable:
        return None if self.bodies_read_outer_values else node.graph

    def annotation(self, value: Value) -> Hashable:
        return hints_of(layer_of_origin(value))

    def unpacks(self, node: Node) -> bool:
        return self.quantizes(node) or (is_op(node, "Convert") and is_float(node.output))

    def quantizes(self, node: Node) -> bool:
        return is_op(node, "FakeQuantize", "FakeConvert")

    def seen_shape(self, node: Node, port: int) -> Shape | None:
        """Declines where the shapes do not tell how the node places its operands."""
        if is_op(node, *PRELU):
            check_slope(node)
        elif is_op(node, "Select") and stated_broadcast(node).rule is BroadcastRule.PDPD:
            condition, then, _ = node.operands
            if not same_shape(condition.shape, then.shape):
                raise Declined("under the pdpd rule a Select places its condition by the second operand, not the first")
        return super().seen_shape(node, port)

    def may_be_resized(self, value: Value) -> bool:
        return not self._is_pinned and self._dependences.of(value) is not Dependence.NOTHING

    def broadcast_ports_if_resized(self, node: Node, operands: Sequence[Value]) -> list[int]:
        stops_broadcasting = states_rule(node) and can_disable_broadcast(node)
        return self._dependences.with_ones_that_stay(operands) if stops_broadcasting and not self._is_pinned else []
