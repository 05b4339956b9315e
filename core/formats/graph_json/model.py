"""A graph JSON file as a `Model`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from core.base.files import ModelFiles
from core.formats.graph_json.builder import GraphJsonBuilder, GraphJsonEditHooks, written
from core.formats.graph_json.dialect import GraphJsonDialect
from core.formats.graph_json.infer import infer, put_sizes
from core.formats.graph_json.read import doubts_about, parse, read_graph
from core.formats.graph_json.run import RUNTIME, Evaluator
from core.formats.graph_json.write import needs_output_layer, output_layer_name, write_graph
from core.graph.graph import Graph, Value
from core.graph.model import Feeds, Fragment, Model, Session, Setup
from core.graph.shapes import Dim, Shape


class GraphJsonModel(Model):
    format = "graph-json"

    def __init__(self, files: ModelFiles) -> None:
        self._document = parse(files)
        dialect = GraphJsonDialect()
        super().__init__([read_graph(self._document)], dialect, GraphJsonBuilder(dialect), {}, GraphJsonEditHooks())
        for node in self.main.ordered():
            infer(node)
        self.warnings += [doubt for node in self.main.nodes for doubt in doubts_about(node)]

    def pin(self, shapes: Mapping[Value, Shape]) -> None:
        sizes: dict[Dim, Dim] = {}
        for value, shape in shapes.items():
            sizes |= {dim: size for dim, size in zip(value.shape or (), shape, strict=False) if isinstance(dim, str)}
            value.shape = shape
            value.source.layer = value.source.layer | {"shape": list(shape)}
        for node in self.main.ordered():
            put_sizes(node, sizes)
            infer(node)

    def restate(self, values: Sequence[Value]) -> None:
        for value in values:
            if value.producer is None:
                value.source.layer = value.source.layer | {"shape": written(value.shape or ())}

    def write(self, folder: Path, name: str, rename_companions: bool) -> list[str]:
        write_graph(self._document, self.main, folder / name)
        return [name]

    def name_in_file(self, value: Value) -> str:
        if needs_output_layer(value):
            return output_layer_name(value)
        return value.producer.name if value.producer and value is value.producer.output else value.name

    def runtimes(self) -> Sequence[str]:
        return [RUNTIME]

    def open(self, entry: Graph, setup: Setup) -> Session:
        values = {value.name: value for value in entry.values()}
        watched = [values[name] for name in setup.watch]
        return Evaluator(Fragment(entry.ordered(), entry.inputs, [*entry.outputs, *watched]))

    def open_fragment(self, fragment: Fragment, feeds: Feeds, runtime: str) -> Session:
        return Evaluator(fragment)
