"""Ties a compiler's refusals to our nodes."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress

from core.backends.answer import Answer, Refusal
from core.checks.compiler.questions import Questions
from core.graph.contents import ints_in
from core.graph.graph import Node
from core.graph.model import Model

_MOST_NODES_TRIED_ALONE = 100
_WORD_BOUNDARY = re.compile(r"[\W_]")


def tie(model: Model, refusals: Sequence[Refusal], questions: Questions) -> tuple[dict[Node, Refusal], list[Refusal]]:
    """The refused nodes, and the refusals of nodes that the compiler made itself."""
    names = _Names(model)
    tied: dict[Node, Refusal] = {}
    untied, by_op = [], defaultdict(list)
    for refusal in refusals:
        if not (refusal.tensor or refusal.node):
            by_op[refusal.op].append(refusal)
        elif node := names.node_of(refusal):
            if node not in tied or (refusal.op == node.op and tied[node].op != node.op):
                tied[node] = refusal
        else:
            untied.append(refusal)
    trials = _Trials(model, questions)
    for op, of_one_op in by_op.items():
        # A custom op is called "CUSTOM name".
        candidates = [node for node in model.nodes() if node.op == op.removeprefix("CUSTOM ")]
        found = trials.refused_among(candidates, of_one_op)
        tied |= found
        untied += [] if found else of_one_op
    return {node: tied[node] for graph in model.graphs() for node in graph.ordered() if node in tied}, untied


class _Names:
    def __init__(self, model: Model) -> None:
        self._by_node = {node.name: node for node in model.nodes()}
        self._by_tensor = {model.name_in_file(v): node for node in model.nodes() for v in node.outputs if v.name}
        # TFLite tensors may share a name. Ours then have `#index` behind it, which the compiler knows nothing of.
        self._shared = {name.rpartition("#")[0] for name in self._by_tensor}
        self._nodes = list(model.nodes())
        self._taken: set[Node] = set()

    def node_of(self, refusal: Refusal) -> Node | None:
        if refusal.tensor in self._shared:
            return self._next_namesake(refusal)
        exact = self._by_tensor.get(refusal.tensor or "") or self._by_node.get(refusal.node or "")
        return exact or self._extended(refusal.node or "") or self._extended(refusal.tensor or "")

    def _next_namesake(self, refusal: Refusal) -> Node | None:
        for node in self._nodes:
            if node.op == refusal.op and node not in self._taken and refusal.tensor in (node.name, _stem(node.name)):
                self._taken.add(node)
                return node
        return None

    def _extended(self, name: str) -> Node | None:
        """A compiler names a node of its own making after ours, with something added."""
        ends = [boundary.start() for boundary in _WORD_BOUNDARY.finditer(name)]
        stems = (name[:end] for end in reversed(ends))
        return next(filter(None, (self._by_node.get(stem) or self._by_tensor.get(stem) for stem in stems)), None)


def _stem(name: str) -> str:
    return name.rpartition("#")[0]


class _Trials:
    """For a compiler that names only op types: asks it about one node of each kind, alone."""

    def __init__(self, model: Model, questions: Questions) -> None:
        self._model, self._questions = model, questions
        self._refusals: dict[Hashable, Refusal | None] = {}

    def refused_among(self, nodes: Sequence[Node], refusals: Sequence[Refusal]) -> dict[Node, Refusal]:
        if len(nodes) == 1:
            return {nodes[0]: refusals[0]}
        # A reason may end with the name of the tensor that it is about.
        about = {refusal.reason.rpartition(". ")[2]: refusal for refusal in refusals}
        found: dict[Node, Refusal] = {}
        for node in nodes:
            names = [name for v in (*node.operands, *node.outputs) if (name := self._model.name_in_file(v)) in about]
            found |= {node: about[names[0]]} if names else {}
        if set(found.values()) != set(refusals):
            found |= {node: alone for node in nodes if node not in found and (alone := self._alone(node))}
        return found

    def _alone(self, node: Node) -> Refusal | None:
        kind = self._kind_of(node)
        if kind not in self._refusals and len(self._refusals) < _MOST_NODES_TRIED_ALONE:
            answer = self._ask_about(node)
            own = (refusal for refusal in (answer.refusals if answer else ()) if refusal.op.endswith(node.op))
            self._refusals[kind] = next(own, None)
        return self._refusals.get(kind)

    def _ask_about(self, node: Node) -> Answer | None:
        with suppress(TimeoutError):
            return self._questions.about_piece(self._model, [node], f"asking about {node.op} alone")
        return None

    def _kind_of(self, node: Node) -> Hashable:
        """All that a compiler's check of one node can see."""
        operands = [
            value and (value.dtype, value.shape, bool(value.constant), node.inputs.index(value), repr(ints_in(value)))
            for value in node.inputs
        ]
        return node.op, self._model.dialect.op_version(node), repr(node.attrs), *operands
