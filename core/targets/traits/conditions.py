"""What a profile can ask of a trait, and whether a node meets that."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from core.base.strict_model import NoUnknownFields
from core.graph.dialect import Dialect
from core.graph.graph import Node, Value
from core.graph.shapes import show
from core.targets.traits.paths import facts_of, owners_and_facts, parse_path
from core.targets.traits.registry import Fact


class Condition(NoUnknownFields):
    """What a trait may be. A bare value or list stands for `one_of`."""

    one_of: list[Fact] | None = None
    none_of: list[Fact] | None = None
    min: int | float | None = None
    max: int | float | None = None
    multiple_of: int | None = Field(default=None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _read_bare_values(cls, given: Any) -> Any:
        return {"one_of": [given]} if isinstance(given, Fact) else {"one_of": given} if type(given) is list else given

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError("A condition needs a value, or one of `one_of`, `none_of`, `min`, `max`, `multiple_of`.")
        return self

    def allows(self, fact: Fact) -> bool:
        if (self.one_of is not None and fact not in self.one_of) or fact in (self.none_of or ()):
            return False
        if isinstance(fact, str):
            return self.min is None and self.max is None and self.multiple_of is None
        is_within = (self.min is None or fact >= self.min) and (self.max is None or fact <= self.max)
        return is_within and (self.multiple_of is None or fact % self.multiple_of == 0)


def _check_paths(conditions: dict[str, Condition]) -> dict[str, Condition]:
    for path in conditions:
        parse_path(path)
    return conditions


Conditions = Annotated[dict[str, Condition], AfterValidator(_check_paths)]
"""By trait."""


@dataclass(frozen=True)
class Requirement:
    conditions: Conditions
    wording: str | None = None
    """How a breach is reported, with `{fact}`, and the `{name}` and `{shape}` of the tensor that has it."""


def first_breach(node: Node, requirement: Requirement, ops: Dialect) -> str | None:
    """The first value of a trait that its condition does not allow, in words."""
    for path, condition in requirement.conditions.items():
        for owner, fact in owners_and_facts(node, path, ops):
            if condition.allows(fact):
                continue
            if requirement.wording is not None:
                shape = show(owner.shape) if isinstance(owner, Value) else None
                return requirement.wording.format(fact=fact, name=owner.name, shape=shape)
            # A yes or no adds nothing to the constraint's reason.
            return "" if isinstance(fact, bool) else f"{path} is {round(fact, 6) if type(fact) is float else fact}"
    return None


def some_value_meets_each(node: Node, conditions: Conditions, ops: Dialect) -> bool:
    return all(any(map(condition.allows, facts_of(node, path, ops))) for path, condition in conditions.items())


def all_values_meet_each(node: Node, conditions: Conditions, ops: Dialect) -> bool:
    """False if a trait has no value."""
    found = ((facts_of(node, path, ops), condition) for path, condition in conditions.items())
    return all(facts and all(map(condition.allows, facts)) for facts, condition in found)
