"""The whole way of a model: files and options in, files and a report out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from core.comparing.verdict import ModelComparer
from core.compilers.setup import CompilerSetup
from core.device.review import DeviceReview, connection_for
from core.edits.chain import Edits
from core.errors import InvalidModelError, InvalidOptionsError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.interface import pinned_shapes
from core.next_steps import add_next_steps
from core.options import Options
from core.passes.history import Recording
from core.report.comparison import Comparison
from core.report.describe import describe
from core.report.description import Description
from core.report.model import Report, Summary, Survey, TargetInfo, TargetSurvey, Verification
from core.report.summary import ModelSize, summarize
from core.report.words import counted
from core.rewrite import check_target_fits, read_and_infer
from core.run_warnings import jump_warning, warnings_for
from core.stages import Progress, Stages, collecting_garbage
from core.targets.catalog import built_in_targets
from core.targets.pinning import pinning_remedy
from core.targets.profile import Target
from core.verify.versions import Versions, Written, reference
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
    companions: Sequence[Path] = ()
    """The input's."""


@collecting_garbage(False)
def optimize(
    files: ModelFiles,
    options: Options,
    out_dir: Path,
    *,
    samples: Mapping[str, Path] | None = None,
    output_name: str | None = None,
    progress: Progress | None = None,
    compilers: CompilerSetup | None = None,
    with_pictures: bool = True,
) -> Outcome:
    """Writes into the empty folder `out_dir`. With `output_name`, companions are named after it too."""
    stages, recording = Stages(progress), Recording(with_pictures=with_pictures)
    advise = _adviser(files, options, samples)
    write = partial(Written.of, folder=out_dir, name=output_name or files.name, rename_companions=bool(output_name))
    # Near the output, since the system's temporary folder may be small or in memory.
    with _scratch(out_dir) as scratch, connection_for(options, compilers, scratch) as connection:
        model = read_and_infer(files, stages, will_be_checked=not options.has_edits)
        check_target_fits(model, options.profile)
        asked, before, companions = options, _size_of(model, files), list(model.companions.values())
        edits = Edits(files, options, samples or {}, scratch)
        model, files, options = edits.apply(model, stages), edits.files, edits.options
        given, names = edits.samples(), model.names() if options.keep or connection else set()
        if connection:
            with stages("compile"):
                review = DeviceReview(files, options, connection, given, stages.tell)
                review.assess_input(review.pinned(review.read()) if options.changes_interface else model)
            done = VerifiedRewrite(files, review.options, given, scratch, recording, review.rewrite).run(
                model, write, stages
            )
        else:
            done = VerifiedRewrite(files, options, given, scratch, recording).run(model, write, stages)
        model, driver, written = done.model, done.driver, done.written.files
        after = ModelSize.of(model, [out_dir / name for name in written])
        report = _report(files, model, asked, summarize(before, after), edits.joined_with(done.verification))
        report.passes, report.skipped = driver.passes, driver.skipped()
        report.changes, report.withdrawn = [*edits.changes, *driver.changes()], driver.withdrawn()
        report.warnings = list(dict.fromkeys(edits.warnings + warnings_for(model, names, options, report.changes)))
        if jump := driver.vetting.distant_jump():
            report.warnings.append(jump_warning(jump))
        if connection:
            with stages("assess"):
                review.assess_result(model, driver)
                if connection.target.computes_in_float16 and done.verification.verdict != "different":
                    done.written.model.infer_shapes()
                    review.find_overflows(done.written.model)
                review.fill_in(report, review.tried_cut(model, names))
        failure = _failure(report, options)
        report.failure, report.map = failure.detail if failure else None, report.map if with_pictures else None
        advise(report, scratch)
    report.timings = stages.timings
    if failure:
        for name in written:
            (out_dir / name).unlink()
    return Outcome(report, [] if failure else written, failure, companions)


def check(
    files: ModelFiles,
    options: Options,
    *,
    samples: Mapping[str, Path] | None = None,
    progress: Progress | None = None,
    compilers: CompilerSetup | None = None,
) -> Report:
    """What the target refuses. The passes are tried, to learn what they cure, and no model is kept."""
    stages, advise = Stages(progress), _adviser(files, options, samples)
    with _scratch() as scratch, connection_for(options, compilers, scratch) as connection:
        if connection is None:
            raise InvalidOptionsError("`check` needs a `target`. A survey takes all targets of the model's format.")
        model = read_and_infer(files, stages)
        check_target_fits(model, options.profile)
        size = _size_of(model, files)
        verification = Verification(verdict="skipped", reason="Nothing was rewritten.")
        report = _report(files, model, options, summarize(size, size), verification)
        report.action = "check"
        edits = Edits(files, options, samples or {}, scratch)
        model, files, options = edits.apply(model, stages), edits.files, edits.options
        names = model.names()
        report.warnings = edits.warnings + warnings_for(model, names, options, [])
        with stages("compile"):
            given = edits.samples()
            review = DeviceReview(files, options, connection, given, stages.tell)

            def find_overflows() -> None:
                if connection.target.computes_in_float16:
                    review.find_overflows(Versions(files, options, scratch).cut() if options.cut_at else model)

            review.assess_input(review.pinned(model), meanwhile=find_overflows)
        cut = []
        if review.before.violations:
            with stages("passes"):
                cut = review.tried_cut(review.try_rewrite(), names)
        review.stay_with_the_input()
        review.fill_in(report, cut)
        advise(report, scratch)
    report.timings = stages.timings
    return report


def survey(
    files: ModelFiles, options: Options, *, progress: Progress | None = None, compilers: CompilerSetup | None = None
) -> Survey:
    """How each target of the model's format takes it, as it is and after `optimize`."""
    if options.target is not None:
        raise InvalidOptionsError("A survey takes all targets of the model's format. For one `target`, use `check`.")
    with _scratch() as scratch:
        edits = Edits(files, options, {}, scratch)
        model = edits.apply(read_and_infer(files, Stages()), Stages())
        return _survey(model, edits.files, edits.options, progress, compilers)


def _survey(
    model: Model, files: ModelFiles, options: Options, progress: Progress | None, compilers: CompilerSetup | None
) -> Survey:
    format_name, names = model.format, model.names()
    warnings = warnings_for(model, names, options, [])
    if not options.changes_interface and (remedy := pinning_remedy(model)):
        warnings.append(remedy)
    targets = [target for target in built_in_targets().values() if format_name in target.formats]
    lines: list[TargetSurvey] = []
    for target in targets:
        if progress:
            progress("compile", len(lines) / len(targets))
        # `required` can only be meant for the targets that have a compiler.
        compiler = "auto" if options.compiler == "required" and not target.chip else options.compiler
        chosen = options.model_copy(update={"target": target, "compiler": compiler})
        with _scratch() as scratch, connection_for(chosen, compilers, scratch) as connection:
            assert connection is not None
            review = DeviceReview(files, chosen, connection, {})
            if review.assess_input(review.pinned(review.read())).violations:
                review.try_rewrite()
        lines.append(TargetSurvey(target=_target_info(target), device=review.device()))
    return Survey(model=files.name, format=format_name, targets=lines, warnings=warnings)


def inspect(files: ModelFiles, options: Options | None = None) -> Description:
    """Of the options, the pins count."""
    model = read_and_infer(files, Stages())
    if options and (shapes := pinned_shapes(model, options)):
        model.pin(shapes)
    return describe(model, _size_of(model, files))


def compare(
    files: ModelFiles,
    other: ModelFiles,
    options: Options,
    *,
    samples: Mapping[str, Path] | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Of the options, the pins and `verify` count."""
    stages = Stages(progress)
    first, second = reference(files, options), read_and_infer(other, stages)
    if first.format != second.format:
        raise InvalidModelError(
            f"{files.name} is {first.format} and {other.name} is {second.format}. Give two of one format."
        )
    found = Comparison(model=files.name, other=other.name, format=first.format, verdict="inconclusive")
    with stages("verify"), _scratch() as scratch:
        ModelComparer(first, second, options.verify, found).run(samples or {}, files.limits, scratch)
    return found


def rename(files: ModelFiles, out_dir: Path, name: str) -> list[str]:
    """Writes the model as it is, with its companions named after it."""
    return read_model(files).write(out_dir, name, rename_companions=True)


def companions_of(files: ModelFiles) -> dict[str, Path]:
    """The other files that the model needs, by the names under which it knows them."""
    return read_model(files).companions


def _adviser(files: ModelFiles, options: Options, samples: Mapping[str, Path] | None) -> Callable[[Report, Path], None]:
    """Holds on to the files and options as the user gave them."""
    read = partial(read_and_infer, files, Stages())
    return lambda report, scratch: add_next_steps(report, options, list(samples or ()), read, scratch)


def _size_of(model: Model, files: ModelFiles) -> ModelSize:
    return ModelSize.of(model, [files.path, *model.companions.values()])


@contextmanager
def _scratch(within: Path | None = None) -> Iterator[Path]:
    with TemporaryDirectory(dir=within, prefix=".shapewright-") as folder:
        yield Path(folder).absolute()


def _report(files: ModelFiles, model: Model, options: Options, summary: Summary, verification: Verification) -> Report:
    return Report(
        model=files.name,
        options=options.model_dump(mode="json"),
        created_at=datetime.now(UTC),
        format=model.format,
        target=_target_info(options.profile) if options.profile else None,
        summary=summary,
        verification=verification,
    )


def _target_info(target: Target) -> TargetInfo:
    return TargetInfo(name=target.name, confirmed_by=target.confirmed_by)


def _failure(report: Report, options: Options) -> Failure | None:
    verification = report.verification
    if verification.verdict == "different":
        remedy = "That cannot be taken back, so no model is returned."
        return Failure("results-differ", f"The results differ. {verification.reason} {remedy}")
    if options.strict and verification.verdict not in ("identical", "close", "approximate"):
        return Failure(
            "strict-not-met", f"`strict` is set, and the verdict is {verification.verdict}. {verification.reason}"
        )
    if options.strict and (left := report.violations.after):
        first, count = left[0], counted(len(left), "violation")
        where = f", at {first.op} {first.node!r}" if first.node else ""
        return Failure(
            "strict-not-met", f"`strict` is set, and the model still has {count}. The first{where}: {first.message}"
        )
    return None
