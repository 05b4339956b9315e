"""A candidate is what a plan builds: a model, its steps and its files. The file that is judged is delivered."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from core.base.files import ModelFiles
from core.base.stages import Stages
from core.checks.equivalence.cutouts import CutOuts
from core.checks.equivalence.rounding import jitter_rule, jittered
from core.checks.equivalence.samples import Samples
from core.checks.magnitudes import magnitudes_in
from core.checks.written import Written
from core.edits.interface import cut_values, reference, reshape_interface
from core.engine.driver import Driver
from core.engine.history import Recording
from core.formats.detect import read_and_infer
from core.graph.graph import Value
from core.graph.model import Model
from core.graph.tensor import Array
from core.options import Options
from core.search.plan import Plan
from core.search.rewrite import rewrite


@dataclass(frozen=True, eq=False)
class Candidate:
    plan: Plan
    model: Model
    driver: Driver
    written: Written

    def remove_files(self) -> None:
        """Each candidate's may be as large as the original's."""
        shutil.rmtree(self.written.folder, ignore_errors=True)


class Candidates:
    """Builds each from the input file anew. The passes are deterministic, and later changes may rest on any other."""

    def __init__(
        self,
        files: ModelFiles,
        first_read: Model,
        options: Options,
        samples: Samples,
        scratch: Path,
        stages: Stages,
        output_name: str | None = None,
        with_pictures: bool = False,
    ) -> None:
        self.options, self.samples, self.cut_outs = options, samples, CutOuts(options.verify)
        self._files, self._scratch, self._stages = files, scratch, stages
        self._output_name, self._recording = output_name, Recording(with_pictures=with_pictures)
        self._unused: Model | None = first_read

    def build(self, plan: Plan, options: Options | None = None) -> Candidate:
        model, seconds = self.read(will_be_checked=True), self.cut_outs.seconds
        trial = self.cut_outs if self.options.verify.enabled else None
        with self._stages("passes"):
            driver = rewrite(model, options or self.options, plan, trial, self._recording, self._largest)
        self._stages.move(self.cut_outs.seconds - seconds, "passes", "verify")
        with self._stages("write"):
            return self._written(plan, model, driver)

    def replay(self, candidate: Candidate, most_steps: int) -> Candidate:
        """The same, but only by so many steps."""
        plan, model = candidate.plan, self.read()
        bans = replace(plan.bans, changes={**plan.bans.changes, **candidate.driver.vetting.withdrawn})
        recording = Recording(most_steps=most_steps)
        driver = rewrite(model, self.options, replace(plan, bans=bans), None, recording, self._largest)
        return self._written(plan, model, driver)

    @cached_property
    def input(self) -> Candidate:
        """Cut and pinned, and nothing else."""
        return self._written(Plan(), *self.cut_and_pinned())

    @cached_property
    def magnitudes(self) -> dict[str, float]:
        """Of the input's tensors. They are measured only if a rule or the report asks."""
        return magnitudes_in(self.original_as_cut(), self.samples, self.options.verify)

    def _largest(self, value: Value) -> float | None:
        return self.magnitudes.get(value.name) if value.graph else None

    def read(self, will_be_checked: bool = False) -> Model:
        model, self._unused = self._unused, None
        return model or read_and_infer(self._files, Stages(), will_be_checked=will_be_checked)

    def cut_and_pinned(self) -> tuple[Model, Driver]:
        driver = Driver(model := self.read())
        reshape_interface(model, self.options.model_copy(update={"passes": None}), driver)
        return model, driver

    # The versions of the original that the checks run.

    def original(self) -> tuple[Model, list[str]]:
        is_at_hand = "input" in vars(self) and not self.options.changes_interface
        model = self.input.model if is_at_hand else reference(self._files, self.options)
        return model, [value.name for value in cut_values(model, self.options.cut_at)]

    def original_as_cut(self) -> Model:
        if not self.options.changes_interface:
            return self.input.model
        self.input.written.model.infer_shapes()
        return self.input.written.model

    def original_jittered(self, move: Callable[[Array], Array] = jittered) -> Model:
        model, driver = self.cut_and_pinned()
        driver.run([jitter_rule(move)])
        return self._written(Plan(), model, driver).written.model

    def _written(self, plan: Plan, model: Model, driver: Driver) -> Candidate:
        folder, name = Path(mkdtemp(dir=self._scratch)), self._output_name or self._files.name
        return Candidate(plan, model, driver, Written.of(model, folder, name, bool(self._output_name)))
