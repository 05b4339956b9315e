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
    """The rules that the user did not ask for. They fire only on nodes that break a constraint which they cure."""


def why_worse(
    before: Sequence[list[Objection]], after: dict[Node, list[Objection]], must_help: bool
) -> tuple[Node, Objection] | None:
    """Finds the node and the objection that make a change worse for the target, if any do.

    `before` has the objections to the nodes that it removes, and `after` to those that it adds.
    """
    known = {objection.constraint for objections in before for objection in objections}
    for node, objections in after.items():
        if new := next((objection for objection in objections if objection.constraint not in known), None):
            return node, new
    helps = sum(map(len, after.values())) < sum(map(len, before))
    if after and (len(after) > len(before) or (must_help and not helps)):
        node = next(iter(after))
        return node, after[node][0]
    return None
