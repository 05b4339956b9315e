"""Finds the inexact changes to blame when a model amplifies rounding errors."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from core.checks.equivalence.watching import thinned
from core.checks.equivalence.whole_runs import Mismatch, WholeRuns
from core.engine.steps import Step
from core.graph.dialect import Dialect
from core.graph.graph import Graph, Node
from core.graph.model import Model
from core.graph.roles import Role

_NEGLIGIBLE = 1e-6


def is_amplified(mismatch: Mismatch) -> bool:
    """Runs on edge-case inputs do not count, since a model may amplify rounding without bound on those."""
    is_ordinary = mismatch.run is not None and not mismatch.run.edge
    return is_ordinary and mismatch.found.is_far_off and mismatch.found.error > _NEGLIGIBLE


def changes_that_matter(
    runs: WholeRuns, rewritten: Model, mismatches: Sequence[Mismatch], steps: Sequence[Step]
) -> list[Step]:
    """The changes before the first tensor that is far off. The error cannot have come from later ones."""
    first = next(filter(is_amplified, mismatches))
    entry = runs.baseline.entry
    graphs = [graph for graph in (entry, *rewritten.entries()) if graph.name == entry.name]
    before = _ancestors(graphs, [_first_far_off(runs, rewritten, first)], rewritten.dialect)
    return [step for step in steps if step.root == entry.name and not before.isdisjoint(step.visible)]


def _first_far_off(runs: WholeRuns, rewritten: Model, first: Mismatch) -> str:
    """Looks among the tensors that were not watched, between the last good ones and this one."""
    assert first.run and first.tensor
    baseline = runs.baseline
    good = list(takewhile(first.tensor.__ne__, runs.watched_in(rewritten)))
    graphs, dialect = [baseline.entry], baseline.original.dialect
    between = _ancestors(graphs, [first.tensor], dialect) - _ancestors(graphs, good, dialect)
    watch = thinned(baseline.original, baseline.entry, (between & runs.reach.inexact) - set(baseline.outputs))
    closer = replace(runs, baseline=baseline.again([first.run], watch=watch)).mismatches(rewritten) if watch else []
    return next((m.tensor for m in closer if m.tensor in watch and is_amplified(m)), None) or first.tensor


def _ancestors(graphs: Iterable[Graph], names: Collection[str], dialect: Dialect) -> set[str]:
    """The names of these values, and of all values whose elements they depend on."""
    wanted, seen = set(names), set[Node]()
    pending = [node for graph in graphs for node in graph.nodes if any(v.name in wanted for v in node.outputs)]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            read = [] if dialect.has_role(node, Role.READS_SHAPE) else node.reads()
            pending += [value.producer for value in read if value.producer]
    return {value.name for node in seen for value in node.outputs}
