"""A target's profile, as the driver asks it."""

from collections.abc import Iterable
from functools import cache

from core.engine.catalog import expand
from core.engine.context import Preferences
from core.engine.legality import Legality, Objection
from core.graph.dialect import Dialect
from core.graph.graph import Node
from core.targets.checker import breaches_of
from core.targets.profile import Target, Test


def cures_of(target: Target) -> set[str]:
    return expand(name for constraint in target.constraints for name in constraint.cured_by)


def legality_of(target: Target, dialect: Dialect, asked: Iterable[str]) -> Legality:
    """`asked` are the rules that run on every node."""

    @cache
    def cured_by(rule: str) -> Target:
        return target.model_copy(update={"constraints": [c for c in target.constraints if rule in expand(c.cured_by)]})

    def objections_to(node: Node) -> list[Objection]:
        return [Objection(constraint.name, constraint.reason) for constraint, _ in breaches_of(node, target, dialect)]

    def calls_for(rule: str, node: Node) -> bool:
        return bool(breaches_of(node, cured_by(rule), dialect))

    return Legality(target.name, objections_to, calls_for, frozenset(cures_of(target).difference(asked)))


def opset_range_of(target: Target) -> tuple[int | None, int | None]:
    """The lowest and the highest opset that the target takes."""
    lowest = max((c.limit for c in target.constraints if c.test is Test.MIN_OPSET and c.limit), default=None)
    return lowest, min((c.limit for c in target.constraints if c.test is Test.MAX_OPSET and c.limit), default=None)


def preferences_of(target: Target) -> Preferences:
    limits = [c.limit for c in target.constraints if c.test is Test.MAX_RANK and c.limit and c.cured_by]
    return Preferences(min(limits, default=Preferences.max_rank), frozenset(target.preferred_ops))
