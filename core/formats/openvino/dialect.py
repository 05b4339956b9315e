"""The answers of IR 10 and 11 to the passes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core.formats.openvino.build import constant, layer, layer_like, successor_name, typed_like
from core.formats.openvino.element_types import OPAQUE, precision_of
from core.formats.openvino.ops import AXIS, PRELU, RANDOM, RULE, STATE_A_RULE, STATEFUL, stated_broadcast, states_rule
from core.graph.dialect import CONSTANT_GROWTH_BYTES, Dialect, Elementwise, rewritable_constant
from core.graph.graph import Node, Value, is_op
from core.graph.proposals import Declined
from core.graph.shapes import (
    NUMPY,
    Broadcast,
    BroadcastError,
    BroadcastRule,
    Shape,
    align,
    inserted_axes,
    is_static,
    same_shape,
    show,
)
from core.graph.tensor import Tensor
from core.graph.vocabulary import Kind, Operation

_KINDS = {**dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), Kind.RESHAPE), "ShapeOf": Kind.SHAPE}
_CHANNEL_AXIS = 1
_FLOATS = ("FP16", "BF16", "FP32", "FP64")


class OpenVinoDialect(Dialect):
    def elementwise(self, node: Node) -> Elementwise | None:
        if is_op(node, *PRELU):
            return Elementwise(Operation.PRELU, _slope_placement(node))
        if states_rule(node):
            return Elementwise(STATE_A_RULE[node.op], stated_broadcast(node), states_rule=_can_say_none(node))
        return None

    def has_side_effects(self, node: Node) -> bool:
        inner = (other for body in node.subgraphs for other in body.nodes)
        return bool(node.domain) or node.op in (*STATEFUL, *RANDOM) or any(map(self.has_side_effects, inner))

    def kind(self, node: Node) -> Kind | None:
        return None if node.domain or len(node.outputs) != 1 or not node.inputs else _KINDS.get(node.op)

    def signature(self, node: Node) -> Hashable | None:
        # A layer's rt_info can forbid folding, or ask for a precision.
        has_notes = node.source.element.find("rt_info") is not None
        if has_notes or node.subgraphs or self.has_side_effects(node) or any(map(_is_opaque, node.operands)):
            return None
        return node.op, node.source.element.get("version"), *sorted(node.attrs.items())

    def unpacks(self, node: Node) -> bool:
        return is_op(node, "FakeQuantize", "FakeConvert") or (
            is_op(node, "Convert") and precision_of(node.output) in _FLOATS
        )

    def quantizes(self, node: Node) -> bool:
        return is_op(node, "FakeQuantize", "FakeConvert")

    def constant(self, data: Any, dtype: DTypeLike, name: str) -> Value:
        return constant(np.array(data, dtype), name)

    def seen_shape(self, node: Node, port: int) -> Shape | None:
        """Declines where the shapes do not tell how the node places its operands."""
        if is_op(node, *PRELU):
            _check_slope(node)
        elif is_op(node, "Select") and stated_broadcast(node).rule is BroadcastRule.PDPD:
            condition, then, _ = node.operands
            if not same_shape(condition.shape, then.shape):
                raise Declined("under the pdpd rule a Select places its condition by the second operand, not the first")
        return super().seen_shape(node, port)

    def set_broadcast(self, node: Node, broadcast: Broadcast) -> None:
        if states_rule(node):
            if broadcast.rule is BroadcastRule.NONE and not _can_say_none(node):
                broadcast = NUMPY
            node.attrs.pop(AXIS, None)
            node.attrs[RULE] = str(broadcast.rule)
            if broadcast.rule is BroadcastRule.PDPD:
                node.attrs[AXIS] = str(broadcast.axis)

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        if _is_opaque(value):
            return self.reshape_node(value, shape, name)
        if (tensor := _behind_convert(value)) and is_static(shape):
            return self._converted(value, tensor.reshaped(shape), "reshaped")
        return super().reshape(value, shape, name)

    def broadcast(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        if _is_opaque(value):
            return self.broadcast_node(value, shape, peers, name)
        if (tensor := _behind_convert(value)) and is_static(shape):
            static = shape
            grown = tensor.mapped(lambda array: np.broadcast_to(array, static), static)
            if grown.nbytes <= CONSTANT_GROWTH_BYTES:
                return self._converted(value, grown, "broadcast")
        return super().broadcast(value, shape, peers, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        output = typed_like(value, name, shape)
        if is_static(shape):
            target = constant(np.array(shape, np.int64), f"{name}/shape")
            return layer("Reshape", [value, target], output, {"special_zero": "false"}, shared_as=shape)
        if not (axes := None if value.shape is None else inserted_axes(value.shape, shape)):
            raise Declined(f"{show(value.shape)} is dynamic, and {show(shape)} differs from it by more than new axes")
        inserted = constant(np.array(axes, np.int64), f"{name}/axes")
        return layer("Unsqueeze", [value, inserted], output, {}, shared_as=shape)

    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        if is_static(shape):
            target = constant(np.array(shape, np.int64), f"{name}/shape")
            return _broadcast(value, target, "numpy", name, shape)
        if full := next((peer for peer in peers if same_shape(peer.shape, shape)), None):
            return _broadcast(value, _shape_of(full, name), "numpy", name, shape)
        # Only at run time is it known which operand stretches, so the value meets each of the others in turn.
        *earlier, last = peers
        for peer in earlier:
            rank = max(value.rank or 0, peer.rank or 0)
            value = _broadcast(value, _shape_of(peer, name), "bidirectional", f"{name}/partly", (None,) * rank)
        return _broadcast(value, _shape_of(last, name), "bidirectional", name, shape)

    def negate(self, value: Value, like: Node, name: str) -> Value:
        if _unpacks_weights(like.operands[0]):
            raise Declined("it takes the zero point from compressed weights, which OpenVINO would then store unpacked")
        if precision_of(value) == "BF16":
            return layer("Negative", [value], typed_like(value, name, value.shape), {})
        dtype = next((v.dtype for v in (value, *like.operands, like.output) if v.dtype is not None), None)
        if dtype is None or _is_opaque(value):
            raise Declined(f"-1 cannot be written in its element type, {precision_of(value)}")
        if dtype.kind in "ub":
            raise Declined(f"{dtype} has no -1, and wrapping around is not the same on every device")
        if dtype.kind == "i" and dtype.itemsize < 4:
            raise Declined(f"the lowest {dtype} has no negative, and devices differ in whether they wrap or saturate")
        if tensor := rewritable_constant(value):
            return self.derive_constant(value, tensor.mapped(np.negative), "negated")
        if (tensor := _behind_convert(value)) and tensor.dtype.kind == dtype.kind == "f":
            return self._converted(value, tensor.mapped(np.negative), "negated")
        minus_one = constant(np.full((1,) * (value.rank or 0), -1, dtype), f"{name}/minus_one")
        return layer("Multiply", [value, minus_one], Value(name, dtype, value.shape), {RULE: "numpy"})

    def add(self, a: Value, b: Value, like: Node, name: str) -> Value:
        return layer_like(like, "Add", [a, b], successor_name(like, name), like.output.shape).output

    def _converted(self, value: Value, tensor: Tensor, suffix: str) -> Value:
        """`value` from other data. The constant stays in its narrow type, behind a Convert like the one it had."""
        convert = value.producer
        assert convert is not None
        narrow = self.derive_constant(convert.operands[0], tensor, suffix)
        name = convert.name if len(value.uses) <= 1 else f"{convert.name}/{suffix}"
        node = layer_like(convert, convert.op, [narrow], name, tensor.shape)
        node.shared_as = precision_of(value)
        return node.output


def _can_say_none(node: Node) -> bool:
    """The CPU plugin gives a constant of one element the shape [1], and then refuses it under the rule none."""
    return node.output.shape is None or any(dim != 1 for dim in node.output.shape)


def _slope_placement(node: Node) -> Broadcast:
    """Only the slope stretches: along the channels if it is a vector of their number, else from the right."""
    data, slope = (value.shape or () for value in node.operands)
    on_channels = len(slope) == 1 and len(data) > _CHANNEL_AXIS and slope[0] == data[_CHANNEL_AXIS]
    return Broadcast(BroadcastRule.PDPD, _CHANNEL_AXIS if on_channels else -1)


def _check_slope(node: Node) -> None:
    data, slope = (value.shape for value in node.operands)
    if data is None or slope is None:
        return
    if len(slope) == 1 and len(data) > 2 and slope[0] != 1 and not is_static((slope[0], data[_CHANNEL_AXIS])):
        raise Declined(
            f"whether the slope {show(slope)} lies along the channels of {show(data)} or along its last axis "
            "depends on sizes that are known only at run time"
        )
    try:
        align([data, slope], _slope_placement(node))
    except BroadcastError as error:
        raise Declined(f"the slope {show(slope)} does not fit into the data {show(data)}") from error


def _is_opaque(value: Value) -> bool:
    return value.constant is not None and value.constant.dtype == OPAQUE


def _converted_constant(value: Value) -> Value | None:
    source = value.producer.input(0) if value.producer and is_op(value.producer, "Convert") else None
    return source if source and source.constant else None


def _behind_convert(value: Value) -> Tensor | None:
    """The data that a Convert turns into this value, if a changed version of it costs the file little."""
    source = _converted_constant(value)
    tensor = rewritable_constant(source) if source and not _is_opaque(source) else None
    return tensor if tensor and (len(value.uses) <= 1 or tensor.nbytes <= CONSTANT_GROWTH_BYTES) else None


def _unpacks_weights(value: Value) -> bool:
    source = _converted_constant(value)
    is_narrow = (
        source is not None and precision_of(source) != "BF16" and (source.dtype is None or source.dtype.itemsize == 1)
    )
    return is_narrow and precision_of(value) in _FLOATS


def _shape_of(value: Value, name: str) -> Value:
    output = Value(f"{name}/shape", np.dtype(np.int64), (value.rank,))
    return layer("ShapeOf", [value], output, {"output_type": "i64"}, opset=3, shared_as="i64")


def _broadcast(value: Value, target: Value, mode: str, name: str, shape: Shape) -> Value:
    output = typed_like(value, name, shape)
    return layer("Broadcast", [value, target], output, {"mode": mode}, opset=3, shared_as=(mode, shape))
