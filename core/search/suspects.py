"""Finds the rules that could cure a refused node, and groups the nodes that are alike."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from core.engine.cure import Cure, Move, NodeId
from core.engine.driver import Driver
from core.engine.rule import Rule
from core.graph.footprint import footprint
from core.graph.graph import Node
from core.graph.proposals import Declined, NeedsOpset
from core.report.model import Tried
from core.rules.broadcast.apply_new_shapes import apply_new_shapes
from core.rules.broadcast.mark_new_shapes import mark_new_shapes

_LONGEST_PATTERN = 5
_MOST_NODES_NEARBY = 16


@dataclass(frozen=True)
class Remedy:
    """A rule that would replace a suspect."""

    cure: Cure
    node: Node
    """Where it begins: at a node at fault, or at the end of a pattern that holds one."""
    replaces: Sequence[Node]


@dataclass(frozen=True)
class Suspect:
    """A refused node, or the few on which the compiler fails together."""

    nodes: Sequence[Node]
    remedies: list[Remedy] = field(default_factory=list)
    declined: list[Tried] = field(default_factory=list)

    @property
    def kind(self) -> Hashable:
        """Suspects of one kind have the same remedies in the same order, and are taken to share their fate."""
        return *map(kind_of, self.nodes), *(remedy.cure for remedy in self.remedies)


def id_of(node: Node) -> NodeId:
    assert node.graph is not None
    return node.graph.name, node.name


def kind_of(node: Node) -> Hashable:
    """Without sizes, which differ from layer to layer."""
    operands = [value and (str(value.dtype), value.rank, bool(value.constant)) for value in node.inputs]
    return node.domain, node.op, repr(node.attrs), *operands


def look_alikes(nodes: Sequence[Node]) -> list[Node]:
    """The nodes of their graphs that are of the same kind and have such neighbours, these included."""

    def setting(other: Node) -> Hashable:
        producers = [value.producer and value.producer.op for value in other.operands]
        return kind_of(other), *producers, frozenset(r.op for value in other.outputs for r in value.readers)

    ops, settings = {node.op for node in nodes}, set(map(setting, nodes))
    others = (other for graph in dict.fromkeys(node.graph for node in nodes if node.graph) for other in graph.nodes)
    return [other for other in others if other.op in ops and setting(other) in settings]


def first_moves(rule: Rule, node: Node) -> Cure:
    # A mark changes no file until it is carried out.
    rules = (rule, apply_new_shapes) if rule is mark_new_shapes else (rule,)
    return tuple(Move(each, node.op) for each in rules)


def suspect_of(nodes: Sequence[Node], driver: Driver, rules: Sequence[Rule]) -> Suspect:
    suspect = Suspect(nodes)
    for node in _nearby(nodes):
        for rule in driver.matching(rules, node):
            try:
                proposal = driver.preview(rule, node)
            except Declined as declined:
                if node in nodes:
                    suspect.declined.append(Tried.declining([rule.name], str(declined)))
                continue
            except NeedsOpset:
                replaced = [node]
            else:
                replaced = footprint(proposal.at or node, proposal).gone if proposal else []
            if any(gone in nodes for gone in replaced):
                suspect.remedies.append(Remedy(first_moves(rule, node), node, replaced))
    return suspect


def _nearby(nodes: Sequence[Node]) -> Iterable[Node]:
    """A rule meets its pattern at the last node, so these and those that follow them."""
    found = last = dict.fromkeys(nodes)
    for _ in range(_LONGEST_PATTERN):
        readers = (reader for node in last for value in node.outputs for reader in value.readers)
        last = dict.fromkeys(r for r in readers if r.graph is nodes[0].graph and not r.is_sink and r not in found)
        found = found | last
    return list(found)[: len(nodes) + _MOST_NODES_NEARBY]
