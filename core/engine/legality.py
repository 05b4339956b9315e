"""What the driver must know of a target: what it refuses in a node, and which rules may cure that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.graph.graph import Node


@dataclass(frozen=True)
class Objection:
    constraint: str
    reason: str


@dataclass(frozen=True)
class Legality:
    target: str
    objections_to: Callable[[Node], list[Objection]]
    calls_for: Callable[[str, Node], bool]
    """Whether the node breaks a constraint which the rule of this name cures."""
    only_as_cures: frozenset[str]
    """The rules that nobody asked for, and that fire only where they are called for."""


def why_worse(
    before: Sequence[list[Objection]], after: dict[Node, list[Objection]], must_help: bool
) -> tuple[Node, Objection] | None:
    """Takes the objections to each refused node that goes, and to each that comes. Gives the one that counts most."""
    known = {objection.constraint for objections in before for objection in objections}
    for node, objections in after.items():
        if new := next((objection for objection in objections if objection.constraint not in known), None):
            return node, new
    helps = sum(map(len, after.values())) < sum(map(len, before))
    if after and (len(after) > len(before) or (must_help and not helps)):
        node = next(iter(after))
        return node, after[node][0]
    return None
