"""Shows each node to each rule until none has more to propose, and keeps the record."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from core.graph.editor import Edit, Editor
from core.graph.graph import Graph, Node
from core.graph.model import Model
from core.graph.proposals import Declined, NeedsOpset, Proposal
from core.graph.shapes import public_dims
from core.passes.rule import Rule
from core.report.model import Change, EdgeChange, Skipped

RAISE_OPSET = "raise-opset"
_MOST_STEPS_A_NODE = 100


@dataclass(frozen=True)
class Step:
    """A change, and where its effect can be seen."""

    change: Change
    results: Sequence[str]
    """Values of the change's own graph that must hold what they held before."""
    root: str
    visible: Sequence[str]
    """The same for the outermost graph: for a change in a body, the outputs of the node that owns it."""


class _Enough(Exception):  # noqa: N818 - a signal, not an error
    pass


class Driver:
    def __init__(self, model: Model, keep: Sequence[str] = (), most_steps: int | None = None) -> None:
        """`most_steps` stops early, to find the step at which two models part."""
        self.steps: list[Step] = []
        self.passes: list[str] = []
        self._model = model
        self._editor = Editor(model, keep)
        self._most_steps = most_steps
        self._endless = 1000 + _MOST_STEPS_A_NODE * sum(len(graph.nodes) for graph in model.graphs())
        self._declined: dict[Node, dict[str, str]] = {}
        self._refused_opsets: dict[int, str] = {}
        self._pending: deque[Node] = deque()
        self._queued: set[Node] = set()

    def run(self, rules: Sequence[Rule]) -> None:
        self.passes += [rule.name for rule in rules if rule.name not in self.passes]
        self._pending = deque(node for graph in self._model.graphs() for node in graph.ordered())
        self._queued = set(self._pending)
        try:
            while self._pending:
                node = self._pending.popleft()
                self._queued.discard(node)
                for rule in rules:
                    if node.graph is None or self._try(rule, node):
                        break
        except _Enough:
            return

    def skipped(self) -> list[Skipped]:
        return [
            Skipped(pass_name=name, graph=node.graph.name, node=node.name, reason=reason)
            for node, reasons in self._declined.items()
            if node.graph is not None
            for name, reason in reasons.items()
        ]

    def _try(self, rule: Rule, node: Node) -> bool:
        if node in self._declined:
            self._declined[node].pop(rule.name, None)
        try:
            try:
                proposal = rule.propose(node, self._model.dialect)
            except NeedsOpset as need:
                self._raise_opset(need.version, node)
                return True
            if proposal is None:
                return False
            self._editor.check(node, proposal)
        except Declined as declined:
            self._declined.setdefault(node, {})[rule.name] = str(declined)
            return False
        self._stop_if_enough()
        if len(self.steps) > self._endless:
            raise RuntimeError(f"The passes do not come to an end: {rule.name} is still rewriting {node.name!r}.")
        self._apply(rule.name, node, proposal)
        return True

    def _raise_opset(self, version: int, asking: Node) -> None:
        if self._editor.is_kept(asking.name):
            raise Declined("`keep` names it")
        if version in self._refused_opsets:
            raise Declined(self._refused_opsets[version])
        try:
            upgrade = self._model.dialect.plan_upgrade(version)
            for node, proposal in upgrade.proposals:
                self._editor.check(node, proposal)
        except Declined as declined:
            self._refused_opsets[version] = (
                f"the result needs opset {version}, and the model cannot move to it: {declined}"
            )
            raise Declined(self._refused_opsets[version]) from declined
        self._stop_if_enough()  # Only before: a model between two opsets is no model.
        main = self._model.main.name
        change = Change(pass_name=RAISE_OPSET, graph=main, node=asking.name, description=upgrade.description)
        self.steps.append(Step(change, (), main, ()))
        self._model.dialect.set_opset(version)
        self._revisit([asking])
        for node, proposal in upgrade.proposals:
            if node.graph is not None:
                self._apply(RAISE_OPSET, node, proposal)

    def _stop_if_enough(self) -> None:
        if self._most_steps is not None and len(self.steps) >= self._most_steps:
            raise _Enough

    def _apply(self, pass_name: str, node: Node, proposal: Proposal) -> None:
        edit = self._editor.apply(node, proposal)
        edges = [
            EdgeChange(
                port=edge.port,
                shape=None if edge.shape is None else public_dims(edge.shape),
                new_shape=public_dims(edge.new_shape),
            )
            for edge in proposal.edges
        ]
        change = Change(
            pass_name=pass_name,
            graph=edit.graph.name,
            node=node.name,
            description=proposal.description,
            edges=edges,
            removed=edit.removed,
            added=edit.added,
            modified=list(dict.fromkeys(edit.modified)),
        )
        root, visible = _seen_from_outside(edit)
        self.steps.append(Step(change, edit.results, root.name, visible))
        self._revisit(edit.revisit)

    def _revisit(self, nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if node not in self._queued and not node.is_sink:
                self._queued.add(node)
                self._pending.appendleft(node)


def _seen_from_outside(edit: Edit) -> tuple[Graph, list[str]]:
    graph, names = edit.graph, edit.results
    while graph.parent is not None and graph.parent.graph is not None:
        names = [value.name for value in graph.parent.outputs if value.name]
        graph = graph.parent.graph
    return graph, names
