"""The answers of IR 10 and 11 to the passes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from core.formats.openvino.build import constant, layer, layer_like, successor_name, typed_like
from core.formats.openvino.element_types import OPAQUE, is_float, precision_of
from core.formats.openvino.malformed import why_malformed
from core.formats.openvino.ops import AXIS, PRELU, RANDOM, RULE, STATE_A_RULE, STATEFUL, stated_broadcast, states_rule
from core.formats.openvino.quantized import is_dequantization_step
from core.formats.openvino.resizing import Dependence, Dependences, has_fixed_target
from core.formats.openvino.runtime_info import copy_runtime_info, hints_of, layer_of_origin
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


class OpenVinoDialect(Dialect):
    bodies_read_outer_values = False

    def __init__(self) -> None:
        self._dependences = Dependences()

    def elementwise(self, node: Node) -> Elementwise | None:
        if is_op(node, *PRELU):
            return Elementwise(Operation.PRELU, _slope_placement(node))
        if states_rule(node):
            return Elementwise(STATE_A_RULE[node.op], stated_broadcast(node), states_rule=_can_say_none(node))
        return None

    def has_side_effects(self, node: Node) -> bool:
        inner = (other for body in node.subgraphs for other in body.nodes)
        return bool(node.domain) or node.op in (*STATEFUL, *RANDOM) or any(map(self.has_side_effects, inner))

    def why_malformed(self, node: Node) -> str | None:
        return why_malformed(node)

    def kind(self, node: Node) -> Kind | None:
        kind = None if node.domain else _KINDS.get(node.op)
        if kind is None or why_malformed(node) or hints_of(node.source.element):
            return None
        # A reshape that follows its operand's sizes may be idle, or undo another, only at today's.
        if kind is Kind.RESHAPE and self.may_be_resized(node.output):
            return kind if has_fixed_target(node) or all(map(has_fixed_target, node.output.readers)) else None
        return kind

    def signature(self, node: Node) -> Hashable | None:
        has_notes = node.source.element.find("rt_info") is not None
        if has_notes or node.subgraphs or self.has_side_effects(node) or any(map(_is_opaque, node.operands)):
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

    def check_can_reshape(self, node: Node, port: int) -> None:
        value = node.operands[port]
        if _is_opaque(value) or not (rewritable_constant(value) or _behind_convert(value)):
            self._check_is_no_dequantization(node)

    def check_can_stretch(self, node: Node) -> None:
        self._check_is_no_dequantization(node)
        if is_op(node, *PRELU):
            _check_slope_alone_stretches(node)

    def _check_is_no_dequantization(self, node: Node) -> None:
        if is_dequantization_step(node, self._dependences):
            raise Declined(
                "it dequantizes compressed weights or activations, and OpenVINO's plugins keep those in few bits "
                "only while it has this form"
            )

    def may_be_resized(self, value: Value) -> bool:
        return not self.is_pinned and self._dependences.of(value) is not Dependence.NOTHING

    def stretch_once_resized(self, node: Node, operands: Sequence[Value]) -> list[int]:
        stops_broadcasting = states_rule(node) and _can_say_none(node)
        return self._dependences.with_ones_that_stay(operands) if stops_broadcasting and not self.is_pinned else []

    def inherit(self, new: Node, origin: Node) -> None:
        if not new.source.element.get("id"):  # Any other is modelled on a layer of the file, and has that one's.
            copy_runtime_info(origin.source.element, new.source.element)
        if new.shared_as is not None:
            new.shared_as = new.shared_as, hints_of(new.source.element)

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
        if _is_opaque(value) or any(map(self.may_be_resized, peers)):
            return self.broadcast_node(value, shape, peers, name)
        if (tensor := _behind_convert(value)) and is_static(shape):
            static = shape
            grown = tensor.mapped(lambda array: np.broadcast_to(array, static), static)
            if grown.nbytes <= CONSTANT_GROWTH_BYTES:
                return self._converted(value, grown, "broadcast")
        return super().broadcast(value, shape, peers, name)

    def reshape_node(self, value: Value, shape: Shape, name: str) -> Value:
        output = typed_like(value, name, shape)
        # Unlike a Reshape's target, an Unsqueeze holds no sizes, so the model can still be resized.
        if axes := None if value.shape is None else inserted_axes(value.shape, shape):
            inserted = constant(np.array(axes, np.int64), f"{name}/axes")
            return layer("Unsqueeze", [value, inserted], output, {}, shared_as=shape)
        if not is_static(shape):
            raise Declined(f"{show(value.shape)} is dynamic, and {show(shape)} differs from it by more than new axes")
        return _fixed_reshape(value, shape, name)

    def single_reshape(self, value: Value, shape: Shape, name: str, like: Node) -> Value | None:
        return _fixed_reshape(value, shape, name) if is_static(shape) and 0 not in shape else None

    def broadcast_node(self, value: Value, shape: Shape, peers: Sequence[Value], name: str) -> Value:
        resizable = [operand for operand in (value, *peers) if self.may_be_resized(operand)]
        if is_static(shape) and not resizable:
            return _broadcast(value, constant(np.array(shape, np.int64), f"{name}/shape"), "numpy", name, shape)
        # Where there are two others, either may outgrow the one that has the full shape today.
        if not resizable and (full := next((peer for peer in peers if same_shape(peer.shape, shape)), None)):
            peers = [full]
        # Only at run time is it known which operand stretches, so the value meets each of the others in turn.
        *earlier, last = peers
        for peer in earlier:
            rank = max(value.rank or 0, peer.rank or 0)
            value = _broadcast_to_meet(value, peer, f"{name}/partly", (None,) * rank)
        return _broadcast_to_meet(value, last, name, shape)

    def negate(self, value: Value, like: Node, name: str) -> Value:
        self._check_is_no_dequantization(like)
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


def _check_slope_alone_stretches(node: Node) -> None:
    data, slope = (value.shape for value in node.operands)
    if data is not None and slope is not None:
        _, placed = align([data, slope], _slope_placement(node))
        if any(not isinstance(size, int) and other not in (1, size) for size, other in zip(data, placed, strict=True)):
            raise Declined(
                f"the data {show(data)} may be smaller than the slope {show(slope)} at run time, and the CPU plugin "
                "then stretches the data; pin the shapes with `input_shapes`"
            )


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


def _fixed_reshape(value: Value, shape: tuple[int, ...], name: str) -> Value:
    target = constant(np.array(shape, np.int64), f"{name}/shape")
    output = typed_like(value, name, shape)
    return layer("Reshape", [value, target], output, {"special_zero": "false"}, shared_as=shape)


def _broadcast_to_meet(value: Value, peer: Value, name: str, shape: Shape) -> Value:
    is_slope = same_shape(peer.shape, shape) and any(is_op(node, *PRELU) and port == 0 for node, port in peer.uses)
    target = constant(np.array(peer.shape, np.int64), f"{name}/shape") if peer.constant else _shape_of(peer, name)
    return _broadcast(value, target, _mode_for(is_slope), name, shape)


def _mode_for(is_slope: bool) -> str:
    """For dynamic shapes, the CPU plugin cannot compile `numpy` in an attention block, and miscomputes the other
    mode as a PReLU's slope."""
    return "numpy" if is_slope else "bidirectional"


def _shape_of(value: Value, name: str) -> Value:
    output = Value(f"{name}/shape", np.dtype(np.int64), (value.rank,))
    return layer("ShapeOf", [value], output, {"output_type": "i64"}, opset=3, shared_as="i64")


def _broadcast(value: Value, target: Value, mode: str, name: str, shape: Shape) -> Value:
    output = typed_like(value, name, shape)
    return layer("Broadcast", [value, target], output, {"mode": mode}, opset=3, shared_as=(mode, shape))
