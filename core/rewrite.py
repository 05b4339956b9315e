"""Turns options into an order of work, and has the driver do it."""

from core.errors import InvalidOptionsError
from core.files import ModelFiles
from core.formats.detect import read_model
from core.graph.model import Model
from core.graph.operands import check_broadcasts
from core.interface import cut_values, pinned_shapes
from core.options import Options
from core.passes.catalog import AFTER_PINNING, DEFAULT_PASSES, SIMPLIFYING, expand, select_rules
from core.passes.driver import Driver
from core.passes.rule import Rule
from core.passes.vetting import Trial, Vetting, Withdrawals
from core.stages import Stages
from core.targets.guard import never_worse, only_as_cure
from core.targets.profile import Target, Test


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
    most_steps: int | None = None,
) -> Driver:
    driver = Driver(model, options.keep, most_steps, Vetting(model, options.accuracy, withdrawals, trial))
    reshape_interface(model, options, driver)
    if not model.compiled_by():
        _run_passes(model, options, driver)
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
        driver.cut(cut_values(model, options.cut_at))
    if shapes := {value: shape for value, shape in shapes.items() if value.graph}:
        driver.pin(shapes)
        check_broadcasts(model)


def _run_passes(model: Model, options: Options, driver: Driver) -> None:
    target = options.profile
    model.dialect.is_pinned = options.pins_shapes
    if target:
        model.dialect.preferred_ops = frozenset(target.preferred_ops)
        limits = [c.limit for c in target.constraints if c.test is Test.MAX_RANK and c.limit and c.cured_by]
        model.dialect.max_rank = min(limits, default=model.dialect.max_rank)
    if options.opset is not None:
        driver.raise_opset(options.opset)
    rules = _rules(model, options, target)
    # Patterns are fused before the other passes take them apart. Then all run together, until none has more to do.
    first = [rule for rule in rules if rule.name in SIMPLIFYING]
    for phase in (first, rules) if 0 < len(first) < len(rules) else (rules,):
        driver.run(phase)


def check_target_fits(model: Model, target: Target | None) -> None:
    if target and model.format not in target.formats:
        raise InvalidOptionsError(
            f"The target {target.name} takes {' or '.join(target.formats)}, and the model is {model.format}. "
            "Shapewright does not convert between formats."
        )


def _rules(model: Model, options: Options, target: Target | None) -> list[Rule]:
    asked = expand((() if target else DEFAULT_PASSES) if options.passes is None else options.passes)
    if options.pins_shapes:
        asked |= expand(AFTER_PINNING)
    if target is None:
        return select_rules(asked, options.skip, model.format)
    everywhere = asked | expand(target.passes)
    cures = expand(name for constraint in target.constraints for name in constraint.cured_by)
    return [
        only_as_cure(rule, target)
        if rule.name not in everywhere
        else never_worse(rule, target)
        if rule.name in SIMPLIFYING
        else rule
        for rule in select_rules(everywhere | cures, options.skip, model.format)
    ]
