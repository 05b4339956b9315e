"""Infers types and shapes through a whole model, its bodies and its functions.

Nothing inferred is written to the file. What the file declares of inner tensors is often stale, so it is believed
only where there is nothing else: a rank, or the output of an op that we do not know.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import AttributeProto, NodeProto, TypeProto

from core.base.errors import InvalidModelError
from core.base.limits import Limits
from core.formats.onnx.inference.single_node import NodeInference, schema_of, shape_in
from core.formats.onnx.ops import ELEMENTWISE
from core.formats.onnx.read import bodies_of, decode_attributes, function_key
from core.formats.onnx.tensors import dtype_of
from core.graph.contents import contents_of, ints_in
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.shapes import Shape
from core.graph.tensor import Array, DType

_Bindings = dict[str, AttributeProto]
_ANY = re.compile(r"\?.*|-1|none|null|dynamic|unknown", re.IGNORECASE)
"""Names that exporters give to every dynamic dimension, equal or not."""


@dataclass(frozen=True)
class _Facts:
    dtype: DType | None = None
    shape: Shape | None = None
    contents: Array | None = None
    container: TypeProto | None = None
    rank_varies: bool = False


class ModelInference(NodeInference):
    def __init__(self, roots: Sequence[Graph], opsets: dict[str, int], limits: Limits) -> None:
        super().__init__(opsets)
        self._limits = limits
        self._nodes_called = 0
        self._main = roots[0]
        self.functions = {graph.name: graph for graph in roots[1:]}
        self._calling: list[Graph] = []
        self.kinds_of_call: dict[Node, list[Hashable]] = {}
        """For each time that a function is called there: the ranks and types that its elementwise nodes then see."""
        self._over_all_calls: dict[Value, _Facts] = {}
        self._rank_varies: set[Value] = set()
        self._input_dims: set[str] = set()

    def run(self) -> None:
        self._over_all_calls, self.kinds_of_call, self._nodes_called = {}, {}, 0
        for value in self._main.inputs:
            declared = self._main.source.declared.get(value.name)
            dims = (declared and shape_in(declared)) or ()
            # A name that stands twice in one shape is more often an exporter's word for "any" than a square.
            self._input_dims |= {d for d in dims if isinstance(d, str) and dims.count(d) == 1 and not _ANY.fullmatch(d)}
            self._set(value, _Facts())
            self._fill_in_as_declared(value, with_sizes=True)
        self._graph(self._main, {})
        for function in self.functions.values():
            if not any(value in self._over_all_calls for value in function.values()):
                self._call(function, [], {})
        for value, facts in self._over_all_calls.items():
            self._set(value, facts)

    def run_alone(self, node: Node) -> bool:
        """False where bodies are concerned, whose sizes must hold in every round and for every caller."""
        if node.graph is not self._main or node.subgraphs or self.function_called_by(node):
            return False
        self._node(node, {})
        return True

    def function_called_by(self, node: Node) -> Graph | None:
        if not self.functions:
            return None
        return self.functions.get(function_key(node.source.domain, node.op, node.source.overload))

    def _graph(self, graph: Graph, bindings: _Bindings) -> None:
        for node in graph.ordered():
            self._node(node, bindings)

    def _node(self, node: Node, bindings: _Bindings) -> None:
        function, restated = self.function_called_by(node), self._main.source.restated
        if node.subgraphs or function:
            found = self._through_bodies(node, function, bindings)
            for port, output in enumerate(node.outputs):
                self._set(output, found[port] if port < len(found) else _Facts())
        else:
            self._infer_bound(node, bindings)
            if node.graph is self._main and node.outputs:
                self.learn_from(node)
        for output in node.outputs:
            if output.shape is not None and output.dtype is not None and not (restated and output.name in restated):
                continue
            # A Squeeze without axes drops whichever dynamic dimensions happen to be 1.
            varies = is_op(node, "Squeeze") and node.operands and node.operands[0].shape is not None
            if output.shape is None and (varies or not self._rank_varies.isdisjoint(node.operands)):
                self._rank_varies.add(output)
            unknown_op = not function and not schema_of(node.op, self.opsets.get(node.domain, 1), node.domain)
            self._fill_in_as_declared(output, with_sizes=unknown_op)

    def _infer_bound(self, node: Node, bindings: _Bindings) -> None:
        source, attrs = node.source, node.attrs
        if self._calling and any(attribute.ref_attr_name for attribute in source.attribute):
            node.source = NodeProto(attribute=_bind(source.attribute, bindings).values())
            node.attrs = decode_attributes(node.source)
        self.infer(node)
        node.source, node.attrs = source, attrs

    def _through_bodies(self, node: Node, function: Graph | None, bindings: _Bindings) -> list[_Facts]:
        given = [self._facts(value) for value in node.inputs]
        if function:
            defaults = {attribute.name: attribute for attribute in function.source.proto.attribute_proto}
            found = self._call(function, given, defaults | _bind(node.source.attribute, bindings))
            self.kinds_of_call.setdefault(node, []).append(self._kind_of_last_call(function))
            return found
        if is_op(node, "If") and len(node.subgraphs) == 2 and node.operands:
            return self._if(node, bindings)
        if is_op(node, "Loop"):
            return self._loop(node, given, bindings)
        if is_op(node, "Scan") and self.opsets[""] >= 9 and isinstance(node.attrs.get("num_scan_inputs"), int):
            return self._scan(node, given, bindings)
        for body in node.subgraphs:
            self._body(body, [], bindings)
        return []

    def _body(self, body: Graph, given: Sequence[_Facts], bindings: _Bindings) -> list[_Facts]:
        for port, value in enumerate(body.inputs):
            self._set(value, given[port] if port < len(given) else _Facts())
            self._fill_in_as_declared(value, with_sizes=False)
        self._graph(body, bindings)
        return [self._facts(value) for value in body.outputs]

    def _call(self, function: Graph, given: Sequence[_Facts], bindings: _Bindings) -> list[_Facts]:
        if function in self._calling:
            raise InvalidModelError(f"The function {function.name!r} calls itself, which ONNX does not allow.")
        self._calling.append(function)
        # A runtime inlines each call, and a few functions that call each other twice can stand for billions of nodes.
        self._nodes_called += len(function.nodes)
        self._limits.check_nodes(self._nodes_called)
        self._limits.check_subgraph_depth(len(self._calling))
        found = self._body(function, given, bindings)
        self._calling.pop()
        # A rewrite of the body serves every caller, so only what holds for all of them counts.
        occasion = self.symbols.fresh()
        for value in (value for graph in function.with_bodies() for value in graph.values() if not value.constant):
            facts, earlier = self._facts(value), self._over_all_calls.get(value)
            self._over_all_calls[value] = facts if earlier is None else self._common_facts(earlier, facts, occasion)
        return found

    def _kind_of_last_call(self, function: Graph) -> Hashable:
        nodes = [node for graph in function.with_bodies() for node in graph.nodes]
        seen = [(str(v.dtype), v.rank) for node in nodes if is_op(node, *ELEMENTWISE) for v in node.operands]
        return *seen, *(self.kinds_of_call[node][-1] for node in nodes if node in self.kinds_of_call)

    def _if(self, node: Node, bindings: _Bindings) -> list[_Facts]:
        labels = [label for label, _ in bodies_of(node.source)]
        found = [self._body(body, [], bindings) for body in node.subgraphs]
        condition = ints_in(node.operands[0])
        taken = condition and ("then_branch" if condition[0] else "else_branch")
        if taken and taken in labels:
            return found[labels.index(taken)]
        occasion = self.symbols.fresh()
        return [self._common_facts(a, b, occasion) for a, b in zip(*found, strict=False)]

    def _loop(self, node: Node, given: list[_Facts], bindings: _Bindings) -> list[_Facts]:
        body = node.subgraphs[0]
        # Runtimes give the counter and the condition the rank that the body declares: a scalar, or [1].
        declared = [body.source.declared.get(value.name) for value in body.inputs[:2]]
        shapes = [(1,) if type_proto and shape_in(type_proto) else () for type_proto in (*declared, None, None)]
        counter, condition = _Facts(np.dtype(np.int64), shapes[0]), _Facts(np.dtype(np.bool_), shapes[1])
        carried, found = self._iterate(body, [counter], [condition, *given[2:]], [], bindings)
        trips, goes = (facts.contents for facts in given[:2]) if len(given) > 1 else (None, None)
        runs = all(
            node.input(port) is None or (known is not None and known.size and self.symbols.at_least(known.flat[0], 1))
            for port, known in enumerate((trips, goes))
        )
        rows = zip(found[len(carried) :], body.outputs[len(carried) :], strict=True)
        stacked = [_with_axis(facts if runs else _without_rounds(facts, value, body), 0) for facts, value in rows]
        return [*carried[1:], *stacked]

    def _scan(self, node: Node, given: list[_Facts], bindings: _Bindings) -> list[_Facts]:
        states = len(given) - node.attrs["num_scan_inputs"]
        in_axes, out_axes = (node.attrs.get(name, []) for name in ("scan_input_axes", "scan_output_axes"))
        if not isinstance(in_axes, list) or not isinstance(out_axes, list):
            self._body(node.subgraphs[0], [], bindings)
            return []
        slices = [_without_axis(f, in_axes[i] if i < len(in_axes) else 0) for i, f in enumerate(given[states:])]
        carried, found = self._iterate(node.subgraphs[0], [], given[:states], slices, bindings)
        stacked = [_with_axis(f, out_axes[i] if i < len(out_axes) else 0) for i, f in enumerate(found[states:])]
        return [*carried, *stacked]

    def _iterate(
        self, body: Graph, before: list[_Facts], start: list[_Facts], after: list[_Facts], bindings: _Bindings
    ) -> tuple[list[_Facts], list[_Facts]]:
        """Infers a loop's body repeatedly, dropping what an iteration changes, until the rest holds for all."""
        carried = [_Facts(f.dtype, f.shape, rank_varies=f.rank_varies) for f in start]
        while True:
            found = self._body(body, [*before, *carried, *after], bindings)
            widened = [_widen(old, new) for old, new in zip(carried, found, strict=False)] + carried[len(found) :]
            if all(new.shape == old.shape for old, new in zip(carried, widened, strict=True)):
                return carried, found
            carried = widened

    def _common_facts(self, a: _Facts, b: _Facts, occasion: Hashable) -> _Facts:
        dtype = a.dtype if a.dtype is not None and b.dtype is not None and a.dtype == b.dtype else None
        if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
            varies = a.rank_varies or b.rank_varies or (a.shape is not None and b.shape is not None)
            return _Facts(dtype, container=a.container if a.container == b.container else None, rank_varies=varies)
        dims = zip(a.shape, b.shape, strict=True)
        shape = tuple(x if x == y else self.symbols.opaque(occasion, x, y) for x, y in dims)
        agree = a.contents is not None and b.contents is not None and np.array_equal(a.contents, b.contents)
        return _Facts(dtype, shape, a.contents if agree else None)

    def _facts(self, value: Value | None) -> _Facts:
        if value is None:
            return _Facts()
        varies = value in self._rank_varies
        return _Facts(value.dtype, value.shape, contents_of(value), self.containers.get(value), varies)

    def _set(self, value: Value, facts: _Facts) -> None:
        value.dtype, value.shape, value.contents = facts.dtype, facts.shape, facts.contents
        self.name_dims(value)
        self.containers.pop(value, None)
        self._rank_varies.discard(value)
        if facts.container is not None:
            self.containers[value] = facts.container
        if facts.rank_varies:
            self._rank_varies.add(value)

    def _fill_in_as_declared(self, value: Value, with_sizes: bool) -> None:
        assert value.graph is not None
        declared = value.graph.source.declared.get(value.name)
        if declared is None or declared.WhichOneof("value") is None:
            return
        if not declared.HasField("tensor_type"):
            if value.graph is self._main and value.producer is None:
                self.containers[value] = _without_names(declared)
            return
        if value.dtype is None:
            value.dtype = dtype_of(declared.tensor_type.elem_type)
        shape = shape_in(declared)
        if shape is not None and value.producer and value.name in value.graph.source.restated:
            known = value.shape if value.rank == len(shape) else shape
            value.shape = tuple(a if isinstance(a, int) else b for a, b in zip(shape, known or (), strict=True))
            self.name_dims(value)
        if value.shape is None and shape is not None and value not in self._rank_varies:
            value.shape = tuple(
                d if with_sizes and (isinstance(d, int) or d in self._input_dims) else None for d in shape
            )
            self.name_dims(value)


def _without_names(container: TypeProto) -> TypeProto:
    """One name in a sequence's declaration may stand for another size in each of its tensors."""
    inner = plain = TypeProto()
    plain.CopyFrom(container)
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, str(kind)).elem_type
    for dim in inner.tensor_type.shape.dim:
        dim.ClearField("dim_param")
    return plain


def _bind(attributes: Sequence[AttributeProto], bindings: _Bindings) -> _Bindings:
    bound = {}
    for attribute in attributes:
        if not attribute.ref_attr_name:
            bound[attribute.name] = attribute
        elif attribute.ref_attr_name in bindings:
            bound[attribute.name] = AttributeProto()
            bound[attribute.name].CopyFrom(bindings[attribute.ref_attr_name])
            bound[attribute.name].name = attribute.name
    return bound


def _widen(old: _Facts, new: _Facts) -> _Facts:
    if old.shape is None:
        return old
    if new.shape is None or len(new.shape) != len(old.shape):
        return _Facts(old.dtype, rank_varies=new.shape is not None or new.rank_varies)
    return _Facts(old.dtype, tuple(a if a == b else None for a, b in zip(old.shape, new.shape, strict=True)))


def _without_rounds(facts: _Facts, row: Value, body: Graph) -> _Facts:
    """Keeps only the facts that also hold for zero iterations, when a runtime goes by the body's declared shapes."""
    declared = body.source.declared.get(row.name)
    shape = declared and shape_in(declared)
    if facts.shape is None or shape is None or len(shape) != len(facts.shape):
        return _Facts(facts.dtype)
    return _Facts(
        facts.dtype,
        tuple(a if a == b and isinstance(a, int) else None for a, b in zip(facts.shape, shape, strict=True)),
    )


def _with_axis(facts: _Facts, axis: int) -> _Facts:
    if facts.shape is None:
        return _Facts(facts.dtype)
    axis %= len(facts.shape) + 1
    return _Facts(facts.dtype, (*facts.shape[:axis], None, *facts.shape[axis:]))


def _without_axis(facts: _Facts, axis: int) -> _Facts:
    if not facts.shape:
        return _Facts(facts.dtype)
    axis %= len(facts.shape)
    return _Facts(facts.dtype, facts.shape[:axis] + facts.shape[axis + 1 :])
