"""Gives each kind of call its own copy of a local function.

A rewrite of a function must suit all its callers, so where they pass different ranks or types, little can be done.
The copies are made before the rules run. Those that come out alike are joined again, so a file gains a function only
where a rule has used the difference.
"""

from collections.abc import Hashable
from hashlib import sha256
from itertools import count

from onnx import FunctionProto, NodeProto

from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.read import Reader
from core.graph.graph import Graph, Node, Value

_MOST_COPIES = 256


class FunctionCopies:
    def __init__(self, roots: list[Graph], reader: Reader, inference: ModelInference) -> None:
        """Adds to `roots`, and takes from it."""
        self._roots, self._reader, self._inference = roots, reader, inference
        self.originals: dict[Graph, Graph] = {}
        """By copy."""

    def split(self) -> None:
        """Only before any edit, since a copy is read from the file."""
        while groups := self._calls_to_move()[: _MOST_COPIES - len(self.originals)]:
            for function, calls in groups:
                copy = self._copy(self.originals.get(function, function))
                for call in calls:
                    _redirect(call, copy)
            self._inference.run()  # A function that a copy calls may now have callers that differ.

    def join(self) -> None:
        held = len(self.originals)
        while twins := self._twins():
            for node in [node for root in self._roots for graph in root.with_bodies() for node in graph.nodes]:
                if (callee := self._inference.function_called_by(node)) and callee in twins:
                    _redirect(node, twins[callee])
            for copy in twins:
                self._roots.remove(copy)
                del self.originals[copy], self._inference.functions[copy.name]
        if len(self.originals) < held:
            self._inference.run()

    def _calls_to_move(self) -> list[tuple[Graph, list[Node]]]:
        """The first kind of call keeps the function itself."""
        by_kind: dict[Graph, dict[Hashable, list[Node]]] = {}
        for call, kinds in self._inference.kinds_of_call.items():
            if function := self._inference.function_called_by(call):
                by_kind.setdefault(function, {}).setdefault(frozenset(kinds), []).append(call)
        return [(function, calls) for function, groups in by_kind.items() for calls in list(groups.values())[1:]]

    def _copy(self, function: Graph) -> Graph:
        proto = FunctionProto()
        proto.CopyFrom(function.source.proto)
        taken = {root.source.proto.name for root in self._roots}
        proto.name = next(name for number in count(2) if (name := f"{proto.name}_{number}") not in taken)
        copy = self._reader.function(proto)
        self._roots.append(copy)
        self._inference.functions[copy.name], self.originals[copy] = copy, function
        return copy

    def _twins(self) -> dict[Graph, Graph]:
        """For each copy that computes just what an earlier one or its original does: that one."""
        first: dict[Hashable, Graph] = {}
        twins: dict[Graph, Graph] = {}
        for function in (*dict.fromkeys(self.originals.values()), *self.originals):
            twin = first.setdefault((self.originals.get(function, function), _structure(function, {})), function)
            if twin is not function:
                twins[function] = twin
        return twins


def _redirect(call: Node, function: Graph) -> None:
    source = NodeProto()
    source.CopyFrom(call.source)
    source.op_type = call.op = function.source.proto.name
    call.source = source


def _structure(graph: Graph, numbers: dict[Value, int]) -> Hashable:
    """All that decides what the graph computes, without its names."""

    def identify(value: Value | None) -> Hashable:
        if value is None or (tensor := value.constant) is None:
            return value and numbers.setdefault(value, len(numbers))
        return tensor.dtype, tensor.shape, sha256(tensor.array().tobytes()).digest()

    def describe(node: Node) -> Hashable:
        attributes = tuple(attribute.SerializeToString() for attribute in node.source.attribute)
        bodies = tuple(_structure(body, numbers) for body in node.subgraphs)
        return node.domain, node.op, attributes, tuple(map(identify, node.inputs)), bodies, *map(identify, node.outputs)

    return tuple(map(identify, graph.inputs)), *map(describe, graph.ordered()), tuple(map(identify, graph.outputs))
