"""Looks for the cures that the profile does not know, and for cheaper ones than it does. The compiler judges."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from core.compilers.answer import Answer
from core.device.candidates import Suspect, id_of, look_alikes, suspect_of
from core.device.compiler_judge import CompilerJudge
from core.device.screening import Screened, Screening
from core.device.standing import harm, shortcoming, standing, standing_and_cycles
from core.graph.graph import Node
from core.graph.model import Model
from core.options import Options
from core.passes.catalog import searchable_rules
from core.passes.cure import Cure, NodeId, passes_of
from core.passes.driver import Driver
from core.passes.vetting import Decisions, Trial
from core.report.model import Tried
from core.rewrite import prepare, rewrite

_COST_OF_THE_WHOLE_MODEL = 5
"""In compiles of a cut-out."""


@dataclass
class Findings:
    """For the report, by the nodes that were at fault."""

    tried: dict[NodeId, list[Tried]] = field(default_factory=dict)
    cycles: dict[NodeId, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """What each pass that helped has added to the cut-out."""
    was_cut_short: bool = False


@dataclass(frozen=True)
class _Version:
    chosen: dict[NodeId, Cure]
    model: Model
    driver: Driver
    answer: Answer


@dataclass(frozen=True)
class _Choice:
    """One cure for all the nodes of one group."""

    cure: Cure
    starts: tuple[NodeId, ...]
    at_fault: tuple[NodeId, ...]


class _OutOfCompiles(Exception):  # noqa: N818 - a signal, not an error
    pass


class CureSearch:
    """Bounded by a count of compiles and not by time, so that the same input gives the same bytes."""

    def __init__(
        self,
        judge: CompilerJudge,
        before: Answer,
        options: Options,
        read: Callable[[], Model],
        tell: Callable[[str], None],
    ) -> None:
        self._judge, self._before, self._options, self._read, self._tell = judge, before, options, read, tell
        self.findings = Findings()
        self._compiles_left = options.max_compiles
        self._screened: dict[Hashable, Screened] = {}
        self._rejected: set[_Choice] = set()

    def run(self, decisions: Decisions, trial: Trial | None) -> dict[NodeId, Cure]:
        """The cures that make the model better than the profile's alone do."""
        self._decisions, self._trial = decisions, trial
        self._best = self._version({})
        self._rules = searchable_rules(self._options.skip, self._best.model.format)
        try:
            while self._best.answer.status != "whole" and self._advance():
                pass
            with suppress(_OutOfCompiles):
                self._weigh_rivals()
        except _OutOfCompiles:
            self.findings.was_cut_short = True
        return self._best.chosen

    def _advance(self) -> bool:
        """A cure may uncover another fault, so it goes on past versions that are no better, or even worse."""
        version, batch = self._best, list[_Choice]()
        promising, unproven = self._choices(version)
        while promising:
            batch += promising
            version = self._with(version, promising)
            if self._adopt(version, standing):
                return True
            promising = self._choices(version)[0] if version.answer.status != "whole" else []
        if len(batch) == 1:
            self._reject(batch.pop(), version.answer)
        return any(self._try_alone(choice, standing) for choice in batch + unproven)

    def _choices(self, version: _Version) -> tuple[list[_Choice], list[_Choice]]:
        """Those that help on a cut-out, and those that only the whole model can judge."""
        promising, unproven, replaced = list[_Choice](), list[_Choice](), set[Node]()
        for group in self._groups(version.model, version.driver, version.answer, is_free=not version.chosen):
            if not (group := [suspect for suspect in group if replaced.isdisjoint(suspect.nodes)]):
                continue
            screened = self._screen(group, version.model, version.driver, version.answer)
            choose = partial(_choice, group, with_look_alikes=not version.answer.refusals)
            if not screened.shows_fault:
                unproven += [choose(place, found.cure) for place, found in enumerate(group[0].candidates)]
            for helping in screened.helping:
                choice = choose(helping.candidate, helping.cure)
                if choice not in self._rejected and not version.chosen.keys() >= set(choice.starts):
                    promising.append(choice)
                    replaced.update(node for one in group for node in one.candidates[helping.candidate].replaces)
                    break
        return promising, [choice for choice in unproven if choice not in self._rejected]

    def _weigh_rivals(self) -> None:
        """Where a compiler counts cycles: learns what each cure costs, and takes a cheaper one if there is one."""
        if not self._before.refusals or (self._before.cycles is None and self._best.answer.cycles is None):
            return
        model = self._read()
        driver = prepare(model, self._options, self._scratch({}), self._trial)
        applied = {step.place for step in self._best.driver.steps}
        for group in self._groups(model, driver, self._before, is_free=True):
            if id_of(group[0].nodes[0]) in self.findings.cycles:
                continue  # It was weighed already, perhaps along with a neighbour.
            first = group[0].candidates
            used = {place for place, c in enumerate(first) if (c.cure[0].rule.name, *id_of(c.node)) in applied}
            helping = self._screen(group, model, driver, self._before).helping if used else []
            if helping and helping[0].candidate not in used and any(other.candidate in used for other in helping):
                self._try_alone(_choice(group, helping[0].candidate, helping[0].cure), standing_and_cycles)

    def _groups(self, model: Model, driver: Driver, answer: Answer, is_free: bool) -> Iterator[list[Suspect]]:
        """Finding the nodes at fault `is_free` where the report would need that anyway."""
        self._spend(0 if is_free else 1)
        self._tell("finding the nodes at fault")
        asked = self._judge.questions_asked
        at_fault = self._judge.nodes_at_fault(model, answer)
        self._compiles_left -= 0 if is_free else self._judge.questions_asked - asked
        groups: dict[Hashable, list[Suspect]] = defaultdict(list)
        for nodes in at_fault:
            suspect = suspect_of(nodes, driver, self._rules)
            groups[suspect.kind].append(suspect)
            for node in nodes:
                self.findings.tried.setdefault(id_of(node), suspect.declined)
        return (group for group in groups.values() if group[0].candidates)

    def _screen(self, group: list[Suspect], model: Model, driver: Driver, answer: Answer) -> Screened:
        if (kind := group[0].kind) not in self._screened:
            screening = Screening(driver, model.dialect, self._rules, partial(self._ask, model), self._judge.title)
            self._screened[kind] = screening.screen(group[0], answer)
        screened = self._screened[kind]
        for suspect in group:
            for node in suspect.nodes:
                self._note(id_of(node), screened.failed)
            for helping in reversed(screened.helping):
                for node in suspect.candidates[helping.candidate].replaces if helping.cycles is not None else ():
                    self.findings.cycles[id_of(node)][helping.cure[0].rule.name] = helping.cycles or 0
        return screened

    def _try_alone(self, choice: _Choice, measure: Callable[[Answer], Sequence[int]]) -> bool:
        version = self._with(self._best, [choice])
        return self._adopt(version, measure) or self._reject(choice, version.answer)

    def _adopt(self, version: _Version, measure: Callable[[Answer], Sequence[int]]) -> bool:
        if tuple(measure(version.answer)) >= tuple(measure(self._best.answer)) or harm(self._before, version.answer):
            return False
        self._best = version
        return True

    def _reject(self, choice: _Choice, answer: Answer) -> bool:
        self._rejected.add(choice)
        result = "takes no fewer cycles" if answer.status == "whole" else shortcoming(answer)
        outcome = f"With it in the whole model, {self._judge.title} {result}."
        for place in choice.at_fault:
            self._note(place, [Tried(passes=passes_of(choice.cure), outcome=outcome)])
        return False

    def _note(self, place: NodeId, tried: Sequence[Tried]) -> None:
        known = self.findings.tried.get(place, [])
        self.findings.tried[place] = known + [each for each in tried if each not in known]

    def _with(self, version: _Version, choices: Sequence[_Choice]) -> _Version:
        self._spend(_COST_OF_THE_WHOLE_MODEL)
        names = dict.fromkeys(name for choice in choices for name in passes_of(choice.cure))
        self._tell(f"trying {', '.join(names)} in the whole model")
        return self._version(version.chosen | {start: choice.cure for choice in choices for start in choice.starts})

    def _version(self, chosen: dict[NodeId, Cure]) -> _Version:
        model = self._read()
        driver = rewrite(model, self._options, self._scratch(chosen), self._trial)
        return _Version(chosen, model, driver, self._judge.ask(model))

    def _scratch(self, chosen: dict[NodeId, Cure]) -> Decisions:
        """What a trial withdraws must leave no trace in the run's own decisions."""
        return replace(self._decisions, withdrawn=dict(self._decisions.withdrawn), chosen=chosen)

    def _ask(self, model: Model, nodes: Collection[Node], what: str) -> Answer | None:
        self._spend(1)
        self._tell(f"trying {what}")
        return self._judge.ask_about(model, nodes)

    def _spend(self, compiles: int) -> None:
        if compiles > max(self._compiles_left, 0):
            raise _OutOfCompiles
        self._compiles_left -= compiles


def _choice(group: Sequence[Suspect], candidate: int, cure: Cure, with_look_alikes: bool = False) -> _Choice:
    """A compiler that fails shows only its first faults, so their look-alikes are cured too."""
    starts = [suspect.candidates[candidate].node for suspect in group]
    if with_look_alikes:
        starts = [other for node in starts for other in look_alikes(node)]
    at_fault = tuple(id_of(node) for suspect in group for node in suspect.nodes)
    return _Choice(cure, tuple(dict.fromkeys(map(id_of, starts))), at_fault)
