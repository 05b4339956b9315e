"""Rewrites a model so that the compiler likes it no less than the input."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.compilers.answer import Answer
from core.device.compiler_judge import CompilerJudge
from core.device.standing import harm, shortcoming
from core.graph.model import Model
from core.options import Options
from core.passes.catalog import RULES
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.steps import CUT_AT, DEMANDED, PIN_SHAPES, RAISE_OPSET, Step
from core.passes.vetting import Decisions, Trial
from core.rewrite import rewrite

# Each search costs a compile for each halving of the changes.
_HARMS_THAT_BAN_A_PASS = 2
_MOST_SEARCHES = 8


@dataclass(frozen=True)
class HarmlessRewrite:
    judge: CompilerJudge
    before: Answer
    options: Options
    read: Callable[[], Model]
    """Gives the input afresh."""

    def run(
        self, model: Model, decisions: Decisions, trial: Trial | None, recording: Recording
    ) -> tuple[Model, Driver, Answer]:
        """Adds the changes that harm to `decisions`."""
        harms: Counter[str] = Counter()
        while True:
            driver = rewrite(model, self.options, decisions, trial, recording)
            changes = [step for step in driver.steps if self._is_ours(step)]
            is_new = any(step.place.pass_name not in (CUT_AT, PIN_SHAPES) for step in driver.steps)
            answer = self.judge.ask(model) if is_new else self.before
            miscomputed = self._miscomputed(model, changes, answer)
            if not (changes and (fault := shortcoming(answer) if miscomputed else harm(self.before, answer))):
                return model, driver, answer
            if harms.total() < _MOST_SEARCHES:
                step, fault = (miscomputed, fault) if miscomputed else self._culprit(driver.steps, decisions, fault)
                if not self._is_ours(step):
                    return model, driver, answer
                name, reason = step.place.pass_name, f"With it, {self.judge.title} {fault}"
                decisions.withdrawn[step.place] = reason
                harms[name] += 1
                if harms[name] >= _HARMS_THAT_BAN_A_PASS or name == RAISE_OPSET:
                    decisions.banned[name] = f"The pass did harm. With one of its changes, {self.judge.title} {fault}"
            else:
                everything = (RAISE_OPSET, *(rule.name for rule in RULES))
                decisions.banned |= dict.fromkeys(everything, f"With the changes, {self.judge.title} {fault}")
            model = self.read()

    def _is_ours(self, step: Step) -> bool:
        """What an option demands cannot be withdrawn."""
        name = step.place.pass_name
        return name not in DEMANDED and not (name == RAISE_OPSET and self.options.opset)

    def _miscomputed(self, model: Model, changes: Sequence[Step], answer: Answer) -> Step | None:
        """Where the input did not run, so that results cannot be compared: the change that added a miscomputed node."""
        if not (changes and answer.is_wrong and self.before.relative_error is None):
            return None
        names = {node.name for culprits in self.judge.culprits(model, answer) for node in culprits.nodes}
        return next((step for step in reversed(changes) if names.intersection(step.change.added)), None)

    def _culprit(self, steps: Sequence[Step], decisions: Decisions, fault: str) -> tuple[Step, str]:
        """Replays the rewrite up to chosen steps, to find one before which the model is no worse, and after it is."""
        good, bad = sum(step.place.pass_name in DEMANDED for step in steps), len(steps)
        while bad - good > 1:
            middle, model = (good + bad) // 2, self.read()
            rewrite(model, self.options, decisions, recording=Recording(most_steps=middle))
            if found := harm(self.before, self.judge.ask(model)):
                bad, fault = middle, found
            else:
                good = middle
        return steps[bad - 1], fault
