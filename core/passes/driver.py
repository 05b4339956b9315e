"""Shows each node to each rule until none has more to propose, and keeps the record."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from core.errors import InputError, InvalidOptionsError
from core.graph.accuracy import EXACT
from core.graph.contents import ints_in
from core.graph.dialect import Dialect
from core.graph.editor import Edit, Editor
from core.graph.footprint import footprint
from core.graph.graph import Graph, Node, Value
from core.graph.model import Model
from core.graph.proposals import Declined, DropConstants, NeedsOpset, Proposal
from core.graph.shapes import Shape, public_dims, show
from core.passes.broadcast.apply_new_shapes import apply_new_shapes
from core.passes.broadcast.mark_new_shapes import mark_new_shapes
from core.passes.pictures import PictureTaker
from core.passes.rule import Rule
from core.passes.vetting import Place, TakenBack, Vetting
from core.report.model import Change, EdgeChange, Skipped, Withdrawn

RAISE_OPSET = "raise-opset"
CUT_AT = "cut-at"
PIN_SHAPES = "pin-shapes"
"""What the report calls the changes that options make, and no rule."""
_MOST_ROUNDS = 16
_MOST_PICTURES = 5000
_MOST_STEPS_A_NODE = 100
_WIDEST_PATTERN = 8


@dataclass(frozen=True, eq=False)
class Step:
    """A change, and where its effect can be seen."""

    change: Change
    results: Sequence[str]
    """Values of the change's own graph that must hold what they held before."""
    root: str
    visible: Sequence[str]
    """The same for the outermost graph: for a change in a body, the outputs of the node that owns it."""
    exact: bool = True

    @property
    def place(self) -> Place:
        return Place(self.change.pass_name, self.change.graph, self.change.node)


class _Enough(Exception):  # noqa: N818 - a signal, not an error
    pass


class Driver:
    def __init__(
        self, model: Model, keep: Sequence[str] = (), most_steps: int | None = None, vetting: Vetting | None = None
    ) -> None:
        """`most_steps` stops early, to find the step at which two models part."""
        self.steps: list[Step] = []
        self.passes: list[str] = []
        self.vetting = vetting or Vetting(model, "rounding")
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
                if not (self.vetting.has_lost_a_jump() or self._shapes_may_be_stale):
                    break
                self._model.infer_shapes()

    def _run_round(self, rules: Sequence[Rule]) -> None:
        self._model.dialect.notes.clear()
        self._pending = deque(node for root in self._model.roots for node in _bodies_first(root))
        self._queued = set(self._pending)
        for order, node in enumerate(self._pending):
            node.order = order
        for_nodes = [rule for rule in rules if rule.propose]
        while True:
            while self._pending:
                node = self._pending.popleft()
                self._queued.discard(node)
                for rule in for_nodes:
                    if node.graph is None or self._try(rule, node):
                        break
            for rule, root in product(rules, self._model.roots):
                for proposal in list(rule.for_constants(root, self._model.dialect)) if rule.for_constants else ():
                    self._drop(rule.name, proposal)
            if not self._pending:
                return

    def _drop(self, pass_name: str, proposal: DropConstants) -> None:
        self._stop_if_enough()
        try:
            for value in proposal.constants:
                self.vetting.check_not_withdrawn(Place(pass_name, value.graph.name if value.graph else "", value.name))
        except TakenBack:
            return
        if edit := self._editor.drop_constants(proposal):
            names = {"removed": edit.removed, "added": edit.added, "modified": list(dict.fromkeys(edit.modified))}
            self._note(pass_name, edit.graph, edit.removed[0], proposal.description, **names)
            self._revisit(edit.revisit)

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

    def changes(self) -> list[Change]:
        """Leaves out the marks that were to be carried out and could not be: the file has no trace of them."""
        left: list[Skipped | Withdrawn] = [*self.skipped(), *self.withdrawn()]
        stuck = {(s.graph, s.node) for s in left if s.pass_name == apply_new_shapes.name}
        idle = set() if self._model.dialect.stores_new_shapes else {(mark_new_shapes.name, *place) for place in stuck}
        return [c for c in (step.change for step in self.steps) if (c.pass_name, c.graph, c.node) not in idle]

    def skipped(self) -> list[Skipped]:
        return [
            Skipped(pass_name=name, graph=node.graph.name, node=node.name, reason=reason)
            for node, reasons in self._declined.items()
            if node.graph is not None
            for name, reason in reasons.items()
        ]

    def withdrawn(self) -> list[Withdrawn]:
        return [Withdrawn(**place._asdict(), reason=reason) for place, reason in self.vetting.withdrawn.items()]

    def _try(self, rule: Rule, node: Node) -> bool:
        assert rule.propose is not None
        if node in self._declined:
            self._declined[node].pop(rule.name, None)
        try:
            try:
                proposal = rule.propose(node, self._model.dialect)
            except NeedsOpset as need:
                self.vetting.check_accuracy(rule, node)
                self._upgrade_for(node, need.version)
                return True
            except (Declined, InputError, MemoryError):
                raise
            except Exception as error:
                # A rule may take its nodes to be well formed. If they are, the error is a bug of ours.
                if (fault := _malformed_near(node, self._model.dialect)) is None:
                    raise
                raise Declined(f"the model is not as the rule expects: {fault}") from error
            if proposal is None:
                return False
            self._editor.check(proposal.at or node, proposal)
            bound = self.vetting.approve(rule, proposal.at or node, proposal)
        except TakenBack:
            return False
        except Declined as declined:
            self._declined.setdefault(node, {})[rule.name] = str(declined)
            return False
        was_known = all(value.contents is not None and ints_in(value) is not None for value in node.outputs)
        self._stop_if_enough()
        if len(self.steps) > self._endless:
            raise RuntimeError(f"The passes do not come to an end: {rule.name} is still rewriting {node.name!r}.")
        self._apply(rule.name, proposal.at or node, proposal, bound == EXACT)
        self._shapes_may_be_stale |= rule.refines_shapes and not was_known
        self._revisit([node])
        return True

    def _upgrade_for(self, asking: Node, version: int) -> None:
        if self._editor.is_kept(asking.name):
            raise Declined("`keep` names it")
        if version not in self._refused_opsets:
            try:
                self.vetting.check_not_withdrawn(Place(RAISE_OPSET, self._model.main.name, asking.name))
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
        is_drawn = len(self.steps) < _MOST_PICTURES and self._most_steps is None
        taker = PictureTaker(node, footprint(node, proposal).gone, self._model.dialect) if is_drawn else None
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
            picture=taker.picture(edit) if taker else None,
        )
        root, visible = _seen_from_outside(edit)
        self.steps.append(Step(change, edit.results, root.name, visible, exact))
        self.vetting.note_rewired(edit.revisit)
        self._revisit(edit.revisit)

    def _revisit(self, nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if node not in self._queued and node.graph is not None and not node.is_sink:
                self._queued.add(node)
                self._pending.appendleft(node)


def _malformed_near(node: Node, dialect: Dialect) -> str | None:
    """Looks as far around the node as a rule's pattern reaches."""
    near = {node: None}
    for _ in range(_WIDEST_PATTERN):
        for other in list(near):
            near |= {value.producer: None for value in other.operands if value.producer}
            near |= {reader: None for value in other.outputs for reader in value.readers if not reader.is_sink}
    return next((f"{n.op} {n.name!r} {fault}" for n in near if (fault := dialect.why_malformed(n))), None)


def _bodies_first(graph: Graph) -> Iterator[Node]:
    for node in graph.ordered():
        for body in node.subgraphs:
            yield from _bodies_first(body)
        yield node


def _seen_from_outside(edit: Edit) -> tuple[Graph, list[str]]:
    graph, names = edit.graph, edit.results
    while graph.parent is not None and graph.parent.graph is not None:
        names = [value.name for value in graph.parent.outputs if value.name]
        graph = graph.parent.graph
    return graph, names
