"""The whole way of a model: files and options in, files and a report out."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Literal

from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.graph.operands import check_broadcasts
from core.options import Options
from core.passes.catalog import DEFAULT_PASSES, select_rules
from core.passes.driver import Driver, Step
from core.report.describe import describe
from core.report.description import Description
from core.report.model import Report, Verification
from core.report.summary import Census, summarize
from core.report.warnings import warnings_for
from core.stages import Progress, Stages
from core.verify.samples import Samples, read_samples
from core.verify.verifier import Verifier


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
    given = read_samples(samples or {}, model)
    before = Census.of(model, [files.path, *model.companions.values()])
    names = model.names()
    with stages("passes"):
        driver = _rewrite(model, options)
    with stages("write"):
        written = model.write(out_dir, output_name or files.name, rename_companions=output_name is not None)
    report = Report(
        format=model.format,
        passes=driver.passes,
        summary=summarize(before, Census.of(model, [out_dir / name for name in written])),
        changes=[step.change for step in driver.steps],
        skipped=driver.skipped(),
        verification=Verification(verdict="skipped", reason="Verification was turned off."),
    )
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


def inspect(files: ModelFiles) -> Description:
    model = _read(files, Stages())
    return describe(model, Census.of(model, [files.path, *model.companions.values()]))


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


def _rewrite(model: Model, options: Options, most_steps: int | None = None) -> Driver:
    driver = Driver(model, options.keep, most_steps)
    driver.run(select_rules(DEFAULT_PASSES if options.passes is None else options.passes, options.skip, model.format))
    return driver


def _read_back(written: Model, path: Path) -> Model:
    """The model as its files now have it, with each value under the name that it had in the original."""
    names = {(graph.name, written.name_in_file(v)): v.name for graph in written.graphs() for v in graph.values()}
    model = read_model(ModelFiles(path, path.name))
    for graph in model.graphs():
        for value in graph.values():
            value.name = names.get((graph.name, value.name), value.name)
    return model


def _verify(
    files: ModelFiles, rewritten: Model, steps: Sequence[Step], options: Options, samples: Samples, near: Path
) -> Verification:
    # Near the output, since the system's temporary folder may be small or in memory.
    with TemporaryDirectory(dir=near, prefix=".verify-") as scratch:
        replayed = Path(mkdtemp(dir=scratch))

        def replay(most_steps: int) -> Model:
            model = _read(files, Stages())
            _rewrite(model, options, most_steps)
            shutil.rmtree(replayed)
            replayed.mkdir()
            return _read_back(model, replayed / model.write(replayed, "replayed", rename_companions=True)[0])

        return Verifier(_read(files, Stages()), steps, replay, options.verify, Path(scratch)).verify(rewritten, samples)


def _failure(report: Report, options: Options) -> Failure | None:
    verification = report.verification
    if verification.verdict == "different":
        remedy = "No model is returned. Leave that pass out with `skip`, or that node with `keep`."
        return Failure("results-differ", f"The results differ. {verification.reason} {remedy}")
    if options.strict and verification.verdict not in ("identical", "close"):
        return Failure(
            "strict-not-met", f"`strict` is set, and the verdict is {verification.verdict}. {verification.reason}"
        )
    return None
