"""The whole way of a model: files and options in, files and a report out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from core.errors import InvalidOptionsError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.options import Options
from core.report.describe import describe
from core.report.description import Description
from core.report.model import Report, Summary, TargetInfo, Verification, Violations
from core.report.summary import Census, summarize
from core.report.warnings import jump_warning, warnings_for
from core.rewrite import check_target_fits, read_and_infer, rewrite
from core.stages import Progress, Stages
from core.verify.samples import read_samples
from core.verify.versions import Written, reference
from core.verify.withdrawal import VerifiedRewrite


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
    model = read_and_infer(files, stages)
    check_target_fits(model, options.profile)
    given = read_samples(samples, reference(files, options), files.limits) if samples else {}
    before, names = _census(model, files), model.names()
    write = partial(Written.of, folder=out_dir, name=output_name or files.name, rename_companions=bool(output_name))
    # Near the output, since the system's temporary folder may be small or in memory.
    with TemporaryDirectory(dir=out_dir, prefix=".verify-") as scratch:
        done = VerifiedRewrite(files, options, given, Path(scratch)).run(model, write, stages)
    model, driver, written = done.model, done.driver, done.files
    after = Census.of(model, [out_dir / name for name in written])
    report = _report(model, options, summarize(before, after), done.violations, done.verification)
    report.passes, report.skipped = driver.passes, driver.skipped()
    report.changes, report.withdrawn = driver.changes(), driver.withdrawn()
    report.warnings = warnings_for(model, names, options, report.changes)
    if jump := driver.vetting.distant_jump():
        report.warnings.append(jump_warning(jump))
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
    model = read_and_infer(files, stages)
    check_target_fits(model, options.profile)
    census, names = _census(model, files), model.names()
    with stages("passes"):
        _, violations = rewrite(model, options)
    violations.after = violations.before
    verification = Verification(verdict="skipped", reason="Nothing was rewritten.")
    report = _report(model, options, summarize(census, census), violations, verification)
    report.warnings, report.timings = warnings_for(model, names, options, []), stages.timings
    return report


def inspect(files: ModelFiles) -> Description:
    model = read_and_infer(files, Stages())
    return describe(model, _census(model, files))


def companions_of(files: ModelFiles) -> dict[str, Path]:
    """The other files that the model needs, by the names under which it knows them."""
    return read_model(files).companions


def _census(model: Model, files: ModelFiles) -> Census:
    return Census.of(model, [files.path, *model.companions.values()])


def _report(
    model: Model, options: Options, summary: Summary, violations: Violations, verification: Verification
) -> Report:
    target = options.profile
    return Report(
        format=model.format,
        target=TargetInfo(name=target.name, confirmed_by=target.confirmed_by) if target else None,
        summary=summary,
        violations=violations,
        verification=verification,
    )


def _failure(report: Report, options: Options) -> Failure | None:
    verification = report.verification
    if verification.verdict == "different":
        remedy = "That cannot be taken back, so no model is returned."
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
