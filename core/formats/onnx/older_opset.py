"""Moves a model to an earlier opset. Each node that the two spell differently is restated, or stops the move."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, helper
from onnx.defs import OpSchema

from core.formats.onnx.inference.single_node import schema_of
from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.nodes import NodeFactory
from core.formats.onnx.opset import only_takes_more_types, with_opset
from core.formats.onnx.schemas import result_type_fault, schema_fault
from core.graph.contents import dims_in, ints_in
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Blocked, Declined, Replace, Upgrade
from core.graph.shapes import is_static

OLDEST_OPSET = 11
"""Before it, most ops take their arguments as attributes, and no axis counts from the end."""
_NEWEST_REVIEWED_OPSET = 25
_FIRST_PLAIN_CONSTANT_OPSET = 12
# By op, attribute and value: the opset that brought the value in.
_NEWER_VALUES = {
    ("Pad", "mode", b"wrap"): 19,
    ("Resize", "coordinate_transformation_mode", b"half_pixel_symmetric"): 19,
    **{(op, "reduction", how): 18 for op in ("ScatterND", "ScatterElements") for how in (b"max", b"min")},
}


def has_op(node: Node, version: int) -> bool:
    schema = None if node.domain else schema_of(node.op, version)
    return bool(node.domain) or (schema is not None and not schema.deprecated)


def plan_downgrade(roots: Sequence[Graph], version: int, inference: ModelInference, dialect: Dialect) -> Upgrade:
    current, graphs = inference.opsets[""], [graph for root in roots for graph in root.with_bodies()]
    if version < OLDEST_OPSET:
        raise Declined(f"the oldest opset that a model can be lowered to is {OLDEST_OPSET}")
    for value in (value for graph in graphs for value in graph.constants if version < _FIRST_PLAIN_CONSTANT_OPSET):
        if isinstance(value.source, NodeProto) and value.source.attribute[0].name != "value":
            raise Declined(f"the Constant {value.name!r} is given as `{value.source.attribute[0].name}`")
    proposals = []
    with with_opset(inference, version):
        for node in (node for graph in graphs for node in graph.ordered() if not node.domain):
            try:
                if proposal := _Call.of(node, current, inference, dialect).restated():
                    proposals.append((node, proposal))
            except Declined as declined:
                raise Blocked(node, str(declined)) from declined
    return Upgrade(version, f"Lowered the opset from {current} to {version}", proposals)


@dataclass
class _Call:
    """A node's operands and attributes, on their way to the older schema."""

    node: Node
    newer: OpSchema
    older: OpSchema
    inputs: list[Value | None]
    attrs: dict[str, Any]
    inference: ModelInference
    dialect: Dialect
    after: Callable[[Value], Value] | None = None

    @classmethod
    def of(cls, node: Node, current: int, inference: ModelInference, dialect: Dialect) -> "_Call":
        newer, older = schema_of(node.op, current), schema_of(node.op, inference.opsets[""])
        if newer is None or older is None or (older.deprecated and not newer.deprecated):
            raise Declined(f"opset {inference.opsets['']} has no such op")
        return cls(node, newer, older, list(node.inputs), dict(node.attrs), inference, dialect)

    @property
    def nodes(self) -> NodeFactory:
        return NodeFactory(self.inference)

    def crosses(self, version: int) -> bool:
        return self.older.since_version < version <= self.newer.since_version

    def restated(self) -> Replace | None:
        node = self.node
        if self.older.since_version == self.newer.since_version:
            return None
        if not node.subgraphs and not only_takes_more_types(self.older, self.newer):
            self._respell()
        if fault := result_type_fault(node, self.older, self.inference):
            raise Declined(f"it {fault}")
        if (self.inputs, self.attrs, self.after) == (node.inputs, node.attrs, None):
            if fault := schema_fault(node, self.inference):
                raise Declined(f"it {fault}")
            return None
        source = self.nodes.proto(node.op, **self.attrs)
        results = self.nodes.node(source, self.inputs, node.name, like=node, outputs=len(node.outputs)).outputs
        return Replace([self.after(results[0])] if self.after else results, f"Restated for opset {self.nodes.opset}")

    def _respell(self) -> None:
        node = self.node
        if any(attribute.ref_attr_name for attribute in node.source.attribute):
            raise Declined("an attribute is set by the function's callers")
        if self.newer.since_version > _NEWEST_REVIEWED_OPSET and self.newer.doc != self.older.doc:
            raise Declined(f"opset {self.newer.since_version} has defined it anew")
        for (op, name, value), since in _NEWER_VALUES.items():
            if op == node.op and node.attrs.get(name) == value and self.crosses(since):
                raise Declined(f"its {name} is {value.decode()}, which came in opset {since}")
        for ops, since, change in _CHANGES:
            if node.op in ops and self.crosses(since):
                change(self)
        while len(self.inputs) > self.older.max_input and self.inputs[-1] is None:
            self.inputs.pop()
        for name in [name for name in self.attrs if name not in self.older.attributes]:
            if (given := self.attrs.pop(name)) != self._default(name):
                raise Declined(f"its {name} is {given}, and the op has no such attribute there")

    def _default(self, name: str) -> object:
        attribute = self.newer.attributes.get(name)
        return (
            helper.get_attribute_value(attribute.default_value) if attribute and attribute.default_value.type else None
        )

    def take_list(self, port: int) -> list[int] | None:
        """Removes the operand, and any after it. None if it was left out."""
        given = self.inputs[port] if port < len(self.inputs) else None
        del self.inputs[port:]
        if given and (numbers := ints_in(given)) is None:
            raise Declined(f"its operand {given.name!r} is computed, and would have to be an attribute")
        return numbers if given else None

    def constant(self, numbers: Any, dtype: Any) -> Value:
        return self.nodes.constant(numbers, dtype, f"{self.node.name}/argument")

    @property
    def rank(self) -> int:
        if (rank := self.node.operands[0].rank) is None:
            raise Declined("the rank of its operand is not known")
        return rank


def _axes_as_attribute(call: _Call) -> None:
    axes = call.take_list(1)
    if (call.attrs.pop("noop_with_empty_axes", 0) and not axes) or (axes == [] and call.node.op.endswith("queeze")):
        raise Declined("it has an empty list of axes, which an attribute cannot say")
    call.attrs |= {"axes": axes} if axes else {}


def _counted_split(call: _Call) -> None:
    if (count := call.attrs.pop("num_outputs", None)) is None:
        return
    size = call.node.operands[0].shape[call.attrs.get("axis", 0)] if call.node.operands[0].shape else None
    if not isinstance(size, int):
        raise Declined("its last piece may be shorter; pin the shapes with `input_shapes`")
    if size % count:
        piece = -(-size // count)
        call.inputs[1:] = [call.constant([piece] * (count - 1) + [size - piece * (count - 1)], np.int64)]


def _split_as_attribute(call: _Call) -> None:
    sizes = call.take_list(1)
    call.attrs |= {"split": sizes} if sizes else {}


def _flattening_softmax(call: _Call) -> None:
    """The older op works on all axes from `axis` on, so that has to be the last."""
    axis, call.attrs["axis"] = call.attrs.get("axis", -1), -1
    if axis != -1 and axis != (last := call.rank - 1):
        swap = [{axis % call.rank: last, last: axis % call.rank}.get(other, other) for other in range(call.rank)]
        call.after = lambda value: call.nodes.op("Transpose", [value], f"{call.node.name}/Transpose", perm=swap)
        call.inputs[0] = call.after(call.node.operands[0])


def _reshape_without_zeros(call: _Call) -> None:
    target = dims_in(call.node.input(1)) or [None]
    has_no_zero = all(size == -1 or call.dialect.is_never_zero(size) for size in target)
    if call.attrs.pop("allowzero", 0) and not has_no_zero and call.node.output.shape != ():
        raise Declined("its target may hold a 0, which would copy a size; pin the shapes with `input_shapes`")


def _whole_shape(call: _Call) -> None:
    bounds = call.attrs.pop("start", 0), call.attrs.pop("end", np.iinfo(np.int64).max)
    if bounds != (0, np.iinfo(np.int64).max):
        arguments = [call.constant([bound], np.int64) for bound in bounds]
        call.after = lambda value: call.nodes.op("Slice", [value, *arguments], f"{call.node.name}/Slice")


def _pad_all_axes(call: _Call) -> None:
    if (axes := call.take_list(3)) is not None:
        if (given := ints_in(call.inputs[1])) is None:
            raise Declined("its margins are computed, and are for some axes only")
        pads = np.zeros((2, call.rank), np.int64)
        pads[:, axes] = np.reshape(given, (2, -1))
        call.inputs[1] = call.constant(pads.ravel(), np.int64)


def _resize_all_axes(call: _Call) -> None:
    if (axes := call.attrs.pop("axes", None)) is None:
        return
    port = len(call.inputs) - 1 if call.inputs[-1] else 2
    given, shape = call.inputs[port], call.node.operands[0].shape
    crops = call.attrs.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
    if given is None or given.constant is None or crops or (port == 3 and not is_static(shape)):
        raise Declined("it crops or has computed sizes, and names only some axes")
    numbers = np.array(shape if port == 3 else [1] * call.rank, given.constant.dtype)
    numbers[axes] = given.constant.array()
    call.inputs[1], call.inputs[port] = None, call.constant(numbers, numbers.dtype)


def _resize_with_all_operands(call: _Call) -> None:
    call.inputs[1:3] = [value or call.constant([], np.float32) for value in [*call.inputs, None][1:3]]


def _grid_sample_of_images(call: _Call) -> None:
    if call.rank != 4:
        raise Declined("the older op samples only images")
    if call.attrs.get("mode") in (b"linear", b"cubic"):
        call.attrs["mode"] = b"bi" + call.attrs["mode"]


def _dft_axis(call: _Call) -> None:
    call.attrs["axis"] = (call.take_list(2) or [-2])[0] % call.rank


def _dropout_for_inference(call: _Call) -> None:
    if call.take_list(2) not in (None, [0]):
        raise Declined("it is in training mode")
    if any(mask.uses for mask in call.node.outputs[1:]):
        raise Declined("its mask is read, and older opsets leave that undefined outside training")
    call.inputs, call.attrs = call.inputs[:1], {}


def _unshifted_regions(call: _Call) -> None:
    if call.attrs.pop("coordinate_transformation_mode", b"half_pixel") != b"output_half_pixel":
        raise Declined("the older op does not shift its regions by half a pixel")


def _one_scale(call: _Call) -> None:
    if call.node.operands[1].shape != ():
        raise Declined("the older op takes one scale for the whole tensor")
    call.attrs.pop("axis", None)


def _typed_by_zero_point(call: _Call) -> None:
    if call.attrs.pop("output_dtype", 0) and call.node.input(2) is None:
        call.inputs[2:] = [call.constant(np.zeros(_static(call.node.operands[1])), call.node.output.dtype)]


def _static(scale: Value) -> tuple[int, ...]:
    if not is_static(scale.shape):
        raise Declined("the shape of its scale is not known")
    return scale.shape


def _undilated(call: _Call) -> None:
    if set(call.attrs.get("dilations", ())) == {1}:
        del call.attrs["dilations"]


def _without(name: str) -> Callable[[_Call], None]:
    """For an attribute that concerns only types which the older op does not take."""
    return lambda call: call.attrs.pop(name, None)


_REDUCTIONS = tuple(
    f"Reduce{how}" for how in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")
)
# With the opset that made the change, newest first. Any other attribute that the older op lacks must have its default.
_CHANGES: list[tuple[tuple[str, ...], int, Callable[[_Call], None]]] = [
    (("Cast", "CastLike"), 24, _without("round_mode")),
    (("QuantizeLinear",), 21, _typed_by_zero_point),
    (("GridSample",), 20, _grid_sample_of_images),
    (("DFT",), 20, _dft_axis),
    (("Cast", "CastLike", "QuantizeLinear"), 19, _without("saturate")),
    (("AveragePool",), 19, _undilated),
    (("LpPool",), 18, _undilated),
    (_REDUCTIONS, 18, _axes_as_attribute),
    (("Split",), 18, _counted_split),
    (("Pad",), 18, _pad_all_axes),
    (("Resize",), 18, _resize_all_axes),
    (("RoiAlign",), 16, _unshifted_regions),
    (("Shape",), 15, _whole_shape),
    (("Reshape",), 14, _reshape_without_zeros),
    (("ReduceSum", "Squeeze", "Unsqueeze"), 13, _axes_as_attribute),
    (("Split",), 13, _split_as_attribute),
    (("Softmax", "LogSoftmax", "Hardmax"), 13, _flattening_softmax),
    (("Resize",), 13, _resize_with_all_operands),
    (("QuantizeLinear", "DequantizeLinear"), 13, _one_scale),
    (("Dropout",), 12, _dropout_for_inference),
]
