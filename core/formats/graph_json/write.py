"""Graph to graph JSON. Layers and edges that no pass touched are written with the very fields they had."""

import json
import math
from pathlib import Path
from typing import Any

from core.formats.graph_json.builder import written
from core.formats.graph_json.layers import Record
from core.graph.graph import Graph, Node, Value

_Fields = dict[str, Any]


def write_graph(original: _Fields, graph: Graph, path: Path) -> None:
    layers: list[tuple[float, _Fields]] = [(value.position, value.source.layer) for value in graph.inputs]
    for value in graph.constants:
        position = (
            value.position
            if value.position >= 0 or not value.uses
            else min(reader.position for reader in value.readers)
        )
        layers.append((position, _const(value)))
    edges: list[tuple[float, _Fields]] = []
    for node in graph.ordered():
        layers.append((node.position, node.source.layer | {"name": node.name}))
        edges += [_edge(value, node, port) for port, value in enumerate(node.inputs) if value]
    for value in filter(needs_output_layer, graph.outputs):
        reader = Node("Output", output_layer_name(value), [value], [], source=Record({}))
        layers.append((math.inf, {"name": reader.name, "type": reader.op}))
        edges.append(_edge(value, reader, 0))
    document = original | {"layers": _in_order(layers)}
    if edges or "edges" in original:
        document["edges"] = _in_order(edges)
    # ASCII, since JSON can hold half of a surrogate pair and UTF-8 cannot.
    path.write_text(_dump(_finite(document)), encoding="ascii")


def needs_output_layer(value: Value) -> bool:
    """Without Output layers the results are what nobody reads, which after a cut may be other values."""
    graph = value.graph
    if graph is None or not value.is_output or (value.producer and value.producer.op == "Output"):
        return False
    return any(len(output.uses) > 1 or output.constant for output in graph.outputs) or any(
        not other.uses for output in graph.outputs if output.producer for other in output.producer.outputs
    )


def output_layer_name(value: Value) -> str:
    return f"{value.name}/Output"


def _in_order(placed: list[tuple[Any, _Fields]]) -> list[_Fields]:
    return [fields for _, fields in sorted(placed, key=lambda pair: pair[0])]


def _const(value: Value) -> _Fields:
    record: Record | None = value.source
    if record is not None and value.derived_from is None:
        return record.layer
    assert value.constant is not None
    stored = value.constant.stored
    is_flat = isinstance(stored, list) and not any(isinstance(element, list) for element in stored)
    data = stored if is_flat else value.constant.array().ravel().tolist()
    fields = record.layer if record else {"name": value.name, "type": "Const", "dtype": str(value.dtype)}
    return fields | {"shape": list(value.constant.shape), "data": data}


def _edge(value: Value, reader: Node, port: int) -> tuple[float, _Fields]:
    position, fields = reader.source.edges.get(port, (math.inf, {"from_layer": "", "to_layer": "", "to_port": port}))
    producer = value.producer
    fields = fields | {"from_layer": producer.name if producer else value.name, "to_layer": reader.name}
    from_port = producer.outputs.index(value) if producer else 0
    if from_port or "from_port" in fields:
        fields["from_port"] = from_port
    if port in reader.new_shapes:
        fields["new_shape"] = written(reader.new_shapes[port])
    elif fields.get("new_shape") is not None:
        del fields["new_shape"]
    return position, fields


def _finite(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list):
        return [_finite(element) for element in item]
    return json.dumps(item) if isinstance(item, float) and not math.isfinite(item) else item


def _dump(document: _Fields) -> str:
    """One layer or edge a line, which is what a diff shows best."""

    def field(key: str, value: Any) -> str:
        if key in ("layers", "edges") and value:
            return f'  "{key}": [\n' + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        return f"  {json.dumps(key)}: {json.dumps(value)}"

    return "{\n" + ",\n".join(field(key, value) for key, value in document.items()) + "\n}\n"
