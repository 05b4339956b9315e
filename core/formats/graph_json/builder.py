"""Builds what rules ask for from the layers of graph JSON."""

from collections.abc import Collection, Sequence
from typing import Any

from core.formats.graph_json.dialect import why_not_understood
from core.formats.graph_json.infer import infer, resolve
from core.formats.graph_json.layers import OPERATIONS, PARAMS, Record
from core.formats.graph_json.parameters import COEFF, coefficients, unknown_parameters
from core.graph.builder import (
    Builder,
)
from core.graph.edit_hooks import EditHooks
from core.graph.graph import Node, Value
from core.graph.operations import Operation
from core.graph.proposals import Declined
from core.graph.shapes import Broadcast, Shape, show


class GraphJsonBuilder(Builder):
    def binary(self, operation: Operation, a: Value, b: Value, like: Node, name: str, is_last: bool = True) -> Value:
        _check_understood(like)
        if set(coefficients(like) or ()) - {1}:
            raise Declined(f"it weighs its operands by `{COEFF}`")
        spelt = next(spelt for spelt, known in OPERATIONS.items() if known is operation)
        return _layer("Eltwise", [a, b], name, {"operation": spelt}).output

    def rebuild(self, node: Node, inputs: Sequence[Value | None], shape: Shape | None, name: str) -> Value:
        _check_understood(node)
        return _layer(node.op, [value for value in inputs if value], name, node.source.layer.get("params") or {}).output

    def check_new_shape(self, shape: Shape) -> None:
        if shape.count(None) > 1 or (None in shape and 0 in shape):
            raise Declined(f"the shape {show(shape)} cannot be written with one -1; give its dynamic dimensions names")

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        if value.constant:
            shape = resolve(value.shape, shape, f"The new shape of {value.name!r}")
        build = self.reshape_node if unknown_parameters(value) else super().reshape
        return build(value, shape, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        self.check_new_shape(shape)
        return _layer("Reshape", [value], name, {"shape": written(shape)}, shared=True).output

    def _broadcast_constant(self, value: Value, shape: Shape, peers: Sequence[Value]) -> Value | None:
        return None if unknown_parameters(value) else super()._broadcast_constant(value, shape, peers)

    def _broadcast_node(
        self, value: Value, shape: Shape, peers: Sequence[Value], name: str, preferred_ops: Collection[str]
    ) -> Value:
        if None in shape:
            raise Declined(
                f"the output's shape {show(shape)} is known only at run time; give equal dimensions one name"
            )
        return _layer("Broadcast", [value], name, {"shape": list(shape)}, shared=True).output

    def _negate_unquantized(self, value: Value, like: Node, name: str) -> Value:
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


class GraphJsonEditHooks(EditHooks):
    def note_new_input(self, value: Value, unread: Value) -> None:
        assert unread.producer is not None
        value.position, unread.producer.name = unread.producer.position, unread.name
        fields = {"name": value.name, "type": "Input", "shape": written(value.shape or ()), "dtype": str(value.dtype)}
        value.source = Record(fields)

    def set_broadcast(self, node: Node, broadcast: Broadcast) -> None:
        params = {key: value for key, value in node.source.layer["params"].items() if key != "axis"}
        node.source.layer = node.source.layer | {"params": params | {"auto_broadcast": str(broadcast.rule)}}
        node.attrs |= {"auto_broadcast": broadcast.rule, "axis": None}


def _check_understood(node: Node) -> None:
    if reason := why_not_understood(node):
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
