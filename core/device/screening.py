"""Tries the candidates for one suspect on a cut-out with its neighbours, which compiles far sooner than the model."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from core.compilers.answer import Answer
from core.device.candidates import Suspect, first_moves, suspect_of
from core.device.standing import shortcoming, standing
from core.graph.accuracy import EXACT
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.graph.proposals import Declined
from core.passes.cure import Cure, passes_of
from core.passes.driver import Driver
from core.passes.rule import Rule
from core.report.model import Tried

_LONGEST_CURE = 3
_MOST_LONGER_CURES = 6

Ask = Callable[[Collection[Node], str], Answer | None]
"""Compiles the nodes, and is told what is being tried. None if they cannot stand alone."""


@dataclass(frozen=True)
class Helping:
    candidate: int
    """Its place among the suspect's."""
    cure: Cure
    answer: Answer
    cycles: int | None
    """More than the cut-out took before."""


@dataclass
class Screened:
    shows_fault: bool = True
    """If the cut-out does not, only the whole model can judge a cure."""
    helping: list[Helping] = field(default_factory=list)
    """The best first."""
    failed: list[Tried] = field(default_factory=list)


@dataclass(frozen=True)
class Screening:
    driver: Driver
    dialect: Dialect
    rules: Sequence[Rule]
    ask: Ask
    compiler: str

    def screen(self, suspect: Suspect, of_model: Answer) -> Screened:
        replaced = [node for candidate in suspect.candidates for node in candidate.replaces]
        around = self._with_neighbours([*suspect.nodes, *replaced])
        before = self.ask(around, f"{suspect.nodes[-1].op} as it is")
        if before is None or before.status == "whole" or (before.error and not of_model.error):
            return Screened(shows_fault=False)
        found = Screened()
        cures = [(place, candidate.cure) for place, candidate in enumerate(suspect.candidates)]
        while cures and not found.helping:
            longer = [
                (place, cure + more)
                for place, cure in cures
                for more in self._try(suspect, place, cure, around, before, found)
            ]
            cures = longer[:_MOST_LONGER_CURES]
        found.helping.sort(key=_preference)
        return found

    def _try(
        self, suspect: Suspect, place: int, cure: Cure, around: set[Node], before: Answer, found: Screened
    ) -> list[Cure]:
        """Notes the outcome in `found`. If the cure does not help, returns the moves that might complete it."""
        names, start = passes_of(cure), suspect.candidates[place].node
        try:
            with self.driver.rehearsing(cure, start) as made:
                after = self.ask([*around, *made], f"{' and '.join(names)} on {start.op}")
                if after is None:
                    return []
                if standing(after) < standing(before):
                    cycles = None if after.cycles is None else after.cycles - (before.cycles or 0)
                    found.helping.append(Helping(place, cure, after, cycles))
                    return []
                found.failed.append(Tried(passes=names, outcome=f"With it, {self.compiler} {shortcoming(after)}."))
                return list(dict.fromkeys(self._next_moves(cure, made, after))) if len(cure) < _LONGEST_CURE else []
        except Declined as declined:
            found.failed.append(Tried.declining(names, str(declined)))
            return []

    def _next_moves(self, cure: Cure, made: Sequence[Node], answer: Answer) -> Iterator[Cure]:
        lowerings = [rule for rule in self.rules if not rule.simplifies and rule.name not in passes_of(cure)]
        for node in made:
            if not answer.refusals or any(refusal.op.endswith(node.op) for refusal in answer.refusals):
                for candidate in suspect_of([node], self.driver, lowerings).candidates:
                    if candidate.node is node:
                        yield first_moves(candidate.cure[0].rule, node)

    def _with_neighbours(self, nodes: Sequence[Node]) -> set[Node]:
        """A compiler judges a quantized op together with the nodes that convert its operands and its result."""
        graph, found, pending = nodes[0].graph, set(nodes), list(nodes)
        while pending:
            node = pending.pop()
            producers = [value.producer for value in node.operands]
            for other in (*producers, *(reader for value in node.outputs for reader in value.readers)):
                if other is None or other in found or other.graph is not graph or other.is_sink:
                    continue
                converts = self.dialect.quantizes(other) or self.dialect.dequantizes(other)
                if converts or node in nodes:
                    found.add(other)
                    pending.append(other)
        return found


def _preference(helping: Helping) -> tuple[int, ...]:
    is_inexact = any(move.rule.bound != EXACT for move in helping.cure)
    return *standing(helping.answer), is_inexact, helping.answer.cycles or 0
