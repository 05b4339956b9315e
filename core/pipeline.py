"""The whole way of a model: files and options in, files and a report out."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from core.errors import InvalidOptionsError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.graph.operands import check_broadcasts
from core.interface import cut_values, pinned_shapes
from core.limits import Limits
from core.options import Options
from core.passes.driver import Driver, Step
from core.report.describe import describe
from core.report.description import Description
from core.report.model import Report, Summary, TargetInfo, Verification, Violations
from core.report.summary import Census, summarize
from core.report.warnings import warnings_for
from core.rewrite import check_target_fits, reshape_interface, run_passes
from core.stages import Progress, Stages
from core.targets.advice import name_the_cures, suggest_cut
from core.targets.checker import violations_of
from core.verify.rounding import jitter_rule
from core.verify.samples import Samples, read_samples
from core.verify.verifier import Verifier

# For our own output, which may have grown past a limit that the input kept.
_NO_LIMITS = Limits(json_bytes=sys.maxsize, json_depth=1000, nodes=sys.maxsize, subgraph_depth=1000)


@dataclass(frozen=True)
class Failure:
    kind: Literal["results-differ", "strict-not-met"]
    detail: str


@dataclass(frozen=True)
class Outcome:
    report: Report
    files: list[str]
    """Relative to the output folder, the model first. Empty after a failure."""
    failure: Failure | None = None


def optimize(
    files: ModelFiles,
    options: Options,
    out_dir: Path,
    *,
    samples: Mapping[str, Path] | None = None,
    output_name: str | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Writes into the empty folder `out_dir`. With `output_name`, companions are named after it too."""
    stages = Stages(progress)
    model = _read(files, stages)
    check_target_fits(model, options.profile)
    given = read_samples(samples, _reference(files, options), files.limits) if samples else {}
    before, names = _census(model, files), model.names()
    with stages("passes"):
        driver, violations = _rewrite(model, options)
    with stages("write"):
        written = model.write(out_dir, output_name or files.name, rename_companions=output_name is not None)
    after = Census.of(model, [out_dir / name for name in written])
    report = _report(model, options, summarize(before, after), violations, "Verification was turned off.")
    report.passes, report.skipped = driver.passes, driver.skipped()
    report.changes = driver.changes()
    report.warnings = warnings_for(model, names, options, report.changes)
    if options.verify.enabled:
        with stages("verify"):
            rewritten = _read_back(model, out_dir / written[0])
            report.verification = _verify(files, rewritten, driver.steps, options, given, out_dir)
    report.timings = stages.timings
    failure = _failure(report, options)
    if failure:
        for name in written:
            (out_dir / name).unlink()
    return Outcome(report, [] if failure else written, failure)


def check(files: ModelFiles, options: Options, *, progress: Progress | None = None) -> Report:
    """What the target refuses. The passes are tried in memory, to learn what they cure, and nothing is written."""
    if options.profile is None:
        raise InvalidOptionsError("`check` needs a `target`.")
    stages = Stages(progress)
    model = _read(files, stages)
    check_target_fits(model, options.profile)
    census, names = _census(model, files), model.names()
    with stages("passes"):
        _, violations = _rewrite(model, options)
    violations.after = violations.before
    report = _report(model, options, summarize(census, census), violations, "Nothing was rewritten.")
    report.warnings, report.timings = warnings_for(model, names, options, []), stages.timings
    return report


def inspect(files: ModelFiles) -> Description:
    model = _read(files, Stages())
    return describe(model, _census(model, files))


def companions_of(files: ModelFiles) -> dict[str, Path]:
    """The other files that the model needs, by the names under which it knows them."""
    return read_model(files).companions


def _read(files: ModelFiles, stages: Stages) -> Model:
    with stages("read"):
        model = read_model(files)
    with stages("infer"):
        model.infer_shapes()
        check_broadcasts(model)
    return model


def _census(model: Model, files: ModelFiles) -> Census:
    return Census.of(model, [files.path, *model.companions.values()])


def _report(model: Model, options: Options, summary: Summary, violations: Violations, why_unverified: str) -> Report:
    target = options.profile
    return Report(
        format=model.format,
        target=TargetInfo(name=target.name, confirmed_by=target.confirmed_by) if target else None,
        summary=summary,
        violations=violations,
        verification=Verification(verdict="skipped", reason=why_unverified),
    )


def _rewrite(model: Model, options: Options, most_steps: int | None = None) -> tuple[Driver, Violations]:
    """The violations before are those of the model as cut and pinned."""
    driver, target = Driver(model, options.keep, most_steps), options.profile
    reshape_interface(model, options, driver)
    before = violations_of(model, target) if target else []
    original_values = {value.name for value in model.main.values()} if before else set()
    run_passes(model, options, driver)
    after = violations_of(model, target) if target else []
    name_the_cures(before, after, driver.changes())
    cut = suggest_cut(model.main, after, original_values) if after else []
    return driver, Violations(before=before, after=after, suggested_cut_at=cut)


def _reference(files: ModelFiles, options: Options) -> Model:
    """The original, to be run on inputs of the pinned shapes."""
    model = _read(files, Stages())
    for value, shape in pinned_shapes(model, options).items():
        value.shape = shape
    return model


def _read_back(written: Model, path: Path) -> Model:
    """The model as its files now have it, with each value under the name that it had in the original."""
    names = {(graph.name, written.name_in_file(v)): v.name for graph in written.graphs() for v in graph.values()}
    model = read_model(ModelFiles(path, path.name, limits=_NO_LIMITS))
    for graph in model.graphs():
        for value in graph.values():
            value.name = names.get((graph.name, value.name), value.name)
    return model


@dataclass(frozen=True)
class _Rewrites:
    files: ModelFiles
    options: Options
    scratch: Path

    def replayed(self, most_steps: int) -> Model:
        model = _read(self.files, Stages())
        _rewrite(model, self.options, most_steps)
        return self._through_files(model, "trial")

    def jittered(self) -> Model:
        model, driver = self._reshaped()
        driver.run([jitter_rule()])
        return self._through_files(model, "trial")

    def cut(self) -> Model:
        model = self._through_files(self._reshaped()[0], "cut")
        model.infer_shapes()
        return model

    def _reshaped(self) -> tuple[Model, Driver]:
        model = _read(self.files, Stages())
        driver = Driver(model)
        reshape_interface(model, self.options, driver)
        return model, driver

    def _through_files(self, model: Model, name: str) -> Model:
        """In place of the last one of that name, since each may be as large as the original."""
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return _read_back(model, folder / model.write(folder, name, rename_companions=True)[0])


def _verify(
    files: ModelFiles, rewritten: Model, steps: Sequence[Step], options: Options, samples: Samples, near: Path
) -> Verification:
    # Near the output, since the system's temporary folder may be small or in memory.
    with TemporaryDirectory(dir=near, prefix=".verify-") as scratch:
        rewrites = _Rewrites(files, options, Path(scratch))
        original = _reference(files, options)
        cut_at = [value.name for value in cut_values(original, options.cut_at)]
        verification = Verifier(original, steps, rewrites, options.verify, Path(scratch)).verify(
            rewritten, samples, cut_at
        )
        if cut_at and verification.verdict == "inconclusive" and not samples:
            # What was cut off may be the very thing that cannot run.
            cut = rewrites.cut()
            verification = Verifier(cut, steps, rewrites, options.verify, Path(scratch)).verify(rewritten, {})
            verification.reason = verification.reason or "The original cannot run whole, so it was compared as cut."
        return verification


def _failure(report: Report, options: Options) -> Failure | None:
    verification = report.verification
    if verification.verdict == "different":
        remedy = "No model is returned. Leave that pass out with `skip`, or that node with `keep`."
        return Failure("results-differ", f"The results differ. {verification.reason} {remedy}")
    if options.strict and verification.verdict not in ("identical", "close"):
        return Failure(
            "strict-not-met", f"`strict` is set, and the verdict is {verification.verdict}. {verification.reason}"
        )
    if options.strict and (left := report.violations.after):
        return Failure(
            "strict-not-met", f"`strict` is set, and {len(left)} violations are left. The first: {left[0].message}"
        )
    return None
