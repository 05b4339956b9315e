"""Moves a model to a later opset, node by node, so that everything else in the file stays as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, helper, numpy_helper, version_converter
from onnx.defs import OpSchema

from core.formats.onnx.inference.single_node import schema_of
from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.nodes import NodeFactory
from core.formats.onnx.ops import ELEMENTWISE, FIRST_NUMPY_OPSET, FIRST_SCAN_WITHOUT_BATCH, VARIADIC
from core.formats.onnx.schemas import type_parameter
from core.formats.onnx.tensors import element_type_of
from core.graph.builder import Builder
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node, Value
from core.graph.operands import aligned_shapes
from core.graph.operations import Elementwise
from core.graph.proposals import Declined, Replace, Reshaped, Upgrade
from core.graph.shapes import NO_BROADCAST, NUMPY, Broadcast, BroadcastRule, pad_left, public_dims
from core.graph.tensor import Tensor

# Their later versions only take more types, and the converter would need their bodies.
_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")
_FIRST_NEAREST_MODE_OPSET = 11
_FIRST_DEFINED_MASK_OPSET = 12
_FIRST_ALLOWZERO_OPSET = 14
# Attributes of the first opsets that say nothing about an inference.
_OBSOLETE = ("consumed_inputs", "broadcast", "is_test")


def legacy_broadcast(node: Node) -> Broadcast:
    """How an elementwise node broadcasts before opset 7."""
    if node.op == "PRelu":
        # One slope per channel, as the exporters of the time meant it.
        per_channel = node.operands[1].rank == 1 and node.operands[0].rank != 1
        return Broadcast(BroadcastRule.PDPD, 1) if per_channel else NUMPY
    if not node.attrs.get("broadcast"):
        return NO_BROADCAST
    axis = node.attrs.get("axis", -1)
    return Broadcast(BroadcastRule.PDPD, axis if isinstance(axis, int) else -1)


def plan_upgrade(
    roots: Sequence[Graph], version: int, inference: ModelInference, dialect: Dialect, build: Builder
) -> Upgrade:
    current = inference.opsets[""]
    if version > onnx.defs.onnx_opset_version():
        raise Declined(f"the newest opset known here is {onnx.defs.onnx_opset_version()}")
    nodes = [node for root in roots for graph in root.with_bodies() for node in graph.ordered() if not node.domain]
    proposals = []
    with with_opset(inference, version):
        converter = _Converter(NodeFactory(inference), dialect, build, current, version)
        for node in nodes:
            try:
                if proposal := converter.convert(node):
                    proposals.append((node, proposal))
            except Declined as declined:
                raise Declined(f"{node.op} {node.name!r}: {declined}") from declined
    return Upgrade(version, f"Raised the opset from {current} to {version}", proposals)


@contextmanager
def with_opset(inference: ModelInference, version: int) -> Iterator[None]:
    current, inference.opsets[""] = inference.opsets[""], version
    try:
        yield
    finally:
        inference.opsets[""] = current


class _Converter:
    def __init__(self, nodes: NodeFactory, dialect: Dialect, build: Builder, old: int, new: int) -> None:
        self._nodes, self._build = nodes, build
        self._dialect = dialect
        self._old, self._new = old, new

    def convert(self, node: Node) -> Replace | None:
        before, after = schema_of(node.op, self._old), schema_of(node.op, self._new)
        if before is None or after is None:
            raise Declined(f"opset {self._old} has no such op")
        if before.since_version == after.since_version or node.op == "Constant":
            return None
        if node.op in _CONTROL_FLOW:
            if node.op == "Scan" and self._old < FIRST_SCAN_WITHOUT_BATCH:
                raise Declined("later opsets' Scan has no batch axis")
            return None
        if node.op in ELEMENTWISE:
            return self._elementwise(node) if self._old < FIRST_NUMPY_OPSET else None
        if (
            node.op in ("BatchNormalization", "Dropout")
            and self._old < FIRST_NUMPY_OPSET
            and not node.attrs.get("is_test")
        ):
            raise Declined("it is in training mode (is_test is 0)")
        gains_a_mask = node.op == "Dropout" and self._old < _FIRST_DEFINED_MASK_OPSET <= self._new
        if gains_a_mask and any(mask.uses for mask in node.outputs[1:]):
            raise Declined("its mask is read, and later opsets fill that in another way")
        if only_takes_more_types(before, after):
            return None
        if any(attribute.ref_attr_name for attribute in node.source.attribute):
            raise Declined("an attribute is set by the function's callers")
        if node.op == "Gemm":  # The converter refuses dynamic sizes, and only an attribute has to go.
            if "broadcast" not in node.attrs:
                return None
            source = NodeProto(op_type=node.op, attribute=_without_obsolete(node.source.attribute, self._new, node.op))
            restated = self._nodes.node(source, node.inputs, node.name, like=node)
            return Replace(restated.outputs, f"Restated for opset {self._new}")
        return self._through_onnx(node)

    def _elementwise(self, node: Node) -> Replace | None:
        inputs, edges = node.operands, []
        broadcast = NO_BROADCAST if node.op in VARIADIC else legacy_broadcast(node)
        if broadcast.rule is BroadcastRule.PDPD and broadcast.axis != -1:
            shapes, aligned = aligned_shapes(node, Elementwise(ELEMENTWISE[node.op], broadcast), self._dialect)
            if pad_left(shapes[1], len(shapes[0])) != aligned[1]:
                inputs[1] = self._build.reshape(inputs[1], aligned[1], f"Reshape_for:{node.name}-1")
                edges.append(Reshaped(1, shapes[1], aligned[1]))
        if not edges and not node.attrs:
            return None
        result = self._nodes.op(node.op, inputs, node.name, like=node)
        assert result.producer is not None
        result.producer.new_shapes = {} if edges else dict(node.new_shapes)
        return Replace([result], f"Restated for opset {self._new}, which broadcasts by the numpy rule", edges)

    def _through_onnx(self, node: Node) -> Replace | None:
        """Has ONNX's converter restate a model of this one node, and grafts the answer in."""
        alone = self._single_node_graph(node)
        converted = _converted(alone.SerializeToString(), self._old, self._new)
        if len(converted.node) == 1 and _same_call(converted.node[0], alone.node[0], node):
            return None
        values = {f"in{port}": value for port, value in enumerate(node.inputs)}
        for tensor in converted.initializer:
            if tensor.name not in values:
                values[tensor.name] = self._constant(tensor, node)
        for proto in converted.node:
            if proto.op_type == "Constant":
                values[proto.output[0]] = self._constant(proto.attribute[0].t, node)
                continue
            source = NodeProto(
                op_type=proto.op_type, attribute=_without_obsolete(proto.attribute, self._new, proto.op_type)
            )
            if proto.op_type == "Reshape" != node.op:
                self._keep_zeros(source, node)
            if proto.op_type == "Resize" == node.op and self._old < _FIRST_NEAREST_MODE_OPSET:
                _keep_nearest_element(source, node)
            name = node.name if proto.op_type == node.op else f"{node.name}/{proto.op_type}"
            inputs = retyped([values[name] if name else None for name in proto.input], proto.op_type, self._new)
            made = self._nodes.node(source, inputs, name, like=node, outputs=len(proto.output))
            values |= dict(zip(proto.output, made.outputs, strict=True))
        results = [values[f"out{port}"] for port in range(len(node.outputs))]
        return Replace(results, f"Restated for opset {self._new}")

    def _keep_zeros(self, reshape: NodeProto, node: Node) -> None:
        """The converter flattens a Softmax's operand and restores its shape, in which a 0 would mean "copy"."""
        shape = node.operands[0].shape or (None, None)
        # An empty batch is still 0 once flattened, unless all axes are joined.
        sizes = shape[1:] if node.attrs.get("axis", 1) not in (0, -len(shape)) else shape
        if all(map(self._dialect.is_never_zero, sizes)):
            return
        if self._new < _FIRST_ALLOWZERO_OPSET:
            raise Declined(f"it would refuse an empty tensor; ask for opset {_FIRST_ALLOWZERO_OPSET}, or pin the sizes")
        reshape.attribute.append(helper.make_attribute("allowzero", 1))

    def _constant(self, tensor: onnx.TensorProto, node: Node) -> Value:
        array = numpy_helper.to_array(tensor)
        return self._nodes.constant(array, array.dtype, f"{node.name}/argument")

    def _single_node_graph(self, node: Node) -> GraphProto:
        graph = GraphProto(name="alone")
        proto = graph.node.add(op_type=node.op, attribute=node.source.attribute)
        for port, value in enumerate(node.inputs):
            proto.input.append(f"in{port}" if value else "")
            if value is None:
                continue
            if value.dtype is None:
                graph.input.add(name=f"in{port}")
                continue
            dims = None if value.shape is None else public_dims(value.shape)
            graph.input.append(helper.make_tensor_value_info(f"in{port}", element_type_of(value.dtype), dims))
        for port in range(len(node.outputs)):
            proto.output.append(f"out{port}")
            graph.output.add(name=f"out{port}")
        return graph


@lru_cache(maxsize=1024)
def _converted(graph: bytes, old: int, new: int) -> GraphProto:
    model = helper.make_model(GraphProto.FromString(graph), opset_imports=[helper.make_opsetid("", old)])
    try:
        return version_converter.convert_version(model, new).graph
    except (RuntimeError, ValueError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise Declined(f"ONNX's converter says: {str(error).rsplit('failed: ', 1)[-1].strip()}") from error


def only_takes_more_types(before: OpSchema, after: OpSchema) -> bool:
    def meaning(schema: OpSchema) -> object:
        ports = [(port.name, port.option) for port in (*schema.inputs, *schema.outputs)]
        attributes = {name: (given.default_value, given.description) for name, given in schema.attributes.items()}
        return schema.doc, schema.deprecated, ports, attributes

    return bool(before.doc) and meaning(before) == meaning(after)


def retyped(inputs: list[Value | None], op: str, version: int) -> list[Value | None]:
    """The converter turns a float attribute into a float32 operand, also where that must have the data's type."""
    schema = schema_of(op, version)
    if schema is None or not inputs or inputs[0] is None:
        return inputs
    dtype, result = inputs[0].dtype, list(inputs)
    for port, value in enumerate(inputs):
        is_new = value is not None and value.graph is None
        if value and is_new and value.constant and type_parameter(schema, port) == type_parameter(schema, 0):
            if dtype is None:
                raise Declined("its element type is not known")
            with np.errstate(over="ignore"):
                tensor = Tensor.of(value.constant.array().astype(dtype))
            result[port] = Value(value.name, dtype, tensor.shape, tensor)
    return result


def _keep_nearest_element(resize: NodeProto, node: Node) -> None:
    """The first Resize rounds a position down where it enlarges and up where it shrinks. The converter says down."""
    scales = node.operands[-1].constant
    for attribute in (attribute for attribute in resize.attribute if attribute.name == "nearest_mode"):
        if scales is None or scales.array().min() < 1 < scales.array().max():
            raise Declined("its scales may both shrink and enlarge, and later opsets round all axes one way")
        attribute.s = b"ceil" if scales.array().min() < 1 else b"floor"


def _without_obsolete(attributes: Sequence[AttributeProto], version: int, op: str) -> list[AttributeProto]:
    schema = schema_of(op, version)
    return [a for a in attributes if a.name not in _OBSOLETE or (schema and a.name in schema.attributes)]


def _same_call(converted: NodeProto, original: NodeProto, node: Node) -> bool:
    def attributes(proto: NodeProto) -> dict[str, object]:
        return {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}

    obsolete = any(name in _OBSOLETE for name in node.attrs)
    same_ports = (converted.op_type, converted.input) == (original.op_type, original.input)
    return same_ports and attributes(converted) == attributes(original) and not obsolete
