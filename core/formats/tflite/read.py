"""Turns a file's subgraphs into graphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from core.base.errors import InvalidModelError
from core.formats.tflite.container import Container
from core.formats.tflite.infer import refine_shapes
from core.formats.tflite.malformed import GIVE_ONE_RESULT
from core.formats.tflite.ops import (
    BUILTINS,
    CUSTOM_DOMAIN,
    OperatorRecord,
    builtin_number,
    called_subgraphs,
    options_seen_by,
)
from core.formats.tflite.tensors import DTYPES, TensorRecord, listed, stated_shape, text
from core.formats.tflite.validate import ABSENT, quantization_tensors
from core.graph.graph import Graph, Node, Value
from core.graph.shapes import show
from core.graph.tensor import Tensor

_MOST_ELEMENTS = 2**56
"""NumPy refuses a shape beyond this even for an empty array."""


@dataclass(frozen=True)
class SubgraphRecord:
    """A graph's `source`."""

    subgraph: Any
    index: int
    names: list[str]
    """Of its tensors' values, by index."""
    loose: list[Value]
    """Tensors that are no part of the graph, such as an LSTM's intermediates."""


def unique_names(given: Sequence[str], unnamed: str) -> list[str]:
    """An empty or repeated name is told apart by its index."""
    reserved = set(given)
    names: dict[str, None] = {}
    for index, name in enumerate(given):
        if not name or name in names:
            name = f"{name or unnamed}#{index}"
            while name in reserved or name in names:
                name += "#"
        names[name] = None
    return list(names)


def entry_indices(model: Any) -> list[int]:
    return list(dict.fromkeys(signature.subgraphIndex for signature in model.signatureDefs or [])) or [0]


def read_graphs(container: Container) -> list[Graph]:
    model = container.model
    keys = {signature.subgraphIndex: signature.signatureKey for signature in model.signatureDefs or []}
    given = [text(keys.get(index) or subgraph.name) for index, subgraph in enumerate(model.subgraphs)]
    names, entries = unique_names(["main", *given[1:]], "subgraph"), entry_indices(model)
    graphs = [_SubgraphReader(container, index, name).read(index in entries) for index, name in enumerate(names)]
    refine_shapes(graphs)
    for value in (value for graph in graphs for value in (*graph.values(), *graph.source.loose) if value.source):
        value.source.shape = value.shape
    return graphs


class _SubgraphReader:
    def __init__(self, container: Container, index: int, name: str) -> None:
        self._container = container
        self._subgraph = container.model.subgraphs[index]
        self._tensors = listed(self._subgraph.tensors)
        names = unique_names([text(tensor.name) for tensor in self._tensors], "tensor")
        self._graph = Graph(name, SubgraphRecord(self._subgraph, index, names, []))
        self._values = [
            Value(names[i], DTYPES.get(tensor.type), stated_shape(tensor), source=TensorRecord(tensor, i), position=i)
            for i, tensor in enumerate(self._tensors)
        ]

    def read(self, is_entry: bool) -> Graph:
        graph, values = self._graph, self._values
        ranked = [tensor.hasRank for tensor in self._tensors if listed(tensor.shape)]
        predates_has_rank = not ranked or not all(ranked)
        for index in listed(self._subgraph.inputs):
            value = graph.add_input(values[index])
            if value.shape is None and is_entry and predates_has_rank:
                value.shape = ()
        for operator in listed(self._subgraph.operators):
            graph.add_node(self._node(operator))
        graph.sink.set_inputs(values[index] for index in listed(self._subgraph.outputs))
        graph.pins.set_inputs(values[index] for index in self._pinned())
        for value in values:
            if value.graph is None:
                self._add_stored(value)
        return graph

    def _pinned(self) -> list[int]:
        indices = [index for tensor in self._tensors for index in quantization_tensors(tensor).values()]
        for signature in self._container.model.signatureDefs or []:
            if signature.subgraphIndex == self._graph.source.index:
                named = {entry.tensorIndex for entry in listed(signature.outputs)}
                indices += sorted(named - set(listed(self._subgraph.outputs)))
        return [index for index in indices if index != ABSENT]

    def _node(self, operator: Any) -> Node:
        code = self._container.model.operatorCodes[operator.opcodeIndex]
        op, domain = BUILTINS.get(builtin_number(code), f"BUILTIN_{builtin_number(code)}"), ""
        if op == "CUSTOM":
            op, domain = text(code.customCode) or op, CUSTOM_DOMAIN
        inputs = [None if index == ABSENT else self._values[index] for index in listed(operator.inputs)]
        outputs = [Value("") if index == ABSENT else self._values[index] for index in listed(operator.outputs)]
        for output in outputs:
            # Operators run in the file's order, so such a tensor would mean one thing here and another there.
            if output.graph is not None or output.uses or output in inputs or outputs.count(output) > 1:
                raise self._damaged(output, "is written twice, or read before it is written")
        if not domain and op in GIVE_ONE_RESULT and len(outputs) > 1:
            raise self._damaged(outputs[0], f"is one of {len(outputs)} outputs of a {op}, which has one")
        name = next((output.name for output in outputs if output.name), f"{op}#{len(self._graph.nodes)}")
        return Node(op, name, inputs, outputs, domain, options_seen_by(op, operator), OperatorRecord(operator, code))

    def _add_stored(self, value: Value) -> None:
        """Variables, and sparse, packed and string data, are among the constants with no `constant` to look at."""
        tensor = value.source.tensor
        piece = self._container.buffers[tensor.buffer] if tensor.buffer else None
        if not piece and not value.uses:
            self._graph.source.loose.append(value)
            return
        self._graph.add_constant(value)
        shape, dtype = tuple(listed(tensor.shape)), value.dtype
        if piece:
            value.shape = shape
        is_opaque = tensor.isVariable or tensor.sparsity or (tensor.quantization and tensor.quantization.detailsType)
        if not piece or is_opaque or dtype is None or dtype.hasobject:
            return
        needed = math.prod(shape) * dtype.itemsize
        is_possible = min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < _MOST_ELEMENTS
        if not is_possible or len(piece) < needed:
            raise self._damaged(value, f"is {dtype} {show(shape)}, and its buffer has {len(piece):,} bytes")
        data = self._container.view(piece)[:needed].view(dtype)
        value.constant = Tensor(dtype, shape, lambda: data, stored=tensor.buffer)
        value.source.is_constant = True

    def _damaged(self, value: Value, fault: str) -> InvalidModelError:
        return InvalidModelError(f"The tensor {value.name!r} of {self._graph.name!r} {fault}. Export the model again.")


def call_depth(graphs: list[Graph], most: int) -> int:
    """How deep subgraphs call each other. One that calls itself counts as deeper than `most`."""
    calls = [{index for node in graph.nodes for index in called_subgraphs(node.attrs)} for graph in graphs]
    level = set(range(len(graphs)))
    for depth in range(most + 1):
        if not (level := {called for index in level for called in calls[index] if 0 <= called < len(graphs)}):
            return depth
    return most + 1
