"""An example as graph JSON."""

import json
from typing import Any

import numpy as np

from bench.examples.notation import Speller, UnspeltError
from core.graph.shapes import Shape
from core.graph.tensor import Array

_OPERATIONS = {name: name for name in ("sub", "mul", "div", "pow")}
_OPERATIONS |= {"add": "sum", "add_all": "sum", "squared_difference": "squared_diff"}


class GraphJsonSpeller(Speller):
    """A tensor is its layer's name."""

    def __init__(self) -> None:
        self._layers: list[dict[str, Any]] = []
        self._edges: list[dict[str, Any]] = []

    def input(self, name: str, shape: Shape) -> str:
        return self._layer("Input", [], shape=shape)

    def constant(self, array: Array) -> str:
        return self._layer("Const", [], shape=array.shape, data=array.reshape(-1).tolist())

    def call(self, function: str, *arguments: Any, **keywords: Any) -> str:
        if function == "reshape":
            return self._layer("Reshape", [arguments[0]], params={"shape": arguments[1]})
        if function not in _OPERATIONS:
            raise UnspeltError(function)
        inputs = [
            given if isinstance(given, str) else self.constant(np.array(given, np.float32)) for given in arguments
        ]
        return self._layer("Eltwise", inputs, params={"operation": _OPERATIONS[function]})

    def finish(self, result: str) -> bytes:
        self._layer("Output", [result])
        return json.dumps({"layers": self._layers, "edges": self._edges}).encode()

    def _layer(self, kind: str, inputs: list[str], **fields: Any) -> str:
        name = f"t{len(self._layers)}"
        self._layers.append({"name": name, "type": kind, **fields})
        self._edges += [{"from_layer": given, "to_layer": name, "to_port": port} for port, given in enumerate(inputs)]
        return name
