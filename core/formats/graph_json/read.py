"""Graph JSON to graph."""

import json
import math
from collections import Counter
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

import numpy as np
from pydantic import ValidationError

from core.base.errors import InvalidModelError, explain, unknown_name
from core.base.files import ModelFiles
from core.base.limits import check_json_depth, check_limit
from core.formats.graph_json import schema
from core.formats.graph_json.layers import KNOWN_TYPES, PARAMS, TAKE_MANY, Record
from core.formats.graph_json.parameters import unknown_parameters
from core.graph.graph import Graph, Node, Value
from core.graph.shapes import Shape, is_static, show
from core.graph.tensor import Array, DType, Tensor

_MOST_PORTS = 4096
_DTYPES = (
    *("float32", "float64", "float16", "bool"),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
)


def parse(files: ModelFiles) -> dict[str, Any]:
    check_limit(
        "The size of the graph JSON in bytes", files.path.stat().st_size, files.limits.json_bytes, "MAX_JSON_BYTES"
    )
    data = files.path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
        check_json_depth(text, files.limits.json_depth)
        document: dict[str, Any] = json.loads(text, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise InvalidModelError(f"{files.name} is not valid Unicode ({error}). Save it as UTF-8.") from error
    except ValueError as error:
        raise InvalidModelError(f"{files.name} is not valid JSON: {error}.") from error
    if isinstance(document, dict) and isinstance(document.get("layers"), list):
        files.limits.check_nodes(len(document["layers"]))
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the field {repeated!r} stands twice in one object")
    return fields


def read_graph(document: dict[str, Any]) -> Graph:
    try:
        checked = schema.Graph.model_validate(document)
    except ValidationError as error:
        raise InvalidModelError(f"The graph does not fit the graph JSON schema. {explain(error)}.") from error
    names = Counter(layer.name for layer in checked.layers)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InvalidModelError(
            f"The layer name {repeated[0]!r} is used {names[repeated[0]]} times. Rename the duplicates."
        )
    ports_read: dict[str, int] = {}
    for edge in checked.edges:
        for end in (edge.from_layer, edge.to_layer):
            if end not in names:
                raise InvalidModelError(f"{_edge(edge)} dangles. {unknown_name('layer', end, names)}")
        if max(edge.from_port, edge.to_port) >= _MOST_PORTS:
            raise InvalidModelError(f"{_edge(edge)} has a port above the limit of {_MOST_PORTS - 1}.")
        ports_read[edge.from_layer] = max(ports_read.get(edge.from_layer, 1), edge.from_port + 1)

    graph = Graph("main")
    nodes: dict[str, Node] = {}
    outputs: dict[str, list[Value]] = {}
    for position, (layer, raw) in enumerate(zip(checked.layers, document["layers"], strict=True)):
        kind = KNOWN_TYPES.get(layer.type.strip().lower())
        if kind in ("Input", "Const"):
            value = _source_value(layer, kind)
            value.source, value.position = Record(raw), position
            outputs[layer.name] = [graph.add_constant(value) if value.constant else graph.add_input(value)]
        else:
            nodes[layer.name] = _node(layer, kind, ports_read.get(layer.name, 1), Record(raw), position)
            outputs[layer.name] = [] if kind == "Output" else nodes[layer.name].outputs
    for position, (edge, raw) in enumerate(zip(checked.edges, document.get("edges", []), strict=True)):
        _connect(edge, outputs[edge.from_layer], nodes.get(edge.to_layer)).source.edges[edge.to_port] = (position, raw)
    for node in nodes.values():
        _check_ports(node)
        graph.add_node(node)
    # Without Output layers, the results are whatever nobody reads.
    ends = [node for node in nodes.values() if node.op == "Output"] or nodes.values()
    graph.sink.set_inputs(value for node in ends for value in node.outputs if not value.uses)
    return graph


def doubts_about(node: Node) -> list[str]:
    """Unknown types and extra fields pass through, but one that looks like a known one was probably meant as that."""
    if node.domain and (near := get_close_matches(normalize("NFKC", node.op).lower(), KNOWN_TYPES, 1, 0.85)):
        return [
            f"Layer {node.name!r} has the unknown type {node.op!r}, and is left alone. Is it {KNOWN_TYPES[near[0]]}?"
        ]
    if node.domain or node.op == "Output":
        return []
    stray = _stray_broadcast_fields(node) if node.op == "Eltwise" else []
    misplaced = [
        f"Eltwise {node.name!r} has the field {key!r}, which has no effect: it broadcasts by the rule "
        f"'{node.attrs['auto_broadcast']}'. To place an operand, put `auto_broadcast: pdpd` and `axis` in `params`."
        for key in stray
    ]
    return misplaced + [
        f"{node.op} {node.name!r} has the parameter {key!r}, which is not known here in this form. The layer is not "
        "folded, merged or replaced, and is verified as if it lacked that parameter."
        for key in unknown_parameters(node)
        if key not in stray
    ]


def _stray_broadcast_fields(node: Node) -> list[str]:
    layer, settings = node.source.layer, ("auto_broadcast", "axis")
    params = layer["params"]
    stray = [key for key in (*layer, *(params.keys() - settings)) if get_close_matches(key.lower(), settings, 1, 0.75)]
    if params.get("axis") not in (None, -1) and "auto_broadcast" not in params:
        stray.append("axis")
    return sorted(stray)


def _edge(edge: schema.Edge) -> str:
    return f"The edge from {edge.from_layer!r} to {edge.to_layer!r}"


def _connect(edge: schema.Edge, offered: list[Value], reader: Node | None) -> Node:
    if reader is None:
        raise InvalidModelError(f"{_edge(edge)} goes into an Input or Const, which reads nothing.")
    if edge.from_port >= len(offered):
        raise InvalidModelError(f"{_edge(edge)} leaves port {edge.from_port}, and that layer has no such output.")
    reader.inputs += [None] * (edge.to_port + 1 - len(reader.inputs))
    if reader.inputs[edge.to_port] is not None:
        raise InvalidModelError(
            f"Two edges go into port {edge.to_port} of {reader.name!r}. Give each its own `to_port`."
        )
    reader.inputs[edge.to_port] = offered[edge.from_port]
    if edge.new_shape is not None:
        reader.new_shapes[edge.to_port] = tuple(edge.new_shape)
    return reader


def _check_ports(node: Node) -> None:
    if node.domain:
        return
    wanted = 2 if node.op == "Eltwise" else 1
    takes_more = node.op == "Eltwise" and node.attrs["operation"] in TAKE_MANY
    if None in node.inputs or len(node.inputs) < wanted or (len(node.inputs) > wanted and not takes_more):
        ports = [port for port, value in enumerate(node.inputs) if value]
        needed = list(range(max(wanted, len(ports)) if takes_more else wanted))
        raise InvalidModelError(
            f"{node.op} {node.name!r} needs edges into the ports {needed}, and has them into {ports}."
        )


def _node(layer: schema.Layer, kind: str | None, ports_read: int, record: Record, position: int) -> Node:
    declared = layer.output_shapes or [layer.shape] + [None] * (ports_read - 1 if kind is None else 0)
    outputs = [
        Value(f"{layer.name}:{port}" if port else layer.name, _dtype(layer), _declared(shape, layer))
        for port, shape in enumerate(declared[:1] if kind else declared)
    ]
    attrs = {}
    if kind in PARAMS:
        params = ({} if layer.shape is None else {"shape": layer.shape}) | (layer.params or {})
        try:
            attrs = dict(PARAMS[kind].model_validate(params))
        except ValidationError as error:
            raise InvalidModelError(f"{kind} {layer.name!r} has bad `params`. {explain(error)}") from error
    return Node(kind or layer.type, layer.name, [], outputs, "" if kind else "custom", attrs, record, position=position)


def _declared(dims: list[schema.Dimension] | None, layer: schema.Layer) -> Shape | None:
    if dims is None:
        return None
    if any(isinstance(dim, int) and dim < -1 for dim in dims):
        raise InvalidModelError(f"The shape {dims} of {layer.name!r} has a negative dimension.")
    return tuple(None if dim in (-1, "", "?") else dim for dim in dims)


def _dtype(layer: schema.Layer) -> DType | None:
    if layer.dtype is None:
        return None
    name = layer.dtype.strip().lower()
    if name not in _DTYPES:
        raise InvalidModelError(f"Layer {layer.name!r}: {unknown_name('dtype', layer.dtype, _DTYPES)}")
    return np.dtype(name)


def _source_value(layer: schema.Layer, kind: str) -> Value:
    given = _dtype(layer)
    dtype, shape = np.dtype(np.float32) if given is None else given, _declared(layer.shape, layer)
    if kind == "Input":
        return Value(layer.name, dtype, shape)
    if layer.data is None:
        raise InvalidModelError(f"Const {layer.name!r} has no `data`. Give its values, or make it an Input.")
    array = _array(layer, dtype)
    shape = array.shape if shape is None else shape
    if not is_static(shape) or math.prod(shape) != array.size or (array.ndim > 1 and array.shape != shape):
        raise InvalidModelError(
            f"Const {layer.name!r} has the shape {show(shape)}, but its data is {show(array.shape)}."
        )
    return Value(layer.name, dtype, shape, Tensor(dtype, shape, lambda: array, stored=layer.data))


def _array(layer: schema.Layer, dtype: DType) -> Array:
    try:
        given = np.array(layer.data, dtype=object)
        if not all(isinstance(element, int | float | str) for element in given.flat):
            raise ValueError("it is ragged, or holds something that is no number")
        with np.errstate(over="raise"):
            array = given.astype(dtype)
        if dtype.kind != "f" and not np.array_equal(array, given):
            raise ValueError("it has values that the type cannot hold")
    except (ValueError, OverflowError, FloatingPointError, RuntimeError) as error:
        raise InvalidModelError(f"The data of Const {layer.name!r} is not {dtype}: {error}.") from error
    return array
