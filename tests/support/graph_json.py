"""Short ways to write graph JSON."""


def source(name, shape, **fields):
    return {"name": name, "type": "Const" if "data" in fields else "Input", "shape": shape, **fields}


def eltwise(name, operation, **params):
    return {"name": name, "type": "Eltwise", "params": {"operation": operation, **params}}


def output(name="y"):
    return {"name": name, "type": "Output"}


def edge(from_layer, to_layer, to_port=0, **fields):
    return {"from_layer": from_layer, "to_layer": to_layer, "to_port": to_port, **fields}


def binary(a, b, operation="sub", **params):
    """`y = a <operation> b`, from two layers or two shapes."""
    a, b = (given if isinstance(given, dict) else source(name, given) for name, given in (("a", a), ("b", b)))
    return {
        "layers": [a, b, eltwise("op", operation, **params), output()],
        "edges": [edge(a["name"], "op", 0), edge(b["name"], "op", 1), edge("op", "y")],
    }


def layers(graph):
    return {layer["name"]: layer for layer in graph["layers"]}


def inputs_of(graph, name):
    edges = sorted((e for e in graph["edges"] if e["to_layer"] == name), key=lambda e: e.get("to_port", 0))
    return [e["from_layer"] for e in edges]
