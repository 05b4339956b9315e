"""Turns options into an order of work, and has the driver do it."""

from collections.abc import Sequence

from core.errors import InvalidOptionsError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.graph.operands import check_broadcasts
from core.interface import check_indices_fit, cut_values, pinned_shapes
from core.options import Options
from core.passes.catalog import AFTER_PINNING, DEFAULT_PASSES, RULES, SPELLINGS, expand, select_rules
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.rule import Rule, Stage
from core.passes.steps import FREEZE_WEIGHTS, STRIP_METADATA
from core.passes.vetting import Decisions, Trial, Vetting
from core.stages import Stages
from core.targets.legality import cures_of, highest_opset_of, legality_of, lowest_opset_of, preferences_of
from core.targets.profile import Target


def read_and_infer(files: ModelFiles, stages: Stages, *, will_be_checked: bool = False) -> Model:
    with stages("read"):
        model = read_model(files)
        if will_be_checked:
            model.expect_check()
    with stages("infer"):
        model.infer_shapes()
        check_broadcasts(model)
    return model


def rewrite(
    model: Model,
    options: Options,
    decisions: Decisions | None = None,
    trial: Trial | None = None,
    recording: Recording | None = None,
) -> Driver:
    driver = prepare(model, options, decisions, trial, recording)
    if not model.compiled_by():
        _run_passes(model, options, driver, decisions or Decisions())
        driver.safeguard()
    return driver


def prepare(
    model: Model,
    options: Options,
    decisions: Decisions | None = None,
    trial: Trial | None = None,
    recording: Recording | None = None,
) -> Driver:
    """Cuts and pins, and runs no pass yet."""
    target = options.profile
    driver = Driver(
        model,
        options.keep,
        recording,
        Vetting(model, options.accuracy, decisions, trial),
        preferences_of(target) if target else None,
        legality_of(target, model.dialect, _asked_passes(options)) if target else None,
    )
    driver.cure_with(select_rules(_curing_passes(options), options.skip, model.format))
    reshape_interface(model, options, driver)
    return driver


def reshape_interface(model: Model, options: Options, driver: Driver) -> None:
    """Cuts and pins. The cut comes first, so that nothing beyond it has to fit the pinned shapes."""
    shapes = pinned_shapes(model, options)
    if (shapes or options.cut_at) and (compiler := model.compiled_by()):
        raise InvalidOptionsError(
            f"{compiler} has compiled this file, and pinning or cutting it would lose its memory plan. "
            f"Give the model that went into {compiler}."
        )
    named = set(options.passes or ()) - set(options.skip)
    if FREEZE_WEIGHTS in named:
        driver.history.freeze_weights()
    if STRIP_METADATA in named and not model.compiled_by():
        driver.history.strip_metadata()
    if options.cut_at:
        driver.history.cut(cut_values(model, options.cut_at))
    if shapes := {value: shape for value, shape in shapes.items() if value.graph}:
        batches = [new[0] for v, new in shapes.items() if v.shape and v.shape[0] != new[0] and new[0] != 1]
        try:
            driver.history.pin(shapes)
        except InvalidOptionsError as error:
            if batches and "reshape" in str(error).lower():
                hint = f"If the exporter has baked another batch into it, set `batch` to {batches[0]} instead."
                raise InvalidOptionsError(f"{str(error).rstrip('.')}. {hint}") from error
            raise
        check_broadcasts(model)


def _asked_passes(options: Options) -> set[str]:
    target = options.profile
    asked = expand((() if target else DEFAULT_PASSES) if options.passes is None else options.passes)
    asked |= expand(AFTER_PINNING if options.pins_shapes else ()) | expand(target.passes if target else ())
    return asked - {name for rule in RULES if rule.name in asked for name in rule.undoes}


def _curing_passes(options: Options) -> set[str]:
    return cures_of(options.profile) if options.profile else set()


def _run_passes(model: Model, options: Options, driver: Driver, decisions: Decisions) -> None:
    if options.pins_shapes:
        model.dialect.settle_sizes()
    rules = select_rules(_asked_passes(options) | _curing_passes(options), options.skip, model.format)
    _settle_opset(model, options, driver, rules)
    # Patterns are fused before the other passes take them apart. Then all run together, until none has more to do.
    first = [rule for rule in rules if rule.simplifies]
    if 0 < len(first) < len(rules):
        driver.run(first)
    driver.run(rules, decisions.chosen)
    if options.pins_shapes:
        check_indices_fit(model)


def _settle_opset(model: Model, options: Options, driver: Driver, rules: Sequence[Rule]) -> None:
    highest = highest_opset_of(options.profile) if options.profile else None
    if any(version and model.dialect.has_opset(version + 1) for version in (options.opset, highest)):
        # Older opsets take as attributes what newer ones may compute.
        driver.run([rule for rule in rules if rule.stage <= Stage.FOLD])
    spellings = select_rules(SPELLINGS, options.skip, model.format)
    if options.opset is not None:
        driver.move_opset(options.opset, spellings)
        return
    if options.profile and (lowest := lowest_opset_of(options.profile)):
        driver.reach_opset(lowest)
    if highest is not None:
        driver.limit_opset(highest, spellings)


def check_target_fits(model: Model, target: Target | None) -> None:
    if target and model.format not in target.formats:
        raise InvalidOptionsError(
            f"The target {target.name} takes {' or '.join(target.formats)}, and the model is {model.format}. "
            "Shapewright does not convert between formats."
        )
