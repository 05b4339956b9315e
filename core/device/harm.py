"""Rewrites a model so that the compiler likes it no less than the input."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.compilers.answer import TOLERANCE, Answer
from core.device.compiler_judge import CompilerJudge
from core.graph.model import Model
from core.options import Options
from core.passes.catalog import RULES
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.steps import CUT_AT, PIN_SHAPES, RAISE_OPSET, Step
from core.passes.vetting import Trial, Withdrawals
from core.rewrite import rewrite

# Each search costs a compile for each halving of the changes.
_HARMS_THAT_BAN_A_PASS = 2
_MOST_SEARCHES = 8


def harm(before: Answer, after: Answer) -> str | None:
    """How `after` is worse, worded to follow the compiler's name."""
    if before.error or after.error:
        return None if before.error else f"no longer compiles the model ({after.error})"
    if after.relative_error and after.relative_error > max(TOLERANCE, 2 * (before.relative_error or 0)):
        # A model that was split did not run, and may have had the same fault all along.
        return None if before.relative_error is None else _off(after)
    if len(after.refusals) > len(before.refusals):
        more = Counter(refusal.op for refusal in after.refusals) - Counter(refusal.op for refusal in before.refusals)
        return f"refuses more: {', '.join(more)}"
    if after.partitions > before.partitions > 0:
        return f"cuts the model into {after.partitions} partitions, where the input has {before.partitions}"
    return None


def _off(answer: Answer) -> str:
    return f"gives results that are {answer.relative_error:.1%} off"


@dataclass(frozen=True)
class HarmlessRewrite:
    judge: CompilerJudge
    before: Answer
    options: Options
    read: Callable[[], Model]
    """Gives the input afresh."""

    def run(
        self, model: Model, withdrawals: Withdrawals, trial: Trial | None, recording: Recording
    ) -> tuple[Model, Driver, Answer]:
        """Adds the changes that harm to `withdrawals`."""
        harms: Counter[str] = Counter()
        while True:
            driver = rewrite(model, self.options, withdrawals, trial, recording)
            changes = [step for step in driver.steps if self._is_ours(step)]
            answer = self.judge.ask(model) if changes or self.options.opset else self.before
            miscomputed = self._miscomputed(model, changes, answer)
            if not (changes and (fault := _off(answer) if miscomputed else harm(self.before, answer))):
                return model, driver, answer
            if harms.total() < _MOST_SEARCHES:
                step, fault = (miscomputed, fault) if miscomputed else self._culprit(driver.steps, withdrawals, fault)
                if not self._is_ours(step):
                    return model, driver, answer
                name, reason = step.place.pass_name, f"With it, {self.judge.title} {fault}"
                withdrawals.places[step.place] = reason
                harms[name] += 1
                if harms[name] >= _HARMS_THAT_BAN_A_PASS or name == RAISE_OPSET:
                    withdrawals.passes[name] = f"The pass did harm. With one of its changes, {self.judge.title} {fault}"
            else:
                everything = (RAISE_OPSET, *(rule.name for rule in RULES))
                withdrawals.passes |= dict.fromkeys(everything, f"With the changes, {self.judge.title} {fault}")
            model = self.read()

    def _is_ours(self, step: Step) -> bool:
        """What an option demands cannot be withdrawn."""
        name = step.place.pass_name
        return name not in (CUT_AT, PIN_SHAPES) and not (name == RAISE_OPSET and self.options.opset)

    def _miscomputed(self, model: Model, changes: Sequence[Step], answer: Answer) -> Step | None:
        """Where the input did not run, so that results cannot be compared: the change that added a miscomputed node."""
        if not (changes and answer.is_wrong and self.before.relative_error is None):
            return None
        names = {node.name for culprits in self.judge.culprits(model, answer) for node in culprits.nodes}
        return next((step for step in reversed(changes) if names.intersection(step.change.added)), None)

    def _culprit(self, steps: Sequence[Step], withdrawals: Withdrawals, fault: str) -> tuple[Step, str]:
        """Replays the rewrite up to chosen steps, to find one before which the model is no worse, and after it is."""
        good, bad = sum(step.place.pass_name in (CUT_AT, PIN_SHAPES) for step in steps), len(steps)
        while bad - good > 1:
            middle, model = (good + bad) // 2, self.read()
            rewrite(model, self.options, withdrawals, recording=Recording(most_steps=middle))
            if found := harm(self.before, self.judge.ask(model)):
                bad, fault = middle, found
            else:
                good = middle
        return steps[bad - 1], fault
