"""A graph JSON file as a `Model`."""

from collections.abc import Sequence
from pathlib import Path

from core.files import ModelFiles
from core.formats.graph_json.dialect import GraphJsonDialect
from core.formats.graph_json.infer import infer
from core.formats.graph_json.read import doubts_about, parse, read_graph
from core.formats.graph_json.run import RUNTIME, Evaluator
from core.formats.graph_json.write import write_graph
from core.graph.graph import Graph, Value
from core.graph.model import Feeds, Fragment, Model, Session
from core.graph.tensor import Array


class GraphJsonModel(Model):
    format = "graph-json"

    def __init__(self, files: ModelFiles) -> None:
        self._document = parse(files)
        super().__init__([read_graph(self._document)], GraphJsonDialect(), {})
        for node in self.main.ordered():
            infer(node)
        self.warnings += [doubt for node in self.main.nodes for doubt in doubts_about(node)]

    def write(self, folder: Path, name: str, rename_companions: bool) -> list[str]:
        write_graph(self._document, self.main, folder / name)
        return [name]

    def name_in_file(self, value: Value) -> str:
        return value.producer.name if value.producer and value is value.producer.output else value.name

    def runtimes(self) -> Sequence[str]:
        return [RUNTIME]

    def open(self, entry: Graph, watch: Sequence[str], runtime: str, seed: int) -> Session:
        values = {value.name: value for value in entry.values()}
        return Evaluator(Fragment(entry.ordered(), entry.inputs, [*entry.outputs, *(values[name] for name in watch)]))

    def run_fragment(self, fragment: Fragment, feeds: Feeds, runtime: str) -> list[Array]:
        results = Evaluator(fragment).run(feeds)
        return [results[value.name] for value in fragment.outputs]
