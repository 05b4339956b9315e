"""Records earlier states, so that edits can be undone."""

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

from core.graph.graph import Graph, Node, Value

_GRAPH_FIELDS = ("inputs", "nodes", "constants")


class Journal:
    """Costs nothing except while it is `recording`."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self._saved: set[Graph | Node | Value] = set()
        self._depth = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self._undo, self._saved = [], set()

    def mark(self) -> int:
        """A point to which `undo` can return."""
        self._saved = set()
        return len(self._undo)

    def undo(self, mark: int) -> None:
        while len(self._undo) > mark:
            self._undo.pop()()
        self._saved = set()

    def save(self, *items: Graph | Node | Value | None) -> None:
        """Call this before the items change. Containers are copied, since their order decides the order in the file."""
        for item in items if self._depth else ():
            if item is not None and item not in self._saved:
                self._saved.add(item)
                fields = _GRAPH_FIELDS if isinstance(item, Graph) else item.__slots__
                self._undo.append(partial(_restore, item, {name: _snapshot(getattr(item, name)) for name in fields}))

    def set(self, table: MutableMapping[Any, Any], key: Any, entry: Any) -> None:
        if self._depth:
            self._undo.append(partial(table.__setitem__, key, table[key]) if key in table else partial(table.pop, key))
        table[key] = entry

    def on_undo(self, action: Callable[[], object]) -> None:
        if self._depth:
            self._undo.append(action)


def _snapshot(field: Any) -> Any:
    return copy(field) if isinstance(field, list | dict) else field


def _restore(item: object, fields: dict[str, Any]) -> None:
    for name, field in fields.items():
        setattr(item, name, field)
