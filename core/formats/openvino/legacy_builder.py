"""Builds what rules ask for from the layers of old IR, up to version 7."""

from collections.abc import Collection, Sequence

from core.formats.openvino.element_types import precision_of
from core.formats.openvino.layers import layer, layer_like, successor_name, typed_like
from core.graph.builder import (
    Builder,
)
from core.graph.graph import Node, Value
from core.graph.proposals import Declined
from core.graph.shapes import Shape, is_static, pad_left, show


class LegacyBuilder(Builder):
    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        build = self.reshape_node if value.dtype is None else super().reshape
        return build(value, shape, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        attrs = {"dim": ",".join(map(str, _sizes(shape)))}
        return layer("Reshape", [value], typed_like(value, name, shape), attrs, opset=None, shared_as=shape)

    def _broadcast_constant(self, value: Value, shape: Shape, peers: Sequence[Value]) -> Value | None:
        return None if value.dtype is None else super()._broadcast_constant(value, shape, peers)

    def _broadcast_node(
        self, value: Value, shape: Shape, peers: Sequence[Value], name: str, preferred_ops: Collection[str]
    ) -> Value:
        """Tile, one axis at a time: unlike Broadcast, every version has it."""
        full, current = _sizes(shape), pad_left(_sizes(value.shape), len(shape))
        if current != value.shape:
            value = self.reshape_node(value, current, f"{name}/Reshape")
        for axis, size in enumerate(full):
            if current[axis] != size:
                current = (*current[:axis], size, *current[axis + 1 :])
                output = typed_like(value, name if current == full else f"{name}/axis{axis}", current)
                attrs = {"axis": str(axis), "tiles": str(size)}
                value = layer("Tile", [value], output, attrs, opset=None, shared_as=current)
        return value

    def _negate_unquantized(self, value: Value, like: Node, name: str) -> Value:
        if like.attrs.get("coeff"):
            raise Declined("it has `coeff`, which a sum applies and a subtraction may not")
        if unknown := sorted(like.attrs.keys() - {"operation", "coeff"}):
            raise Declined(f"it has the parameter `{unknown[0]}`, whose meaning is not known here")
        if value.dtype is None or value.dtype.kind != "f":
            raise Declined(f"Power computes in floating point, and the operand is {precision_of(value)}")
        attrs = {"power": "1", "scale": "-1", "shift": "0"}
        return layer("Power", [value], typed_like(value, name, value.shape), attrs, opset=None)

    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        total = layer_like(like, "Eltwise", [a, b], successor_name(like, name), like.output.shape)
        total.attrs["operation"] = "sum"
        return total.output


def _sizes(shape: Shape | None) -> tuple[int, ...]:
    if not is_static(shape) or 0 in shape:
        raise Declined(f"old IR cannot state the shape {show(shape)}")
    return shape
