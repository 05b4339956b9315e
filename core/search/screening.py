"""Tries the remedies for one suspect on a cut-out with its neighbours, which compiles far sooner than the model."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from core.backends.answer import Answer
from core.backends.client import Question
from core.checks.catalog import findings_in
from core.checks.compiler.questions import Questions
from core.engine.catalog import searchable_rules
from core.engine.cure import Cure, passes_of
from core.engine.vetting import TakenBack
from core.graph.graph import Node
from core.graph.operations import Operation
from core.graph.proposals import Declined
from core.options import Options
from core.report.model import Tried
from core.search.candidate import Candidate
from core.search.objective import Rank, rank, standing
from core.search.suspects import Suspect, first_moves, suspect_of

_LONGEST_CURE = 3
_MOST_LONGER_CURES = 6
_CONVERTING = (Operation.QUANTIZE, Operation.DEQUANTIZE)


@dataclass(frozen=True)
class Helping:
    remedy: int
    """Its place among the suspect's."""
    cure: Cure
    rank: Rank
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
class _Rehearsal:
    """A cure whose cut-out the compiler is working on."""

    remedy: int
    cure: Cure
    question: Question
    is_exact: bool
    next_moves: list[Cure]


@dataclass(frozen=True)
class Screening:
    candidate: Candidate
    of_model: Answer
    options: Options
    questions: Questions
    spend: Callable[[int], None]

    def screen(self, suspect: Suspect) -> Screened:
        replaced = [node for remedy in suspect.remedies for node in remedy.replaces]
        around = self._with_neighbours([*suspect.nodes, *replaced])
        question = self._ask(around, f"{suspect.nodes[-1].op} as it is")
        before = self.questions.answer(question) if question else None
        if before is None or before.status == "whole" or (before.error and not self.of_model.error):
            return Screened(shows_fault=False)
        found = Screened()
        cures = [(place, remedy.cure) for place, remedy in enumerate(suspect.remedies)]
        while cures and not found.helping:
            # All are begun before the first is waited for, so that two compile at a time.
            begun = [one for place, cure in cures for one in self._rehearse(suspect, place, cure, around, found)]
            cures = [(one.remedy, one.cure + more) for one in begun for more in self._judge(one, before, found)]
            del cures[_MOST_LONGER_CURES:]
        found.helping.sort(key=lambda helping: helping.rank)
        return found

    def _rehearse(
        self, suspect: Suspect, place: int, cure: Cure, around: Collection[Node], found: Screened
    ) -> list[_Rehearsal]:
        driver, start = self.candidate.driver, suspect.remedies[place].node
        steps_before = len(driver.steps)
        try:
            with driver.rehearsing(cure, start) as made:
                left = [node for node in (*around, *made) if node.graph]
                question = self._ask(left, f"{' and '.join(passes_of(cure))} on {start.op}") if left else None
                is_exact = all(step.exact for step in driver.steps[steps_before:])
                next_moves = list(self._next_moves(cure, made)) if len(cure) < _LONGEST_CURE else []
                return [_Rehearsal(place, cure, question, is_exact, next_moves)] if question else []
        except TakenBack:  # The report says why it was withdrawn.
            return []
        except Declined as declined:
            found.failed.append(Tried.declining(passes_of(cure), str(declined)))
            return []

    def _judge(self, rehearsal: _Rehearsal, before: Answer, found: Screened) -> list[Cure]:
        """Notes the outcome in `found`. If the cure does not help, returns the moves that might complete it."""
        after = self.questions.answer(rehearsal.question)
        findings = findings_in(after, self.options)
        if standing(findings) < standing(findings_in(before, self.options)):
            cycles = None if after.cycles is None else after.cycles - (before.cycles or 0)
            found.helping.append(
                Helping(rehearsal.remedy, rehearsal.cure, rank(findings, rehearsal.is_exact, after), cycles)
            )
            return []
        outcome = f"With it, {self.questions.backend.title} {findings[0].reason}."
        found.failed.append(Tried(passes=passes_of(rehearsal.cure), outcome=outcome))
        refused = [refusal.op for refusal in after.refusals if after.is_split and not after.is_wrong]
        moves = dict.fromkeys(rehearsal.next_moves)
        return [more for more in moves if not refused or any(op.endswith(more[0].op) for op in refused)]

    def _ask(self, nodes: Collection[Node], what: str) -> Question | None:
        self.spend(1)
        run = self.of_model.results.run if self.of_model.results else 0
        return self.questions.begin_piece(self.candidate.model, nodes, f"trying {what}", run)

    def _next_moves(self, cure: Cure, made: Sequence[Node]) -> Iterator[Cure]:
        rules = searchable_rules(self.options.skip, self.candidate.model.format)
        lowerings = [rule for rule in rules if not rule.simplifies and rule.name not in passes_of(cure)]
        for node in made:
            for remedy in suspect_of([node], self.candidate.driver, lowerings).remedies:
                if remedy.node is node:
                    yield first_moves(remedy.cure[0].rule, node)

    def _with_neighbours(self, nodes: Sequence[Node]) -> dict[Node, None]:
        """A compiler judges a quantized op together with the nodes that convert its operands and its result."""
        dialect, graph = self.candidate.model.dialect, nodes[0].graph
        found, pending = dict.fromkeys(nodes), list(nodes)
        while pending:
            node = pending.pop()
            producers = [value.producer for value in node.operands]
            for other in (*producers, *(reader for value in node.outputs for reader in value.readers)):
                if other is None or other in found or other.graph is not graph or other.is_sink:
                    continue
                if node in nodes or dialect.operation(other) in _CONVERTING or dialect.dequantizes(other):
                    found[other] = None
                    pending.append(other)
        return found
