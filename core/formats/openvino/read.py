"""IR to graph."""

import re
from dataclasses import replace

from core.formats.openvino.document import (
    BODY_TAGS,
    FIRST_OPSET_VERSION,
    Body,
    Element,
    Layer,
    Port,
    Result,
    attributes_of,
    input_ports,
    integer,
    invalid,
    layers_of,
    number,
    output_ports,
)
from core.formats.openvino.element_types import dtype_of
from core.formats.openvino.infer import is_scalar
from core.formats.openvino.names import INPUT_TYPES, UniqueNames, value_names
from core.formats.openvino.ops import AXIS, CUSTOM, PRELU, RULES, rule_name, states_rule
from core.formats.openvino.weights import Weights, references
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.shapes import Dim, Shape, is_static
from core.graph.tensor import Tensor

_Address = tuple[int, int]
"""A layer's id and a port's."""


class Reader:
    def __init__(self, net: Element, weights: Weights) -> None:
        self.warnings: list[str] = []
        self._version = number(net, "version")
        self._legacy = self._version < FIRST_OPSET_VERSION
        self._weights = weights
        self._names = value_names(net)
        self._graph_names = UniqueNames()
        self.main = self._graph(net, "main")
        self._distrust_stale_ports()
        for graph in self.main.with_bodies():
            for value in graph.values():
                value.source = replace(value.source, sizes=value.shape)
        for value in self.main.outputs:
            by_layer = self._version <= FIRST_OPSET_VERSION or not value.source.element.get("names")
            value.source = replace(value.source, names_output=by_layer)

    def _graph(self, container: Element, name: str) -> Graph:
        if not (layers := layers_of(container)):
            raise invalid(container, f"<{container.tag!s}> has no layers")
        graph = Graph(self._graph_names.take(name), Body(container))
        offered = self._values(layers)
        fed = _connections(container, offered)
        for position, layer in enumerate(layers):
            kind, own = layer.get("type"), number(layer, "id")
            outputs = [offered[own, number(port, "id")] for port in output_ports(layer)]
            operands = [_operand(fed, own, port) for port in input_ports(layer)]
            if kind in (*INPUT_TYPES, "Const"):
                _check_ports(layer, 0, 1)
                outputs[0].position = position
                self._add_source(graph, layer, outputs[0])
            elif kind == "Result":
                _check_ports(layer, 1, 0)
                graph.source.results.append(Result(operands[0], layer, position))
            else:
                graph.add_node(self._node(layer, operands, outputs, graph)).position = position
        for (layer_id, port_id), (edge, _) in fed.items():
            raise invalid(edge, f"the edge goes to input port {port_id} of layer {layer_id}, which does not exist")
        order = graph.ordered()
        if self._legacy:
            graph.sink.set_inputs([value for node in graph.nodes for value in node.outputs if not value.uses])
            return graph
        graph.sink.set_inputs(result.value for result in graph.source.results)
        for node in order:
            _check_operands(node)
            for index, value in enumerate(node.outputs):
                if value.shape == () and not is_scalar(node, index):
                    value.shape = None
        return graph

    def _values(self, layers: list[Element]) -> dict[_Address, Value]:
        offered: dict[_Address, Value] = {}
        ids = set()
        for layer in layers:
            if (own := number(layer, "id")) in ids:
                raise invalid(layer, f"two layers have the id {own}")
            ids.add(own)
            for port in output_ports(layer):
                if (address := (own, number(port, "id"))) in offered:
                    raise invalid(port, f"two output ports have the id {address[1]}")
                dtype = dtype_of(port.get("precision", layer.get("precision")))
                offered[address] = Value(self._names[port], dtype, _port_shape(port), source=Port(port, layer))
        return offered

    def _add_source(self, graph: Graph, layer: Element, value: Value) -> None:
        attrs = attributes_of(layer)
        if "element_type" in attrs:
            value.dtype = dtype_of(attrs["element_type"])
        if "shape" in attrs:
            value.shape = _stated_shape(attrs["shape"], layer)
        if layer.get("type") == "Const":
            value.constant = self._tensor(layer, value)
            graph.add_constant(value)
        else:
            graph.add_input(value)

    def _tensor(self, layer: Element, value: Value) -> Tensor:
        reference = next(references(layer), None)
        if reference is None or not is_static(value.shape):
            raise invalid(layer, "a Const needs a fixed shape, and the `offset` and `size` of its data")
        if precision := reference.get("precision"):
            value.dtype = dtype_of(precision)
        return self._weights.tensor(reference, value.dtype, value.shape)

    def _node(self, layer: Element, operands: list[Value], outputs: list[Value], graph: Graph) -> Node:
        if not (kind := layer.get("type")):
            raise invalid(layer, "the layer has no `type`")
        standard = self._legacy or re.fullmatch(r"opset\d+", layer.get("version", ""))
        name = layer.get("name") or (outputs[0].name if outputs else kind)
        source = Layer(layer, tuple(operands))
        node = Node(kind, name, list(operands), outputs, "" if standard else CUSTOM, attributes_of(layer), source)
        # In old IR a body's inputs and outputs are ports of ordinary layers, so it is passed through whole.
        if not self._legacy:
            prefix = f"{graph.name}/{name}"
            node.subgraphs = [self._graph(body, f"{prefix}/{body.tag!s}") for body in layer.iterchildren(*BODY_TAGS)]
        for subgraph in node.subgraphs:
            subgraph.parent = node
        return node

    def _distrust_stale_ports(self) -> None:
        """OpenVINO computes shapes from the Parameters alone, so users edit those and leave the ports as they were."""
        stale = {v: ported for v in self.main.inputs if (ported := _port_shape(v.source.element)) != (v.shape or ())}
        if not stale:
            return
        self.warnings.append(
            f"The `shape` of the input {next(iter(stale)).name!r} differs from its port, so the sizes on the other "
            "ports are not relied on. Save the model again with OpenVINO to bring them up to date."
        )
        ranks_hold = all(value.rank == len(ported) for value, ported in stale.items())
        for graph in self.main.with_bodies():
            for value in graph.values():
                if not value.constant and value not in self.main.inputs and value.shape is not None:
                    value.shape = (None,) * len(value.shape) if ranks_hold else None


def _connections(container: Element, offered: dict[_Address, Value]) -> dict[_Address, tuple[Element, Value]]:
    fed = {}
    for edge in container.iterfind("edges/edge"):
        start, end = ((number(edge, f"{side}-layer"), number(edge, f"{side}-port")) for side in ("from", "to"))
        if start not in offered:
            raise invalid(edge, f"the edge leaves output port {start[1]} of layer {start[0]}, which does not exist")
        if end in fed:
            raise invalid(edge, f"two edges go to port {end[1]} of layer {end[0]}")
        fed[end] = edge, offered[start]
    return fed


def _operand(fed: dict[_Address, tuple[Element, Value]], layer_id: int, port: Element) -> Value:
    if (found := fed.pop((layer_id, number(port, "id")), None)) is None:
        raise invalid(port, f"no edge goes to input port {port.get('id')}")
    return found[1]


def _check_ports(layer: Element, inputs: int, outputs: int) -> None:
    if (len(input_ports(layer)), len(output_ports(layer))) != (inputs, outputs):
        raise invalid(layer, f"a {layer.get('type')} needs {inputs} input ports and {outputs} output ports")


def _check_operands(node: Node) -> None:
    layer = node.source.element
    if is_op(node, *PRELU):
        _check_ports(layer, 2, 1)
    elif states_rule(node):
        _check_ports(layer, 3 if node.op == "Select" else 2, 1)
        if rule_name(node) not in RULES:
            raise invalid(layer, f"the broadcast rule {rule_name(node)!r} is none of {', '.join(RULES)}")
        if integer(node.attrs.get(AXIS, "0")) is None:
            raise invalid(layer, f"the broadcast axis {node.attrs[AXIS]!r} is no whole number")


def _port_shape(port: Element) -> Shape:
    return tuple(_dim(dim.text or "", dim) for dim in port.iterchildren("dim"))


def _stated_shape(text: str, layer: Element) -> Shape | None:
    text = text.strip(" []")
    if text == "...":
        return None
    return tuple(_dim(dim, layer) for dim in text.split(",")) if text else ()


def _dim(text: str, where: Element) -> Dim:
    if (size := integer(text)) is not None and size >= 0:
        return size
    if re.fullmatch(r"\?|-1|\d*\.\.\d*", text.strip()):
        return None
    raise invalid(where, f"{text!r} is no dimension")
