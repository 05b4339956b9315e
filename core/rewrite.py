"""Turns options into an order of work, and has the driver do it."""

from core.errors import InvalidOptionsError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.graph.operands import check_broadcasts
from core.interface import cut_values, pinned_shapes
from core.options import Options
from core.passes.catalog import AFTER_PINNING, DEFAULT_PASSES, expand, select_rules
from core.passes.driver import Driver
from core.passes.history import Recording
from core.passes.vetting import Trial, Vetting, Withdrawals
from core.stages import Stages
from core.targets.legality import cures_of, legality_of, preferences_of
from core.targets.profile import Target


def read_and_infer(files: ModelFiles, stages: Stages) -> Model:
    with stages("read"):
        model = read_model(files)
    with stages("infer"):
        model.infer_shapes()
        check_broadcasts(model)
    return model


def rewrite(
    model: Model,
    options: Options,
    withdrawals: Withdrawals | None = None,
    trial: Trial | None = None,
    recording: Recording | None = None,
) -> Driver:
    target, asked = options.profile, _asked_passes(options)
    driver = Driver(
        model,
        options.keep,
        recording,
        Vetting(model, options.accuracy, withdrawals, trial),
        preferences_of(target) if target else None,
        legality_of(target, model.dialect, asked) if target else None,
    )
    reshape_interface(model, options, driver)
    if not model.compiled_by():
        _run_passes(model, options, asked, driver)
    return driver


def reshape_interface(model: Model, options: Options, driver: Driver) -> None:
    """Cuts and pins. The cut comes first, so that nothing beyond it has to fit the pinned shapes."""
    shapes = pinned_shapes(model, options)
    if (shapes or options.cut_at) and (compiler := model.compiled_by()):
        raise InvalidOptionsError(
            f"{compiler} has compiled this file, and pinning or cutting it would lose its memory plan. "
            f"Give the model that went into {compiler}."
        )
    if options.cut_at:
        driver.history.cut(cut_values(model, options.cut_at))
    if shapes := {value: shape for value, shape in shapes.items() if value.graph}:
        driver.history.pin(shapes)
        check_broadcasts(model)


def _asked_passes(options: Options) -> set[str]:
    target = options.profile
    asked = expand((() if target else DEFAULT_PASSES) if options.passes is None else options.passes)
    return asked | expand(AFTER_PINNING if options.pins_shapes else ()) | expand(target.passes if target else ())


def _run_passes(model: Model, options: Options, asked: set[str], driver: Driver) -> None:
    if options.pins_shapes:
        model.dialect.settle_sizes()
    if options.opset is not None:
        driver.raise_opset(options.opset)
    curing = cures_of(options.profile) if options.profile else set()
    rules = select_rules(asked | curing, options.skip, model.format)
    # Patterns are fused before the other passes take them apart. Then all run together, until none has more to do.
    first = [rule for rule in rules if rule.simplifies]
    for phase in (first, rules) if 0 < len(first) < len(rules) else (rules,):
        driver.run(phase, cures=[rule for rule in rules if rule.name in curing])


def check_target_fits(model: Model, target: Target | None) -> None:
    if target and model.format not in target.formats:
        raise InvalidOptionsError(
            f"The target {target.name} takes {' or '.join(target.formats)}, and the model is {model.format}. "
            "Shapewright does not convert between formats."
        )
