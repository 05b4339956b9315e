"""A cure: the rules that the search has picked for one node, by asking the compiler."""

from typing import NamedTuple

from core.engine.rule import Rule

NodeId = tuple[str, str]
"""The names of a graph and of a node in it, which are alike in each run of the passes."""


class Move(NamedTuple):
    rule: Rule
    op: str
    """The rule is applied to nodes of this op only."""


Cure = tuple[Move, ...]
"""The first move is for the node itself, and each later one for the nodes that those before it have made."""


def passes_of(cure: Cure) -> list[str]:
    return [move.rule.name for move in cure]
