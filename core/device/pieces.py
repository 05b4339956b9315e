"""Shows a compiler a model, or some of its nodes as a model of their own."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from core.compilers.answer import Answer
from core.compilers.process import CompilerProcess
from core.errors import InvalidModelError
from core.graph.graph import Node
from core.graph.model import Fragment, Model, RunError


class Questions:
    def __init__(self, compiler: CompilerProcess, scratch: Path, samples: Sequence[Path] = ()) -> None:
        self.seconds = compiler.seconds
        self._compiler, self._folder, self._samples = compiler, scratch / "question", samples
        self.asked = 0
        self._answers: dict[tuple[bytes, ...], Answer] = {}

    def about_model(self, model: Model, meanwhile: Callable[[], object] | None = None) -> Answer:
        path = self._new_path(model)
        try:
            model.write(path.parent, path.name, rename_companions=True)
        except InvalidModelError as error:
            return Answer(error=f"it cannot be written: {error}")
        return self._ask(path, None, meanwhile)

    def about_nodes(self, model: Model, nodes: Sequence[Node], seconds: float | None = None) -> Answer | None:
        """The nodes are of one graph, in running order. None if they cannot stand alone."""
        path = self._new_path(model)
        try:
            model.write_fragment(piece_of(nodes), path)
        except (RunError, InvalidModelError):
            return None
        return self._ask(path, seconds, None)

    def _ask(self, path: Path, seconds: float | None, meanwhile: Callable[[], object] | None) -> Answer:
        """The same files are compiled only once."""
        self.asked += 1
        key = tuple(map(_digest, sorted(filter(Path.is_file, self._folder.rglob("*")))))
        if key not in self._answers:
            self._answers[key] = self._compiler.ask(path, seconds, self._samples, meanwhile)
        elif meanwhile:
            meanwhile()
        return self._answers[key]

    def _new_path(self, model: Model) -> Path:
        """In place of the last file, since each may be as large as the model."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        return self._folder / f"model.{model.format}"


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def piece_of(nodes: Sequence[Node]) -> Fragment:
    """With the nodes that make their weights, since a compiler treats those weights as constants."""
    graph = nodes[0].graph
    assert graph is not None
    ordered = graph.ordered()
    inside = set(nodes) | ancestors(nodes, weight_makers(ordered))
    kept = [node for node in ordered if node in inside]
    read = dict.fromkeys(value for node in kept for value in node.reads())
    inputs = [value for value in read if not value.constant and value.producer not in inside]
    made = [value for node in nodes for value in node.outputs if value.name]
    return Fragment(kept, inputs, [value for value in made if not inside.issuperset(value.readers) or not value.uses])


def weight_makers(ordered: Iterable[Node]) -> set[Node]:
    """The nodes whose results depend on no input, such as one that dequantizes a weight."""
    found: set[Node] = set()
    for node in ordered:
        if node.operands and all(value.constant or value.producer in found for value in node.reads()):
            found.add(node)
    return found


def ancestors(nodes: Iterable[Node], among: set[Node]) -> set[Node]:
    """Those of `among` from which a path through `among` leads to the nodes."""
    found: set[Node] = set()
    pending = list(nodes)
    while pending:
        for value in pending.pop().reads():
            if value.producer and value.producer in among and value.producer not in found:
                found.add(value.producer)
                pending.append(value.producer)
    return found
