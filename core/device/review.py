"""A target's part in a run: who judges, what is found before and after, and what the user can do."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from core.compilers.answer import Answer
from core.compilers.catalog import compiler_for, connect
from core.compilers.process import CompilerMissingError, CompilerProcess
from core.compilers.setup import CompilerSetup
from core.device.compiler_judge import CompilerJudge
from core.device.cures import name_the_cures
from core.device.cut import cut_before
from core.device.float16 import overflow_warning, overflows
from core.device.forecast import Forecast
from core.device.harm import HarmlessRewrite
from core.device.judge import Assessment, Judge
from core.device.pieces import Questions
from core.device.placement import map_of
from core.device.search import CureSearch, Findings
from core.errors import CompilerRequiredError, InputError
from core.files import ModelFiles
from core.graph.model import Model
from core.options import Options
from core.passes.catalog import AFTER_PINNING, select_rules
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.vetting import Decisions, Trial
from core.report.model import CompilerInfo, Device, DeviceState, ModelMap, Overflow, Report, Violations
from core.rewrite import read_and_infer, reshape_interface, rewrite
from core.stages import Stages, collecting_garbage
from core.targets.pinning import has_dynamic_shapes, pinning_remedy
from core.targets.profile import Target
from core.verify.samples import Samples


@dataclass(frozen=True)
class Connection:
    """The target's compiler, which may still be loading, or why there is none."""

    target: Target
    scratch: Path
    process: CompilerProcess | None
    why_none: str = ""


@contextmanager
def connection_for(options: Options, setup: CompilerSetup | None, scratch: Path) -> Iterator[Connection | None]:
    """None without a target."""
    if (target := options.profile) is None:
        yield None
    elif options.compiler == "off":
        yield Connection(target, scratch, None, "`compiler` is off.")
    elif target.chip is None:
        yield Connection(target, scratch, None, f"Shapewright has no compiler to ask about {target.name}.")
    else:
        with ExitStack() as stack:
            try:
                connection = Connection(target, scratch, stack.enter_context(connect(target.chip, setup, scratch)))
            except CompilerMissingError as error:
                connection = Connection(target, scratch, None, compiler_for(target.chip).missing_because(error))
            yield connection


class DeviceReview:
    """Call `assess_input`, then `rewrite` once or more, then `assess_result`."""

    def __init__(
        self,
        files: ModelFiles,
        options: Options,
        connection: Connection,
        samples: Samples,
        tell: Callable[[str], None] | None = None,
    ) -> None:
        self._tell = tell or (lambda doing: None)
        self._findings: Findings | None = None
        self._files, self._target, self._samples = files, connection.target, samples
        self._optimized: DeviceState | None = None
        self._overflows: list[Overflow] = []
        self.options = options
        """For the rewrite."""
        self._compiler: CompilerJudge | None = None
        self._info: CompilerInfo | None = None
        self._why_none = connection.why_none
        if connection.process and self._target.chip:
            compiler = compiler_for(self._target.chip)
            try:
                self._info = CompilerInfo(name=compiler.name, version=connection.process.version)
            except CompilerMissingError as error:
                self._why_none = compiler.missing_because(error)
            else:
                paths = _saved(samples, connection.scratch) if compiler.runs_models else []
                questions = Questions(connection.process, connection.scratch, paths)
                self._compiler = CompilerJudge(self._target, compiler.title, questions)
        if options.compiler == "required" and not self._compiler:
            raise CompilerRequiredError(f"`compiler` is required. {self._why_none}")
        self._decisions = Decisions()
        self._answer_before = self._answer_after = Answer()

    @cached_property
    def _judge(self) -> Judge:
        return self._compiler or Forecast(self._target)

    def read(self) -> Model:
        return read_and_infer(self._files, Stages())

    def pinned(self, model: Model) -> Model:
        if self.options.changes_interface:
            reshape_interface(model, self.options, Driver(model))
        return model

    def assess_input(self, pinned: Model, meanwhile: Callable[[], object] | None = None) -> Assessment:
        """Leaves the model as it is. `meanwhile` is called while the compiler works."""
        if self._compiler:
            self._answer_before = self._compiler.ask(pinned, meanwhile)
            self.before = self._compiler.explain(pinned, self._answer_before)
            if not self.before.violations:  # Whatever the profile forecasts, there is nothing to cure.
                constraints = [
                    constraint.model_copy(update={"cured_by": []}) for constraint in self._target.constraints
                ]
                uncuring = self._target.model_copy(update={"constraints": constraints})
                self.options = self.options.model_copy(update={"target": uncuring})
        else:
            if meanwhile:
                meanwhile()
            self.before = self._judge.assess(self._as_the_compiler_folds(pinned))
        self.after = self.before
        self._map = ModelMap(before=map_of(pinned, self.before), after=None)
        return self.before

    def _as_the_compiler_folds(self, pinned: Model) -> Model:
        """Some shapes are known only once the arithmetic on them has been done."""
        if (
            not self._target.folds_constants
            or pinning_remedy(pinned)
            or not any(map(has_dynamic_shapes, pinned.nodes()))
        ):
            return pinned
        folded = self.pinned(self.read())
        folded.dialect.settle_sizes()
        Driver(folded).run(select_rules(AFTER_PINNING, (), folded.format))
        return folded

    def rewrite(
        self, model: Model, decisions: Decisions, trial: Trial | None, recording: Recording
    ) -> tuple[Model, Driver]:
        """The model that comes back is another one if changes had to be withdrawn."""
        self._decisions = decisions
        if not self._compiler:
            return model, rewrite(model, self.options, decisions, trial, recording)
        harmless = HarmlessRewrite(self._compiler, self._answer_before, self.options, self.read)
        model, driver, self._answer_after = harmless.run(model, decisions, trial, recording)
        if self._findings is None and self._is_worth_searching():
            search = CureSearch(self._compiler, self._answer_before, self.options, self.read, self._tell)
            with collecting_garbage(True):
                decisions.chosen, self._findings = search.run(decisions, trial), search.findings
            if decisions.chosen:
                model, driver, self._answer_after = harmless.run(self.read(), decisions, trial, recording)
        return model, driver

    def _is_worth_searching(self) -> bool:
        """No rule makes a float model a quantized one."""
        is_float_model = any(violation.ops for violation in self.before.violations)
        can_be_bettered = self._answer_after.status != "whole" or self._answer_after.cycles is not None
        return bool(self.options.max_compiles and self.before.violations) and can_be_bettered and not is_float_model

    def assess_result(self, model: Model, driver: Driver) -> None:
        if not self._compiler:
            self.after = self._judge.assess(model)
        elif self._answer_after is not self._answer_before:
            self.after = self._compiler.explain(model, self._answer_after)
        name_the_cures(self.before, self.after, driver, self._findings or Findings())
        self._map.after = map_of(model, self.after)

    def stay_with_the_input(self) -> None:
        """For `check`, which has tried a rewrite only to learn what that would reach."""
        self._optimized = self.after.state if self.before.violations else None
        self.after, self._map.after = self.before, None

    def try_rewrite(self) -> Model:
        """Rewrites and assesses a copy, without verification."""
        model, driver = self.rewrite(self.read(), Decisions(), None, Recording())
        self.assess_result(model, driver)
        return model

    def tried_cut(self, result: Model, original_names: set[str]) -> list[str]:
        """A `cut_at` with which `optimize` leaves no violation, or nothing."""
        names = cut_before(result.main, self.after.violations, original_names) if self.after.violations else []
        if not names:
            return []
        model = self.read()
        try:
            rewrite(model, self.options.model_copy(update={"cut_at": names}), self._decisions)
        except InputError:
            return []
        return names if self._judge.takes_whole(model) else []

    def find_overflows(self, as_read: Model) -> None:
        self._overflows = overflows(as_read, self._samples, self.options.verify)

    def device(self) -> Device:
        return Device(
            compiler=self._info,
            reason=self._why_none or None,
            before=self.before.state,
            after=self.after.state,
            optimized=self._optimized,
            float16_overflows=self._overflows,
        )

    def fill_in(self, report: Report, suggested_cut_at: list[str]) -> None:
        report.device, report.map = self.device(), self._map
        report.violations = Violations(
            before=self.before.violations, after=self.after.violations, suggested_cut_at=suggested_cut_at
        )
        if not (self._compiler or self._target.confirmed_by):
            report.warnings.append(
                f"The profile {self._target.name} is partial: no compiler has confirmed it, "
                "and the device may refuse more."
            )
        if self._findings and self._findings.was_cut_short:
            report.warnings.append("The search for cures was cut short. A higher `max_compiles` may find more.")
        report.warnings += [*self.after.warnings, *([overflow_warning(self._overflows)] if self._overflows else [])]


def _saved(samples: Samples, folder: Path) -> list[Path]:
    """Those of the first entry, in the types that its inputs have."""
    paths = []
    for number, feeds in enumerate(next(iter(samples.values()), {}).values()):
        paths.append(folder / f"sample{number}.npz")
        np.savez(paths[-1], *feeds.values(), names=list(feeds))  # An input's name may be no keyword.
    return paths
