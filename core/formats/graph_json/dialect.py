"""Graph JSON's answers to the passes."""

from collections.abc import Hashable, Sequence
from typing import Any

from core.formats.graph_json.infer import broadcast_of, infer, resolve, seen_shape
from core.formats.graph_json.layers import OPERATIONS, PARAMS, Record
from core.formats.graph_json.parameters import COEFF, coefficients, unknown_parameters
from core.graph.dialect import Dialect, Elementwise
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Broadcast, Shape, show
from core.graph.vocabulary import Kind, Operation

_KINDS = {"Reshape": Kind.RESHAPE, "Power": Kind.POINTWISE}


class GraphJsonDialect(Dialect):
    stores_new_shapes = True

    def elementwise(self, node: Node) -> Elementwise | None:
        if node.domain or node.op != "Eltwise":
            return None
        return Elementwise(OPERATIONS[node.attrs["operation"]], broadcast_of(node).broadcast, states_rule=True)

    def has_side_effects(self, node: Node) -> bool:
        return bool(node.domain) or node.op == "Output"

    def op_name(self, node: Node) -> str | None:
        if self.elementwise(node):
            return f"Eltwise({node.attrs['operation']})"
        return None if node.op == "Output" else node.op

    def kind(self, node: Node) -> Kind | None:
        return None if node.domain or node.new_shapes or _why_not_understood(node) else _KINDS.get(node.op)

    def signature(self, node: Node) -> Hashable | None:
        if self.has_side_effects(node) or _why_not_understood(node):
            return None
        return node.op, repr(node.attrs), repr(node.new_shapes), coefficients(node)

    def annotation(self, value: Value) -> Hashable:
        return value if unknown_parameters(value) else None

    def binary(self, operation: Operation, a: Value, b: Value, like: Node, name: str, is_last: bool = True) -> Value:
        _check_understood(like)
        if set(coefficients(like) or ()) - {1}:
            raise Declined(f"it weighs its operands by `{COEFF}`")
        spelt = next(spelt for spelt, known in OPERATIONS.items() if known is operation)
        return _layer("Eltwise", [a, b], name, {"operation": spelt}).output

    def rebuild(self, node: Node, inputs: Sequence[Value | None], shape: Shape | None, name: str) -> Value:
        _check_understood(node)
        return _layer(node.op, [value for value in inputs if value], name, node.source.layer.get("params") or {}).output

    def seen_shape(self, node: Node, port: int) -> Shape | None:
        return seen_shape(node, port)

    def check_new_shape(self, shape: Shape) -> None:
        if shape.count(None) > 1 or (None in shape and 0 in shape):
            raise Declined(f"the shape {show(shape)} cannot be written with one -1; give its dynamic dimensions names")

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        if value.constant:
            shape = resolve(value.shape, shape, f"The new shape of {value.name!r}")
        build = self.reshape_node if unknown_parameters(value) else super().reshape
        return build(value, shape, name)

    def broadcast(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        build = self.broadcast_node if unknown_parameters(value) else super().broadcast
        return build(value, shape, peers, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        self.check_new_shape(shape)
        return _layer("Reshape", [value], name, {"shape": written(shape)}, shared=True).output

    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        if None in shape:
            raise Declined(
                f"the output's shape {show(shape)} is known only at run time; give equal dimensions one name"
            )
        return _layer("Broadcast", [value], name, {"shape": list(shape)}, shared=True).output

    def negate(self, value: Value, like: Node, name: str) -> Value:
        _check_understood(like)
        dtype = like.output.dtype
        if dtype is not None and dtype.kind in "ub":
            raise Declined(f"{dtype} has no -1, and wrapping around is not the same on every device")
        return _layer("Power", [value], name, {"power": 1, "scale": -1, "shift": 0}).output

    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        record: Record = like.source
        total = _layer("Eltwise", [a, b], name, record.layer["params"] | {"operation": "sum"}, like=like)
        total.source = Record(record.layer | {"params": total.source.layer["params"]}, dict(record.edges))
        return total.output

    def set_broadcast(self, node: Node, broadcast: Broadcast) -> None:
        params = {key: value for key, value in node.source.layer["params"].items() if key != "axis"}
        node.source.layer = node.source.layer | {"params": params | {"auto_broadcast": str(broadcast.rule)}}
        node.attrs |= {"auto_broadcast": broadcast.rule, "axis": None}


def _why_not_understood(node: Node) -> str | None:
    owners: list[Node | Value] = [node, *(value for value in node.operands if value.constant)]
    for owner in owners:
        if unknown := unknown_parameters(owner):
            who = "it" if owner is node else f"its operand {owner.name!r}"
            return f"{who} has the parameter `{unknown[0]}`, whose meaning is not known here"
    return None


def _check_understood(node: Node) -> None:
    if reason := _why_not_understood(node):
        raise Declined(reason)


def written(shape: Shape) -> list[int | str]:
    return [-1 if dim is None else dim for dim in shape]


def _layer(
    kind: str, inputs: list[Value], name: str, params: dict[str, Any], like: Node | None = None, shared: bool = False
) -> Node:
    record = Record({"name": name, "type": kind, "params": params})
    node = Node(kind, name, list(inputs), [Value(name)], "", dict(PARAMS[kind].model_validate(params)), record)
    node.new_shapes = dict(like.new_shapes) if like else {}
    node.shared_as = tuple(params["shape"]) if shared else None
    infer(node)
    return node
