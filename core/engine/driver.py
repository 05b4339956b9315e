"""Shows each node to the rules that match it, until none has more to propose."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import product

from core.base.change import Change, Skipped, Withdrawn
from core.base.errors import InvalidOptionsError
from core.engine.attempts import APPLY_MARKS, Attempts, made_by
from core.engine.context import Context, Preferences
from core.engine.cure import Cure, Move, NodeId, passes_of
from core.engine.history import Enough, History, Recording
from core.engine.legality import Legality
from core.engine.rule import Rule
from core.engine.steps import LOWER_OPSET, RAISE_OPSET, SAFEGUARD, Step
from core.engine.vetting import Place, TakenBack, Vetting
from core.graph.graph import Graph, Node, Value
from core.graph.model import Model
from core.graph.operations import Operation
from core.graph.proposals import Blocked, Declined, DropConstants, Proposal

_MOST_ROUNDS = 16
_MOST_STEPS_A_NODE = 100


class Driver:
    def __init__(
        self,
        model: Model,
        keep: Sequence[str] = (),
        recording: Recording | None = None,
        vetting: Vetting | None = None,
        preferences: Preferences | None = None,
        legality: Legality | None = None,
    ) -> None:
        self.passes: list[str] = []
        self.vetting = vetting or Vetting(model, "rounding")
        self.history = History(model, keep, recording or Recording())
        self._model = model
        self._context = Context(model, preferences or Preferences())
        self._attempts = Attempts(model, self._context, self.history, self.vetting, legality)
        self._endless = 1000 + _MOST_STEPS_A_NODE * sum(len(graph.nodes) for graph in model.graphs())
        self._pending: deque[Node] = deque()
        self._queued: set[Node] = set()
        self._chosen: dict[NodeId, Cure] = {}

    @property
    def steps(self) -> list[Step]:
        return self.history.steps

    @property
    def has_cured(self) -> bool:
        """Whether the target's constraints have called for a rule that nobody asked for."""
        return self._attempts.has_cured

    def cure_with(self, cures: Sequence[Rule]) -> None:
        """These may legalize what another rule has made."""
        self._attempts.cures = cures

    def run(self, rules: Sequence[Rule], chosen: Mapping[NodeId, Cure] | None = None) -> None:
        """A node for which a cure is `chosen` gets that before it meets any rule."""
        self._chosen = dict(chosen or {})
        names = [rule.name for rule in rules] + [name for cure in self._chosen.values() for name in passes_of(cure)]
        self.passes = list(dict.fromkeys(self.passes + names))
        with suppress(Enough):
            # An exact cure beats an inexact one, so those wait until no exact one is left to try.
            self._attempts.waiting = []
            self._run_rounds(rules)
            waiting, self._attempts.waiting = self._attempts.waiting, None
            if any(node.graph for node in waiting):
                self._run_rounds(rules)

    def _run_rounds(self, rules: Sequence[Rule]) -> None:
        for _ in range(_MOST_ROUNDS):
            self._attempts.may_know_more_shapes = False
            self._run_round(rules)
            if not (self.vetting.has_lost_a_jump() or self._attempts.may_know_more_shapes):
                break
            self._model.infer_shapes()

    def _run_round(self, rules: Sequence[Rule]) -> None:
        self._context.memory.clear()
        if shedding := [rule for rule in rules if rule.sheds_sizes]:
            self._shed_sizes(shedding)
        rules_for = self._index(rules)
        self._pending = deque(self._in_order())
        self._queued = set(self._pending)
        while True:
            while self._pending:
                node = self._pending.popleft()
                self._queued.discard(node)
                if node.graph is not None:
                    if node in self._attempts.stale:
                        self._infer_again(node)
                    if not (self._chosen and self._cure_as_chosen(node)):
                        self._visit(node, rules_for(node))
            for rule, root in product(rules, self._model.roots):
                for proposal in list(rule.for_constants(root, self._context)) if rule.for_constants else ():
                    self._drop(rule.name, proposal)
            if not self._pending:
                return

    def _shed_sizes(self, rules: Sequence[Rule]) -> None:
        """Folds arithmetic on sizes from its end, so that most of it goes unread, and not in one change a node."""
        rules_for = self._index(rules)
        for node in reversed(self._in_order()):
            if node.graph is not None and _works_with_sizes(node):
                self._visit(node, rules_for(node))

    def _index(self, rules: Sequence[Rule]) -> Callable[[Node], list[Rule]]:
        @cache
        def matching(operation: Operation | None, op: str | None) -> list[Rule]:
            return [rule for rule in rules if rule.is_shown(operation, op)]

        operation_of = self._model.dialect.operation
        return lambda node: matching(operation_of(node), None if node.domain else node.op)

    def _in_order(self) -> list[Node]:
        nodes = [node for root in self._model.roots for node in _bodies_first(root)]
        for order, node in enumerate(nodes):
            node.order = order
        return nodes

    def _infer_again(self, node: Node) -> None:
        """More is known of its operands. What that tells of its results is passed on to their readers."""
        self._attempts.stale.discard(node)
        before = list(map(_known_of, node.outputs))
        if not self._model.infer_alone(node):
            self._attempts.may_know_more_shapes = True
        elif before != list(map(_known_of, node.outputs)):
            readers = [reader for value in node.outputs for reader in value.readers]
            self._attempts.stale.update(readers)
            self._revisit(readers)

    def _visit(self, node: Node, rules: Sequence[Rule]) -> None:
        for rule in rules:
            if (edits := self._attempts.attempt(rule, node)) is not None:
                if len(self.steps) > self._endless:
                    raise RuntimeError(
                        f"The passes do not come to an end: {rule.name} is still rewriting {node.name!r}."
                    )
                for edit in edits:
                    self._revisit(edit.revisit)
                self._revisit([node])
                return

    def _cure_as_chosen(self, node: Node) -> bool:
        assert node.graph is not None
        place = node.graph.name, node.name
        if place not in self._chosen:
            return False
        try:
            edits = self._attempts.carry_out(self._chosen[place], node)
        except Declined:
            return False
        del self._chosen[place]  # A new node may have taken its name.
        self._revisit([*(other for edit in edits for other in edit.revisit), node])
        return True

    def matching(self, rules: Sequence[Rule], node: Node) -> list[Rule]:
        return self._index(rules)(node)

    def preview(self, rule: Rule, node: Node) -> Proposal | None:
        """What the rule would do. Raises `Declined` or `NeedsOpset`."""
        return self._attempts.propose(rule, node)

    @contextmanager
    def rehearsing(self, cure: Cure, node: Node) -> Iterator[list[Node]]:
        """Inside, the cure is carried out, and these are its nodes. Raises `Declined`."""
        withdrawn = dict(self.vetting.withdrawn)
        try:
            with self.history.rehearsal():
                yield made_by(self._attempts.carry_out(cure, node))
        finally:
            self.vetting.withdrawn = withdrawn
            self.vetting.note_undone()

    def _drop(self, pass_name: str, proposal: DropConstants) -> None:
        with suppress(TakenBack):
            for value in proposal.constants:
                self.vetting.check_not_withdrawn(Place(pass_name, value.graph.name if value.graph else "", value.name))
            if edit := self.history.drop(pass_name, proposal):
                self._revisit(edit.revisit)

    def _revisit(self, nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if node not in self._queued and node.graph is not None and not node.is_sink:
                self._queued.add(node)
                self._pending.appendleft(node)

    def safeguard(self) -> None:
        """Comes after all rules, which would undo it. A model that nothing has changed stays as it came."""
        for graph in list(self._model.graphs()) if self.steps else ():
            # If one is declined, the verifier judges the graph as it is.
            with suppress(Declined, Enough):
                for node, proposal in self._model.edit_hooks.safeguards(graph):
                    self.history.editor.check(node, proposal)
                    self.vetting.check_not_withdrawn(Place(SAFEGUARD, graph.name, node.name))
                    self.history.apply(SAFEGUARD, node, proposal)

    def move_opset(self, version: int, spellings: Sequence[Rule]) -> None:
        """As the user asked, so failing is an error. `spellings` replace the ops that an older opset lacks."""
        try:
            with suppress(Enough):
                if self._model.dialect.has_opset(version + 1):
                    self._lower_opset(version, spellings)
                elif not self._model.dialect.has_opset(version):
                    self.history.upgrade(version, self._model.main.name)
        except Declined as declined:
            raise InvalidOptionsError(f"`opset`: the model cannot move to opset {version}: {declined}.") from declined

    def reach_opset(self, version: int) -> None:
        """As the target needs, so failing leaves a violation."""
        with suppress(Declined, Enough):
            if (self._model.dialect.opset or version) < version:
                self.vetting.check_not_withdrawn(Place(RAISE_OPSET, self._model.main.name, self._model.main.name))
                self.history.upgrade(version, self._model.main.name)

    def limit_opset(self, version: int, spellings: Sequence[Rule]) -> None:
        """As the target needs, so failing leaves a violation, and the node that is in the way is skipped."""
        self._attempts.highest_opset = min(version, self._attempts.highest_opset or version)
        try:
            if self._model.dialect.has_opset(version + 1):
                self._lower_opset(version, spellings)
        except Blocked as blocked:
            self._attempts.declined.setdefault(blocked.node, {})[LOWER_OPSET] = str(blocked)
        except (Declined, Enough):
            return

    def _lower_opset(self, version: int, spellings: Sequence[Rule]) -> None:
        self.vetting.is_demanded = True
        try:
            with self.history.trial():
                for node in self._in_order():
                    if node.graph is not None and not self._model.edit_hooks.has_op(node, version):
                        self._spell_out(node, spellings, version)
                self.history.upgrade(version, self._model.main.name)
        finally:
            self.vetting.is_demanded = False
            self.vetting.note_undone()
        self._attempts.highest_opset = version

    def _spell_out(self, node: Node, spellings: Sequence[Rule], version: int) -> None:
        for rule in self.matching(spellings, node)[:1]:
            try:
                self._attempts.carry_out((Move(rule, node.op),), node)
            except Declined as declined:
                raise Blocked(
                    node, f"opset {version} has no such op, and {rule.name} leaves it: {declined}"
                ) from declined

    def changes(self) -> list[Change]:
        """Leaves out the marks that were to be carried out and could not be: the file has no trace of them."""
        left: list[Skipped | Withdrawn] = [*self.skipped(), *self.withdrawn()]
        stuck = {("mark-new-shapes", s.graph, s.node) for s in left if s.pass_name == APPLY_MARKS}
        idle = set() if self._model.dialect.stores_new_shapes else stuck
        return [step.change for step in self.steps if not idle or step.place not in idle]

    def skipped(self) -> list[Skipped]:
        return [
            Skipped(pass_name=name, graph=node.graph.name, node=node.name, reason=reason)
            for node, reasons in self._attempts.declined.items()
            if node.graph is not None
            for name, reason in reasons.items()
        ]

    def withdrawn(self) -> list[Withdrawn]:
        return [Withdrawn(**place._asdict(), reason=reason) for place, reason in self.vetting.withdrawn.items()]


def _works_with_sizes(node: Node) -> bool:
    for value in (*node.outputs, *node.inputs[1:]):
        if value is not None and value.contents is not None and value.constant is None:
            return True
    return False


def _known_of(value: Value) -> object:
    return value.shape, value.dtype is None, None if value.contents is None else value.contents.tolist()


def _bodies_first(graph: Graph) -> Iterator[Node]:
    for node in graph.ordered():
        for body in node.subgraphs:
            yield from _bodies_first(body)
        yield node
