"""Every pass and group, and the order in which they run."""

from collections.abc import Iterable

from pydantic import BaseModel, Field

from core.passes.arithmetic.decompose_sub import decompose_sub
from core.passes.broadcast.apply_new_shapes import apply_new_shapes
from core.passes.broadcast.explicit_broadcast import explicit_broadcast
from core.passes.broadcast.mark_new_shapes import mark_new_shapes
from core.passes.rule import Rule
from core.report.model import FormatName

# A node meets the rules in this order. Subtraction goes before stretching, so that the smaller tensor is negated.
RULES = (mark_new_shapes, apply_new_shapes, decompose_sub, explicit_broadcast)

GROUPS: dict[str, tuple[str, tuple[str, ...]]] = {
    "align-ranks": (
        "Gives all operands of an elementwise node the same rank.",
        (mark_new_shapes.name, apply_new_shapes.name),
    ),
    "normalize": ("Aligns ranks and decomposes Sub. The default.", ("align-ranks", decompose_sub.name)),
}
DEFAULT_PASSES = ("normalize",)


class PassInfo(BaseModel):
    """A pass, or a group of passes."""

    name: str
    description: str
    members: list[str] = Field(default=[], description="What a group holds. Empty for a pass.")
    formats: list[FormatName] | None = Field(default=None, description="The formats it rewrites. Null for all.")


def describe_passes() -> list[PassInfo]:
    passes = [
        PassInfo(name=rule.name, description=rule.description, formats=list(rule.formats) if rule.formats else None)
        for rule in RULES
    ]
    groups = [PassInfo(name=name, description=text, members=list(members)) for name, (text, members) in GROUPS.items()]
    return passes + groups


def pass_and_group_names() -> list[str]:
    return [rule.name for rule in RULES] + list(GROUPS)


def expand(names: Iterable[str]) -> set[str]:
    """The passes that these passes and groups stand for."""
    return {member for name in names for member in (expand(GROUPS[name][1]) if name in GROUPS else [name])}


def select_rules(passes: Iterable[str], skip: Iterable[str], format_name: FormatName) -> list[Rule]:
    chosen = expand(passes) - expand(skip)
    return [rule for rule in RULES if rule.name in chosen and (rule.formats is None or format_name in rule.formats)]
