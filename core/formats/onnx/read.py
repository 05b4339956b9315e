"""ONNX file to graph. A repeated field is sliced before a loop, which takes protobuf half the time."""

from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from core.base.errors import InvalidModelError
from core.base.files import ModelFiles
from core.base.limits import Limits
from core.formats.onnx.tensors import Storage, dtype_of
from core.formats.onnx.wire import WireError, read_without_weights
from core.graph.graph import Graph, Node, Value
from core.graph.tensor import Tensor

FIRST_IR_WITH_DEFAULTS = 4
"""Before it, every initializer is listed as an input, and is a constant all the same."""

_PLAIN_ATTRIBUTES = {
    AttributeProto.INT,
    AttributeProto.INTS,
    AttributeProto.FLOAT,
    AttributeProto.FLOATS,
    AttributeProto.STRING,
    AttributeProto.STRINGS,
}
_MOST_BYTES_SHARED = 256
_CONSTANT_TYPES = {"value_int": np.int64, "value_ints": np.int64, "value_float": np.float32, "value_floats": np.float32}


@dataclass
class Body:
    """A graph's record in the file."""

    proto: GraphProto | FunctionProto
    in_function: bool
    declared: dict[str, TypeProto] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    """The names of the values that it had when it was read."""
    fixed: dict[Value, TensorProto] = field(default_factory=dict)
    """Initializers that are no constants to us: defaults of inputs, trained variables, strings."""
    restated: dict[str, TypeProto] = field(default_factory=dict)
    """Declarations that the user has given or changed. They are believed whole, and written."""
    is_pinned: bool = False
    """Whether its declared shapes are to say what inference now knows."""


def parse(files: ModelFiles) -> ModelProto:
    try:
        proto = ModelProto.FromString(read_without_weights(files.path))
    except (WireError, DecodeError) as error:
        cause = str(error) if isinstance(error, WireError) else "it is damaged, or nested too deeply"
        raise InvalidModelError(f"{files.name} is no whole ONNX model: {cause}. Copy or export it again.") from error
    if not proto.HasField("graph") or (proto.ir_version >= 3 and not proto.opset_import):
        missing = "operator set" if proto.HasField("graph") else "graph"
        raise InvalidModelError(
            f"{files.name} is no whole ONNX model: it has no {missing}, and may be cut short. Copy or export it again."
        )
    return proto


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def function_key(domain: str, name: str, overload: str) -> str:
    return f"{domain}::{name}" + (f"::{overload}" if overload else "")


def decode_attributes(proto: NodeProto) -> dict[str, Any]:
    """Numbers, bytes and lists of them. Anything else, and a reference to a function's attribute, stays a proto."""
    return {
        attribute.name: helper.get_attribute_value(attribute)
        if attribute.type in _PLAIN_ATTRIBUTES and not attribute.ref_attr_name
        else attribute
        for attribute in proto.attribute[:]
    }


def bodies_of(proto: NodeProto) -> list[tuple[str, GraphProto]]:
    bodies = []
    for attribute in proto.attribute[:]:
        if attribute.HasField("g"):
            bodies.append((attribute.name, attribute.g))
        elif attribute.type == AttributeProto.GRAPHS:
            bodies += [(f"{attribute.name}[{index}]", body) for index, body in enumerate(attribute.graphs)]
    return bodies


class Reader:
    def __init__(self, model: ModelProto, storage: Storage, limits: Limits) -> None:
        self._limits = limits
        self._nodes = 0
        self._model = model
        self._storage = storage
        self._graph_names: set[str] = set()
        self._small_tensors: dict[bytes, Tensor | None] = {}
        self.has_met_bodies = False
        bindings = [b for info in model.training_info for b in (*info.initialization_binding, *info.update_binding)]
        self._trained = {binding.key for binding in bindings}

    def roots(self) -> list[Graph]:
        main = self._graph(self._model.graph, "main", None, ChainMap(), in_function=False)
        return [main, *map(self.function, self._model.functions)]

    def function(self, proto: FunctionProto) -> Graph:
        name = function_key(proto.domain, proto.name, proto.overload)
        return self._graph(proto, name, None, ChainMap(), in_function=True)

    def _graph(
        self,
        proto: GraphProto | FunctionProto,
        name: str,
        parent: Node | None,
        outer: ChainMap[str, Value],
        in_function: bool,
    ) -> Graph:
        self._nodes += len(proto.node)
        self._limits.check_nodes(self._nodes)
        self._limits.check_subgraph_depth(len(outer.maps) - 1)
        while name in self._graph_names:
            name += "'"
        self._graph_names.add(name)
        body = Body(proto, in_function, {info.name: info.type for info in proto.value_info})
        graph = Graph(name, body, parent)
        scope = outer.new_child()
        local = scope.maps[0]

        def define(value: Value) -> Value:
            if not isinstance(value.name, str):
                raise InvalidModelError(f"The name {value.name!r} is not UTF-8 text. Export the model again.")
            if value.name and local.setdefault(value.name, value) is not value:
                raise InvalidModelError(f"Two tensors in graph {name!r} are called {value.name!r}. Rename one.")
            value.graph = graph
            return value

        def find(wanted: str, reader: str) -> Value:
            if (value := local.get(wanted) or scope.get(wanted)) is None:
                raise InvalidModelError(f"{reader} reads {wanted!r}, which no node, input or initializer provides.")
            return value

        if isinstance(proto, GraphProto):
            body.declared |= {info.name: info.type for info in (*proto.output, *proto.input) if info.HasField("type")}
            for value in self._inputs_and_initializers(proto, graph):
                define(value)
            outputs = [info.name for info in proto.output]
        else:
            for input_name in proto.input:
                graph.add_input(define(Value(input_name)))
            outputs = list(proto.output)

        nodes = []
        for position, node_proto in enumerate(proto.node):
            if node_proto.op_type == "Constant" and (tensor := self._constant_of(node_proto)):
                constant = Value(node_proto.output[0], tensor.dtype, tensor.shape, tensor, node_proto)
                graph.add_constant(define(constant)).position = position
            else:
                nodes.append(_node(node_proto, [define(Value(output)) for output in node_proto.output[:]], position))
        for node in nodes:
            node.inputs = [local.get(i) or find(i, f"Node {node.name!r}") if i else None for i in node.source.input[:]]
            graph.add_node(node)
            may_have_bodies = node.attrs and AttributeProto in map(type, node.attrs.values())
            for label, inner in bodies_of(node.source) if may_have_bodies else ():
                self.has_met_bodies = True
                node.subgraphs.append(self._graph(inner, f"{name}/{node.name}/{label}", node, scope, in_function))
        graph.sink.set_inputs(find(output, f"An output of graph {name!r}") for output in outputs)
        graph.pins.set_inputs(local[pinned] for pinned in self._referred_to(proto) if pinned in local)
        body.defined = set(local)
        return graph

    def _inputs_and_initializers(self, proto: GraphProto, graph: Graph) -> list[Value]:
        listed = {info.name for info in proto.input} if self._model.ir_version >= FIRST_IR_WITH_DEFAULTS else set()
        stored = []
        for position, initializer in enumerate(proto.initializer):
            name = initializer.name
            value = Value(name, dtype_of(initializer.data_type), tuple(initializer.dims), position=position)
            if name not in listed and name not in self._trained:
                value.constant = self._storage.tensor(initializer, name)
            if value.constant:
                value.source = initializer
                graph.add_constant(value)
            else:
                graph.source.fixed[value] = initializer
            stored.append(value)
        stored += [Value(s.values.name, dtype_of(s.values.data_type), tuple(s.dims)) for s in proto.sparse_initializer]
        by_name = {value.name: value for value in stored}
        inputs = []
        for info in proto.input:
            if info.name not in by_name:
                inputs.append(graph.add_input(Value(info.name)))
            elif listed:
                graph.add_input(by_name[info.name])
        return stored + inputs

    def _constant_of(self, proto: NodeProto) -> Tensor | None:
        """Exporters repeat the same few numbers thousands of times, so equal ones share a tensor."""
        attributes = proto.attribute[:]
        if standard_domain(proto.domain) or len(attributes) != 1 or len(proto.output) != 1:
            return None
        if len(record := attributes[0].SerializeToString()) > _MOST_BYTES_SHARED:
            return self._tensor_in(attributes[0], proto.output[0])
        if record not in self._small_tensors:
            self._small_tensors[record] = self._tensor_in(attributes[0], proto.output[0])
        return self._small_tensors[record]

    def _tensor_in(self, attribute: AttributeProto, name: str) -> Tensor | None:
        if attribute.ref_attr_name:
            return None
        if attribute.name == "value":
            return self._storage.tensor(attribute.t, name)
        if attribute.name in _CONSTANT_TYPES and attribute.type in _PLAIN_ATTRIBUTES:
            array = np.array(helper.get_attribute_value(attribute), _CONSTANT_TYPES[attribute.name])
            return Tensor(array.dtype, array.shape, lambda: array, stored=attribute)
        return None

    def _referred_to(self, proto: GraphProto | FunctionProto) -> list[str]:
        if isinstance(proto, FunctionProto):
            return []
        names = []
        for note in proto.quantization_annotation:
            names += [note.tensor_name, *(entry.value for entry in note.quant_parameter_tensor_names)]
        if proto is self._model.graph:
            names += [name for info in self._model.training_info for node in info.algorithm.node for name in node.input]
        return names


def _node(proto: NodeProto, outputs: list[Value], position: int) -> Node:
    name = proto.name or next((value.name for value in outputs if value.name), proto.op_type)
    op, domain = proto.op_type, proto.domain
    if not (isinstance(name, str) and isinstance(op, str) and isinstance(domain, str)):
        raise InvalidModelError(f"The name or type of node {name!r} is not UTF-8 text. Export the model again.")
    attrs = decode_attributes(proto) if proto.attribute else {}
    return Node(op, name, [], outputs, domain and standard_domain(domain), attrs, proto, position=position)
