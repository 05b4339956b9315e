"""The checks on every proposal: the accuracy asked for, jumps downstream, bans, and a run in isolation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from core.engine.jumps import JumpFinder, describe_jump
from core.engine.rule import Rule
from core.graph.accuracy import EXACT, Accuracy, Bound
from core.graph.footprint import footprint
from core.graph.graph import Node, Value
from core.graph.model import Model
from core.graph.proposals import Declined, Proposal


class Place(NamedTuple):
    """Identifies a change, in a way that is the same in every run of the passes."""

    pass_name: str
    graph: str
    node: str


@dataclass(frozen=True)
class Bans:
    """The changes and passes that must not be applied again, each with its reason."""

    changes: Mapping[Place, str] = field(default_factory=dict)
    passes: Mapping[str, str] = field(default_factory=dict)
    inexact_passes: Mapping[str, str] = field(default_factory=dict)
    """These may still make exact changes."""

    def reason_for(self, place: Place, is_exact: bool = True) -> str | None:
        reason = self.changes.get(place) or self.passes.get(place.pass_name)
        return reason or (None if is_exact else self.inexact_passes.get(place.pass_name))


Trial = Callable[[Model, Place, Node, Proposal, Bound], str | None]
"""Runs a proposal before it is carried out, and says what is wrong with it."""


class TakenBack(Declined):
    """The report lists the change as withdrawn, and not as skipped."""


class Vetting:
    def __init__(self, model: Model, accuracy: Accuracy, bans: Bans | None = None, trial: Trial | None = None) -> None:
        self._model, self._accuracy, self._trial = model, accuracy, trial
        self._bans = bans or Bans()
        self.note_undone()
        self.is_lowering_opset = False
        """Whether the changes now proposed are needed to reach an older opset."""
        self._blocking: set[Node] = set()
        self._inexact: list[Value] = []
        self.withdrawn: dict[Place, str] = {}
        """The withdrawn changes that were proposed in this run."""

    def approve(self, rule: Rule, node: Node, proposal: Proposal) -> Bound:
        """The rule's bound as it applies to this change. Raises `Declined`."""
        assert node.graph is not None
        place = Place(rule.name, node.graph.name, node.name)
        bound = self.check_accuracy(rule, node, proposal)
        self.check_not_withdrawn(place, bound == EXACT)
        if self._trial and (fault := self._trial(self._model, place, node, proposal, bound)):
            self.withdrawn[place] = fault
            raise TakenBack(fault)
        if bound != EXACT:
            self._inexact += node.outputs
        return bound

    def check_not_withdrawn(self, place: Place, is_exact: bool = True) -> None:
        if reason := self.withdrawn.get(place) or self._bans.reason_for(place, is_exact):
            self.withdrawn[place] = reason
            raise TakenBack(reason)

    def check_accuracy(self, rule: Rule, node: Node, proposal: Proposal | None = None) -> Bound:
        stated = (proposal and proposal.bound) or rule.bound
        if stated == EXACT:
            return EXACT
        nodes = [node, *(footprint(node, proposal).new if proposal else ())]
        has_floats = any(value.dtype is None or value.dtype.kind not in "iub" for value in node.outputs)
        bound = stated.applied_to(has_floats, any(map(self._model.dialect.quantizes, nodes)))
        if not bound.meets(self._accuracy):
            does = "approximate the result" if bound.accuracy == "approximate" else "round the result in another way"
            raise Declined(f"`accuracy` is {self._accuracy}, and the change would {does}")
        for value in node.outputs if bound != EXACT else ():
            if jump := self._jump_after(value):
                self._blocking.add(jump)
                raise Declined(
                    f"its result reaches {describe_jump(jump)}, where another last bit could move a value across a "
                    "whole number or a threshold"
                )
        return bound

    def _jump_after(self, value: Value) -> Node | None:
        """While lowering the opset, an arg max does not block a change: verification limits the labels that change."""
        if not self.is_lowering_opset:
            return self._jumps.jump_after(value)
        if self._accuracy == "approximate":
            return None
        return JumpFinder(self._model, stops_at_weights=True, allows_labels=True).jump_after(value)

    def note_rewired(self, readers: list[Node]) -> None:
        for reader in readers:
            if reader.graph is not None:
                self._jumps.note_rewired(reader)

    def note_undone(self) -> None:
        self._jumps = JumpFinder(self._model, stops_at_weights=True, allows_labels=self._accuracy == "approximate")

    def was_blocking_jump_removed(self) -> bool:
        """Whether a jump that blocked a change has been removed since the last call."""
        gone = {jump for jump in self._blocking if jump.graph is None}
        self._blocking -= gone
        return bool(gone)

    def distant_jump(self) -> str | None:
        """A jump that an inexact change reaches only through trained weights, where it can flip a near tie."""
        finder = JumpFinder(self._model, stops_at_weights=False)
        jumps = (finder.jump_after(value) for value in self._inexact if value.graph)
        return next((describe_jump(jump) for jump in jumps if jump), None)
