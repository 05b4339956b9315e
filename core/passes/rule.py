"""A rule: one named rewrite that looks at one node."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from core.graph.accuracy import EXACT, Bound
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node
from core.graph.proposals import DropConstants, Proposal
from core.report.model import FormatName

Propose = Callable[[Node, Dialect], Proposal | None]


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    propose: Propose | None
    """Returns None for a node that the rule is not meant for, and raises `Declined` for one that it must leave."""
    formats: tuple[FormatName, ...] | None = None
    bound: Bound = EXACT
    refines_shapes: bool = False
    """Whether inference may know more once this rule has fired."""
    for_constants: Callable[[Graph, Dialect], Iterable[DropConstants]] | None = None
    """Looks at the constants of an outermost graph and its bodies, which no node stands for."""


def rule(
    name: str, description: str, formats: tuple[FormatName, ...] | None = None, **traits: Any
) -> Callable[[Propose], Rule]:
    return lambda propose: Rule(name, description, propose, formats, **traits)
