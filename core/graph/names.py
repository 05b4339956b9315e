"""Invents names. A value's name is never used twice, so one that both models have means the same in both."""

from collections import Counter
from functools import cached_property, partial

from core.graph.journal import Journal
from core.graph.model import Model


class Names:
    def __init__(self, model: Model, journal: Journal) -> None:
        self._model, self._journal = model, journal
        self._taken = model.names()
        self._last_suffix: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._journal.set(self._last_suffix, wanted, self._last_suffix.get(wanted, 1) + 1)
            name = f"{wanted}_{self._last_suffix[wanted]}"
        self._taken.add(name)
        self._journal.on_undo(partial(self._taken.remove, name))
        return name

    def is_ambiguous(self, name: str) -> bool:
        """Whether two values or two nodes have it, as they may in different bodies."""
        return self._counts[name] > 1

    @cached_property
    def _counts(self) -> Counter[str]:
        self._journal.on_undo(partial(delattr, self, "_counts"))
        graphs = list(self._model.graphs())
        values = Counter(value.name for graph in graphs for value in graph.values())
        return values | Counter(node.name for graph in graphs for node in graph.nodes)
