"""Builds what rules ask for from the layers of IR 10 and 11."""

from collections.abc import Collection, Sequence

import numpy as np

from core.formats.openvino.element_types import is_opaque, precision_of
from core.formats.openvino.layers import constant, layer, layer_like, successor_name, typed_like
from core.formats.openvino.ops import PRELU, RULE
from core.formats.openvino.prelu import check_slope_alone_stretches
from core.formats.openvino.quantized import is_dequantization_step
from core.formats.openvino.resizing import Dependences
from core.graph.builder import (
    Builder,
    is_cheap_to_change,
    rewritable_constant,
    stretched_constant,
)
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value, is_op
from core.graph.operations import Operation
from core.graph.proposals import Declined
from core.graph.shapes import (
    Shape,
    inserted_axes,
    is_static,
    same_shape,
    show,
)
from core.graph.tensor import DType, Tensor


class OpenVinoBuilder(Builder):
    def __init__(self, dialect: Dialect, dependences: Dependences) -> None:
        super().__init__(dialect)
        self._dependences = dependences

    def check_can_reshape(self, node: Node, port: int) -> None:
        value = node.operands[port]
        if is_opaque(value) or not (rewritable_constant(value) or _behind_convert(value)):
            self._check_is_no_dequantization(node)

    def check_can_stretch(self, node: Node) -> None:
        self._check_is_no_dequantization(node)
        if is_op(node, *PRELU):
            check_slope_alone_stretches(node)

    def _check_is_no_dequantization(self, node: Node) -> None:
        if is_dequantization_step(node, self._dependences):
            raise Declined(
                "it dequantizes compressed weights or activations, and OpenVINO's plugins keep those in few bits "
                "only while it has this form"
            )

    def reshape(self, value: Value, shape: Shape, name: str) -> Value:
        if is_opaque(value):
            return self.reshape_node(value, shape, name)
        if (tensor := _behind_convert(value)) and is_static(shape):
            return self._converted(value, tensor.reshaped(shape), "reshaped")
        return super().reshape(value, shape, name)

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

    def _broadcast_constant(self, value: Value, shape: Shape, peers: Sequence[Value]) -> Value | None:
        if is_opaque(value) or any(map(self._dialect.may_be_resized, peers)):
            return None
        if grown := stretched_constant(_behind_convert(value), shape):
            return self._converted(value, grown, "broadcast")
        return super()._broadcast_constant(value, shape, peers)

    def _broadcast_node(
        self, value: Value, shape: Shape, peers: Sequence[Value], name: str, preferred_ops: Collection[str]
    ) -> Value:
        resizable = [operand for operand in (value, *peers) if self._dialect.may_be_resized(operand)]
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

    def _negate_unquantized(self, value: Value, like: Node, name: str) -> Value:
        self._check_is_no_dequantization(like)
        if precision_of(value) == "BF16":
            return layer("Negative", [value], typed_like(value, name, value.shape), {})
        dtype = next((v.dtype for v in (value, *like.operands, like.output) if v.dtype is not None), None)
        if dtype is None or is_opaque(value):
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

    def tile_by(self, value: Value, multiples: Value, shape: Shape, name: str) -> Value:
        return layer("Tile", [value, multiples], typed_like(value, name, shape), {})

    def first_size(self, value: Value, dtype: DType, name: str) -> Value:
        if dtype != self.size_type:
            raise Declined(f"its sizes are {dtype}, and a shape's are {self.size_type}")
        first, axis = constant(np.array([0]), f"{name}/first"), constant(np.array(0), f"{name}/axis")
        output = Value(name, dtype, (1,))
        return layer("Gather", [_shape_of(value, name), first, axis], output, {"batch_dims": "0"}, 8, shared_as=0)

    def on_sizes(self, operation: Operation, a: Value, b: Value, name: str) -> Value:
        op = {Operation.ADD: "Add", Operation.MUL: "Multiply", Operation.DIV: "Divide"}[operation]
        return layer(op, [a, b], Value(name, b.dtype, b.shape), {RULE: "numpy"})

    def reshape_to(self, node: Node, sizes: Sequence[int], shape: Shape) -> Value:
        inputs = [node.operands[0], constant(np.array(sizes, np.int64), f"{node.name}/shape")]
        return layer_like(node, node.op, inputs, node.name, shape).output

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


def _converted_constant(value: Value) -> Value | None:
    source = value.producer.input(0) if value.producer and is_op(value.producer, "Convert") else None
    return source if source and source.constant else None


def _behind_convert(value: Value) -> Tensor | None:
    """The data that a Convert turns into this value, if a changed version of it costs the file little."""
    source = _converted_constant(value)
    return source.constant if source and not is_opaque(source) and is_cheap_to_change(value, source) else None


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
