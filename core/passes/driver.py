"""Shows each node to each rule until none has more to propose, and keeps the record."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from core.errors import InvalidOptionsError
from core.graph.editor import Edit, Editor
from core.graph.graph import Graph, Node, Value
from core.graph.model import Model
from core.graph.proposals import Declined, NeedsOpset, Proposal
from core.graph.shapes import Shape, public_dims, show
from core.passes.rule import Rule
from core.report.model import Change, EdgeChange, Skipped

RAISE_OPSET = "raise-opset"
CUT_AT = "cut-at"
PIN_SHAPES = "pin-shapes"
"""What the report calls the changes that options make, and no rule."""
_MOST_ROUNDS = 16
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
    exact: bool = True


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
        self._shapes_may_be_stale = False
        self._pending: deque[Node] = deque()
        self._queued: set[Node] = set()

    def run(self, rules: Sequence[Rule]) -> None:
        self.passes += [rule.name for rule in rules if rule.name not in self.passes]
        with suppress(_Enough):
            for _ in range(_MOST_ROUNDS):
                self._shapes_may_be_stale = False
                self._run_round(rules)
                if not self._shapes_may_be_stale:
                    break
                self._model.infer_shapes()
            for rule in (rule for rule in rules if rule.drops_unread_constants):
                self._drop_unread_constants(rule.name)

    def _run_round(self, rules: Sequence[Rule]) -> None:
        self._pending = deque(node for graph in self._model.graphs() for node in graph.ordered())
        self._queued = set(self._pending)
        while self._pending:
            node = self._pending.popleft()
            self._queued.discard(node)
            for rule in rules:
                if node.graph is None or self._try(rule, node):
                    break

    def _drop_unread_constants(self, pass_name: str) -> None:
        for graph in self._model.graphs():
            self._stop_if_enough()
            if names := self._editor.remove_unread_constants(graph):
                self._note(pass_name, graph, names[0], f"Nothing reads {len(names)} of the constants", removed=names)

    def cut(self, outputs: Sequence[Value]) -> None:
        main, names = self._model.main, [value.name for value in outputs]
        removed = self._editor.cut(main, outputs).removed
        self._note(CUT_AT, main, names[0], f"Cut the model, so that its outputs are {names}", removed=removed)

    def pin(self, shapes: Mapping[Value, Shape]) -> None:
        for value, shape in shapes.items():
            assert value.graph is not None
            description = f"Pinned the input from {show(value.shape)} to {show(shape)}"
            self._note(PIN_SHAPES, value.graph, value.name, description, modified=[value.name])
        self._model.pin(shapes)

    def raise_opset(self, version: int) -> None:
        """As the user asked, so failing is an error."""
        current = self._model.dialect.opset
        try:
            if current > version:
                raise Declined(f"it is at {current} already, and an opset cannot be lowered")
            if current < version:
                with suppress(_Enough):
                    self._upgrade(version, self._model.main.name)
        except Declined as declined:
            raise InvalidOptionsError(f"`opset`: the model cannot move to opset {version}: {declined}.") from declined

    def _note(self, pass_name: str, graph: Graph, node: str, description: str, **names: Any) -> None:
        """Records a change that computes nothing in a new way."""
        change = Change(pass_name=pass_name, graph=graph.name, node=node, description=description, **names)
        self.steps.append(Step(change, (), graph.name, ()))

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
                self._upgrade_for(node, need.version)
                return True
            if proposal is None:
                return False
            self._editor.check(proposal.at or node, proposal)
        except Declined as declined:
            self._declined.setdefault(node, {})[rule.name] = str(declined)
            return False
        self._stop_if_enough()
        if len(self.steps) > self._endless:
            raise RuntimeError(f"The passes do not come to an end: {rule.name} is still rewriting {node.name!r}.")
        self._apply(rule.name, proposal.at or node, proposal, rule.exact)
        self._shapes_may_be_stale |= rule.refines_shapes
        return True

    def _upgrade_for(self, asking: Node, version: int) -> None:
        if self._editor.is_kept(asking.name):
            raise Declined("`keep` names it")
        if version not in self._refused_opsets:
            try:
                self._upgrade(version, asking.name)
                return self._revisit([asking])
            except Declined as declined:
                self._refused_opsets[version] = str(declined)
        raise Declined(
            f"the result needs opset {version}, and the model cannot move to it: {self._refused_opsets[version]}"
        )

    def _upgrade(self, version: int, node_name: str) -> None:
        upgrade = self._model.dialect.plan_upgrade(version)
        for node, proposal in upgrade.proposals:
            self._editor.check(node, proposal)
        self._stop_if_enough()  # Only before: a model between two opsets is no model.
        self._note(RAISE_OPSET, self._model.main, node_name, upgrade.description)
        self._model.dialect.set_opset(version)
        for node, proposal in upgrade.proposals:
            if node.graph is not None:
                self._apply(RAISE_OPSET, node, proposal)
        self._shapes_may_be_stale = True  # And rules that waited for this opset get their turn.

    def _stop_if_enough(self) -> None:
        if self._most_steps is not None and len(self.steps) >= self._most_steps:
            raise _Enough

    def _apply(self, pass_name: str, node: Node, proposal: Proposal, exact: bool = True) -> None:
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
        self.steps.append(Step(change, edit.results, root.name, visible, exact))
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
