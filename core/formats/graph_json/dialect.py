"""Graph JSON's answers to the rules."""

from collections.abc import Hashable

from core.formats.graph_json.infer import broadcast_of, seen_shape
from core.formats.graph_json.layers import OPERATIONS
from core.formats.graph_json.parameters import coefficients, unknown_parameters
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.operations import Elementwise, Operation
from core.graph.parallel_axes import Axes, every_axis
from core.graph.roles import OpRoles, Role
from core.graph.shapes import Shape

_OPERATIONS = {"Reshape": Operation.RESHAPE, "Power": Operation.OTHER_UNARY}


class GraphJsonDialect(Dialect):
    stores_new_shapes = True
    op_roles = OpRoles(
        {
            Role.KEEPS_ORDER: "Reshape",
            Role.MOVES: "Broadcast Output",
            Role.CONTINUOUS: "Power",
            Role.RESHAPE: "Reshape",
        },
        size_ports={"Broadcast Reshape": slice(1, 2)},
    )

    def operation(self, node: Node) -> Operation | None:
        if node.op not in _OPERATIONS:
            return super().operation(node)
        return None if node.domain or node.new_shapes or why_not_understood(node) else _OPERATIONS[node.op]

    def elementwise(self, node: Node) -> Elementwise | None:
        if node.domain or node.op != "Eltwise":
            return None
        return Elementwise(OPERATIONS[node.attrs["operation"]], broadcast_of(node).broadcast, states_rule=True)

    def parallel_axes(self, node: Node) -> Axes | None:
        if node.domain or (node.op != "Eltwise" and node.new_shapes):
            return None
        return every_axis(node) if node.op in ("Power", "Output") else super().parallel_axes(node)

    def has_side_effects(self, node: Node) -> bool:
        return bool(node.domain) or node.op == "Output"

    def op_name(self, node: Node) -> str | None:
        if self.elementwise(node):
            return f"Eltwise({node.attrs['operation']})"
        return None if node.op == "Output" else node.op

    def signature(self, node: Node) -> Hashable | None:
        if self.has_side_effects(node) or why_not_understood(node):
            return None
        return node.op, repr(node.attrs), repr(node.new_shapes), coefficients(node)

    def annotation(self, value: Value) -> Hashable:
        return value if unknown_parameters(value) else None

    def seen_shape(self, node: Node, port: int) -> Shape | None:
        return seen_shape(node, port)


def why_not_understood(node: Node) -> str | None:
    owners: list[Node | Value] = [node, *(value for value in node.operands if value.constant)]
    for owner in owners:
        if unknown := unknown_parameters(owner):
            who = "it" if owner is node else f"its operand {owner.name!r}"
            return f"{who} has the parameter `{unknown[0]}`, whose meaning is not known here"
    return None
