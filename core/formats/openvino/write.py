"""Graph to IR. Each layer starts as a copy of the one that was read, and only what has changed is set anew."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import count

from lxml import etree

from core.base.errors import InvalidOptionsError
from core.formats.openvino.document import (
    FIRST_OPSET_VERSION,
    Element,
    Result,
    child,
    data_of,
    input_ports,
    layers_of,
    number,
    output_ports,
    sizes_of,
)
from core.formats.openvino.element_types import element_type_of, precision_of
from core.formats.openvino.names import INPUT_TYPES, escaped
from core.formats.openvino.runtime_info import copy_runtime_info, layer_of_origin
from core.formats.openvino.weights import BinLayout, references
from core.graph.graph import Graph, Node, Value
from core.graph.model import Fragment
from core.graph.shapes import Shape

_EDGE_FIELDS = ("from-layer", "from-port", "to-layer", "to-port")


class Writer:
    def __init__(self, version: int, layout: BinLayout) -> None:
        self.ports: dict[Value, Element] = {}
        """Each value's output port in the new document."""
        self._legacy = version < FIRST_OPSET_VERSION
        self._layout = layout

    def fill_graph(self, container: Element, graph: Graph) -> None:
        if self._legacy and (read := [value for value in graph.outputs if not all(r.is_sink for r in value.readers)]):
            raise InvalidOptionsError(
                f"Old IR cannot have {read[0].name!r} as an output while a layer reads it. Choose a later tensor."
            )
        results = [] if self._legacy else _results(graph)
        self._fill(container, graph.inputs, graph.constants, graph.ordered(), results)

    def fill_fragment(self, container: Element, fragment: Fragment, shapes: Sequence[Shape]) -> None:
        """`shapes` are those of the fragment's inputs."""
        results = [Result(value) for value in fragment.outputs]
        self._fill(container, fragment.inputs, fragment.constants, fragment.nodes, results)
        inputs = [layer for layer in layers_of(container) if layer.get("type") == "Parameter"]
        for layer, shape in zip(inputs, shapes, strict=True):
            child(layer, "data").set("shape", _shape_text(shape))

    def _fill(
        self,
        container: Element,
        inputs: Sequence[Value],
        constants: Iterable[Value],
        nodes: Sequence[Node],
        results: Sequence[Result],
    ) -> None:
        # The order of the Parameters and of the Results is that of the model's inputs and outputs.
        placed: list[tuple[float, Element, Sequence[Value]]] = [
            (position, self._input(value), ())
            for position, value in zip(sorted(value.position for value in inputs), inputs, strict=True)
        ]
        placed += [(_position(value), self._constant(value), ()) for value in constants]
        placed += [(node.position, self._node(node), node.operands) for node in nodes]
        positions = sorted(float("inf") if result.element is None else result.position for result in results)
        placed += [(at, self._result(result), [result.value]) for at, result in zip(positions, results, strict=True)]
        placed.sort(key=lambda entry: entry[0])
        layers = [layer for _, layer, _ in placed]
        _give_ids(layers)
        edges = [
            (*address_of(self.ports[value]), *address_of(port))
            for _, layer, operands in placed
            for value, port in zip(operands, input_ports(layer), strict=True)
        ]
        _replace_children(container, "layers", "layer", layers)
        _replace_children(container, "edges", "edge", _edges(container, edges))

    def _input(self, value: Value) -> Element:
        layer = self._source_layer(value, "Input" if self._legacy else "Parameter", INPUT_TYPES)
        if value.source is None or value.source.layer is None or value.source.layer.get("type") not in INPUT_TYPES:
            self._name_tensor(value)
        return layer

    def _constant(self, value: Value) -> Element:
        assert value.constant is not None
        layer = self._source_layer(value, "Const", ("Const",))
        reference = next(references(layer), None)
        if reference is None:
            reference = child(child(layer, "blobs"), "custom") if self._legacy else child(layer, "data")
        self._layout.refer(reference, value.constant)
        return layer

    def _source_layer(self, value: Value, kind: str, reusable: Sequence[str]) -> Element:
        original: Element | None = value.source.layer if value.source else None
        if original is not None and original.get("type") in reusable:
            layer = deepcopy(original)
            is_current = _is_as_read(value)
        else:
            layer = etree.Element("layer", id="", name=_known_as(value) or value.name, type=kind)
            layer.attrib.update({"precision": precision_of(value)} if self._legacy else {"version": "opset1"})
            is_current = False
            if value.derived_from and (origin := layer_of_origin(value.derived_from)) is not None:
                copy_runtime_info(origin, layer)
        if not is_current and not self._legacy:
            data = child(layer, "data")
            data.set("element_type", data.get("element_type") or element_type_of(value))
            data.set("shape", _shape_text(value.shape, data.get("shape", "")))
        self._set_outputs(layer, [value])
        return layer

    def _node(self, node: Node) -> Element:
        layer: Element = deepcopy(node.source.element)
        if layer.get("name"):
            layer.set("name", (len(node.outputs) == 1 and _known_as(node.output)) or node.name)
        layer.set("type", node.op)
        data = data_of(layer)
        if data is None and node.attrs:
            layer.insert(0, data := etree.Element("data"))
        if data is not None:
            data.attrib.clear()
            data.attrib.update({key: str(value) for key, value in node.attrs.items()})
        self._set_inputs(layer, node.operands, node.source.operands)
        self._set_outputs(layer, node.outputs)
        for body in node.subgraphs:
            self.fill_graph(child(layer, body.source.element.tag), body)
        return layer

    def _result(self, result: Result) -> Element:
        value = result.value
        if result.element is None:
            layer = etree.Element("layer", id="", name=f"{value.name}/sink_port_0", type="Result", version="opset1")
            self._name_tensor(value)
        else:
            layer = deepcopy(result.element)
        self._set_inputs(layer, [value], [] if result.element is None else [value])
        return layer

    def _name_tensor(self, value: Value) -> None:
        """A new input or output can then be asked for by the name that the user gave."""
        if not self._legacy and not self.ports[value].get("names"):
            self.ports[value].set("names", escaped(value.name))

    def _set_inputs(self, layer: Element, operands: Sequence[Value], as_read: Sequence[Value | None]) -> None:
        ports = input_ports(layer)[: len(operands)]
        for index, value in enumerate(operands):
            if index == len(ports):
                ports.append(self._new_port(value, _next_id(layer, ports)))
            elif value is not as_read[index] or not _is_as_read(value):
                _set_dims(ports[index], value.shape)
                if value.dtype is not None and ports[index].get("precision"):
                    ports[index].set("precision", precision_of(value))
        _replace_children(layer, "input", "port", ports)

    def _set_outputs(self, layer: Element, values: Sequence[Value]) -> None:
        ids = [port.get("id", "") for port in output_ports(layer)]
        ports: list[Element] = []
        for index, value in enumerate(values):
            port_id = ids[index] if index < len(ids) else _next_id(layer, ports)
            port = deepcopy(value.source.element) if value.source else self._new_port(value, port_id)
            port.set("id", port_id)
            if not _is_as_read(value):
                _set_dims(port, value.shape)
            ports.append(port)
            self.ports[value] = port
        _replace_children(layer, "output", "port", ports)

    def _new_port(self, value: Value, port_id: str) -> Element:
        port = etree.Element("port", id=port_id)
        if not self._legacy:
            port.set("precision", precision_of(value))
        _set_dims(port, value.shape)
        return port


def address_of(port: Element) -> tuple[int, int]:
    return number(next(port.iterancestors("layer")), "id"), number(port, "id")


def edge_element(edge: Sequence[int]) -> Element:
    return etree.Element("edge", dict(zip(_EDGE_FIELDS, map(str, edge), strict=True)))


def _results(graph: Graph) -> list[Result]:
    original: list[Result] = graph.source.results
    if graph.parent is not None:  # The owner's port map refers to these layers.
        return [Result(value, old.element, old.position) for value, old in zip(graph.outputs, original, strict=True)]
    unused: dict[Value, list[Result]] = {}
    for result in original:
        unused.setdefault(result.value, []).append(result)
    return [unused[value].pop(0) if unused.get(value) else Result(value) for value in graph.outputs]


def _known_as(value: Value) -> str | None:
    """The layer name by which users ask for this output, whichever layer now computes it."""
    return value.source.layer.get("name") if value.source and value.source.names_output else None


def _is_as_read(value: Value) -> bool:
    return bool(value.source and value.source.layer is not None and value.source.sizes == sizes_of(value.shape))


def _position(constant: Value) -> int:
    if constant.position >= 0:
        return constant.position
    return min((reader.position for reader in constant.readers), default=-1)


def _next_id(layer: Element, new_ports: list[Element]) -> str:
    ports = (*input_ports(layer), *output_ports(layer), *new_ports)
    return str(1 + max((number(port, "id") for port in ports), default=-1))


def _give_ids(layers: list[Element]) -> None:
    owners = {number(layer, "id"): layer for layer in reversed(layers) if layer.get("id")}
    fresh = count(1 + max(owners, default=-1))
    for layer in layers:
        if not layer.get("id") or owners[number(layer, "id")] is not layer:
            layer.set("id", str(next(fresh)))


def _edges(container: Element, edges: list[tuple[int, int, int, int]]) -> list[Element]:
    """Those that the file had come first, in its order."""
    had = {tuple(number(edge, key) for key in _EDGE_FIELDS): edge for edge in container.iterfind("edges/edge")}
    wanted = set(edges)
    return [had[edge] for edge in had if edge in wanted] + [edge_element(edge) for edge in edges if edge not in had]


def _replace_children(owner: Element, group_tag: str, tag: str, children: list[Element]) -> None:
    if children or owner.find(group_tag) is not None:
        group = child(owner, group_tag)
        group[:] = [*children, *(other for other in group if other.tag != tag)]


def _set_dims(port: Element, shape: Shape | None) -> None:
    dims = [etree.Element("dim") for _ in shape or ()]
    for element, dim in zip(dims, shape or (), strict=True):
        element.text = str(dim) if isinstance(dim, int) else "-1"
    port[:] = [*dims, *(other for other in port if other.tag != "dim")]


def _shape_text(shape: Shape | None, before: str = "") -> str:
    """A dimension that is still dynamic keeps its bounds, such as `1..8`."""
    if shape is None:
        return "..."
    old = [dim.strip(" []") for dim in before.split(",")]
    bounds = old if len(old) == len(shape) and before != "..." else [""] * len(shape)
    return ",".join(
        str(dim) if isinstance(dim, int) else bound if ".." in bound else "?"
        for dim, bound in zip(shape, bounds, strict=True)
    )
