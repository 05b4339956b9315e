"""An OpenVINO IR, the `.xml` with its `.bin`, as a `Model`."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path

from lxml import etree

from core.base.errors import InvalidOptionsError
from core.base.files import ModelFiles
from core.base.sandbox import FRESH
from core.formats.byte_ranges import write_chunks
from core.formats.openvino import legacy_run, run
from core.formats.openvino.abilities import Abilities
from core.formats.openvino.builder import OpenVinoBuilder
from core.formats.openvino.dialect import OpenVinoDialect
from core.formats.openvino.document import FIRST_OPSET_VERSION, LATEST_VERSION, child, layers_of, number, parse
from core.formats.openvino.edit_hooks import OpenVinoEditHooks
from core.formats.openvino.infer import name_dynamic_dims
from core.formats.openvino.legacy_builder import LegacyBuilder
from core.formats.openvino.legacy_dialect import LegacyDialect, limits_in
from core.formats.openvino.names import split_names, value_names
from core.formats.openvino.ops import may_differ_from_numpy
from core.formats.openvino.read import Reader
from core.formats.openvino.resizing import Dependences
from core.formats.openvino.runtime_info import lost_hint, strip_tracing, tracing_entries
from core.formats.openvino.weights import BinLayout, Weights, bin_name, references
from core.formats.openvino.write import Writer, address_of, edge_element
from core.graph.graph import Graph, Value
from core.graph.hints import InputHint, find_hint
from core.graph.model import Feeds, Fragment, Model, RunError, Session, Setup
from core.graph.shapes import Shape, is_static, show


class OpenVinoModel(Model):
    format = "openvino"

    def __init__(self, files: ModelFiles) -> None:
        self._net = parse(files)
        self._version = number(self._net, "version")
        self._legacy = self._version < FIRST_OPSET_VERSION
        self._weights = Weights(files, self._net)
        self._is_stripped = False
        self._written_names: dict[Value, str] = {}
        reader = Reader(self._net, self._weights)
        companions = {self._weights.name: self._weights.path} if self._weights.path else {}
        if self._legacy:
            legacy = LegacyDialect()
            super().__init__([reader.main], legacy, LegacyBuilder(legacy), companions)
        else:
            dependences = Dependences()
            dialect = OpenVinoDialect(dependences)
            builder = OpenVinoBuilder(dialect, dependences)
            super().__init__([reader.main], dialect, builder, companions, OpenVinoEditHooks())
        self._parameters = list(self.main.inputs)
        self.warnings += reader.warnings
        if self._legacy:
            self.warnings += limits_in(self._net, self.main)

    def names(self) -> set[str]:
        layers = {layer.get("name", "") for layer in self._net.iter("layer")}
        return super().names().union(layers, *(split_names(port.get("names")) for port in self._net.iter("port")))

    def infer_shapes(self) -> None:
        if not self._legacy:
            name_dynamic_dims(self.graphs())

    def pin(self, shapes: Mapping[Value, Shape]) -> None:
        if not self.runtimes():
            raise InvalidOptionsError(f"Shapes are carried through IR by OpenVINO itself. {self.why_no_runtime()}")
        for value, pin in shapes.items():
            _check_bounds(value, pin)
        dynamic = [value for node in self.main.nodes for value in node.outputs if not is_static(value.shape)]
        pins = {index: shapes[value] for index, value in enumerate(self._parameters) if value in shapes}
        try:
            found = FRESH.call(run.result_shapes, self._with_results(dynamic), pins)
        except RunError as error:
            raise InvalidOptionsError(f"The model does not take the pinned shapes: {error}") from error
        for value, shape in (*shapes.items(), *zip(dynamic, found[len(found) - len(dynamic) :], strict=True)):
            value.shape = shape
        self.infer_shapes()

    def strip_metadata(self) -> int:
        self._is_stripped = True
        return len(tracing_entries(self._net))

    def producer(self) -> str | None:
        paths = ("rt_info/info[@name='OpenVINO Runtime']", "rt_info/Runtime_version", "*/MO_version")
        versions = (entry.get("value") for path in paths for entry in self._net.iterfind(path))
        return next((f"OpenVINO {version}" for version in versions if version), None)

    def aliases(self, value: Value) -> Sequence[str]:
        if value.source is None:
            return ()
        layer = value.source.layer if value.producer is None else None
        return [
            *split_names(value.source.element.get("names")),
            *([layer.get("name", "")] if layer is not None else []),
        ]

    def write(self, folder: Path, name: str, rename_companions: bool) -> list[str]:
        """The `.bin` is always named after the `.xml`, since OpenVINO finds it by nothing else."""
        document = deepcopy(self._net.getroottree())
        net, layout = document.getroot(), BinLayout(self._weights)
        writer = Writer(self._version, layout)
        writer.fill_graph(net, self.main)
        chunks = layout.place(net)
        if self._is_stripped:
            strip_tracing(net)
        names = value_names(net)
        self._written_names = {value: names[port] for value, port in writer.ports.items()}
        etree.indent(net, "\t")
        write_chunks(folder / name, [etree.tostring(document, encoding="utf-8", xml_declaration=True), b"\n"])
        if next(references(net), None) is None:
            return [name]
        write_chunks(folder / bin_name(name), chunks)
        return [name, bin_name(name)]

    def name_in_file(self, value: Value) -> str:
        return self._written_names.get(value, value.name)

    def lost_from(self, original: Model, is_pinned: bool) -> str | None:
        assert isinstance(original, OpenVinoModel)
        if (lost := lost_hint(original._net, self._net)) or not self.runtimes():
            return lost
        before, after = original._abilities, self._abilities
        return (None if is_pinned else before.lost_resizing(after)) or before.lost_narrow_kernels(after)

    @cached_property
    def _abilities(self) -> Abilities:
        return Abilities(self._with_results([]), self.main)

    def runtimes(self) -> Sequence[str]:
        if self._legacy:
            return []
        # The CPU plugin ignores a pdpd axis without a word, so it is no judge of a model that relies on one.
        return run.runtimes(with_plugin=not any(map(may_differ_from_numpy, self.nodes())))

    def fragment_runtimes(self) -> Sequence[str]:
        # The evaluator first: it compiles nothing.
        return [legacy_run.RUNTIME] if self._legacy else self.runtimes()[::-1]

    def why_no_runtime(self) -> str:
        if self._legacy:
            return f"No runtime reads IR version {self._version} any more."
        return (
            "OpenVINO is not installed. To verify IR, install Shapewright with its extra: `pip install '.[openvino]'`."
        )

    def optimizes(self, runtime: str) -> bool:
        return run.is_plugin(runtime)

    def always_fuses(self, runtime: str) -> bool:
        return run.is_plugin(runtime)

    def open(self, entry: Graph, setup: Setup) -> Session:
        values = {value.name: value for value in entry.values()}
        stored = self._with_results([values[name] for name in setup.watch])
        return run.open_session(stored, _names(entry.inputs), [*_names(entry.outputs), *setup.watch], setup)

    def _with_results(self, values: Sequence[Value]) -> run.StoredNet:
        """The file's own net with these as further results, and its weights."""
        net = deepcopy(self._net)
        first_id = 1 + max(number(layer, "id") for layer in layers_of(net))
        for layer_id, value in enumerate(values, first_id):
            fields = {"id": str(layer_id), "name": f"{value.name}/watched", "type": "Result", "version": "opset1"}
            etree.SubElement(child(etree.SubElement(child(net, "layers"), "layer", fields), "input"), "port", id="0")
            child(net, "edges").append(edge_element((*address_of(value.source.element), layer_id, 0)))
        return run.StoredNet.of(net, self._weights.path.absolute() if self._weights.path else b"")

    def open_fragment(self, fragment: Fragment, feeds: Feeds, runtime: str) -> Session:
        if self._legacy:
            return legacy_run.LegacySession(fragment)
        net, layout = etree.Element("net", name="fragment", version=str(LATEST_VERSION)), BinLayout(self._weights)
        inputs, outputs = _names(fragment.inputs), _names(fragment.outputs)
        Writer(LATEST_VERSION, layout).fill_fragment(net, fragment, [feeds[name].shape for name in inputs])
        data = b"".join(chunk if isinstance(chunk, bytes) else chunk.read() for chunk in layout.place(net))
        return run.open_session(run.StoredNet.of(net, data), inputs, outputs, Setup(runtime))

    def input_hint(self, value: Value) -> InputHint:
        return find_hint(value, self.dialect, {"Gather": 1}, "Equal")


def _check_bounds(value: Value, shape: Shape) -> None:
    """OpenVINO itself reshapes a model past the bounds that it states, such as `1..8`."""
    stated = child(value.source.layer, "data").get("shape", "").split(",")
    for axis, (bounds, size) in enumerate(zip(stated, shape, strict=False)):
        low, dots, high = bounds.strip(" []").partition("..")
        if (
            dots
            and isinstance(size, int)
            and ((low.isdecimal() and size < int(low)) or (high.isdecimal() and size > int(high)))
        ):
            raise InvalidOptionsError(
                f"{value.name!r} cannot be pinned to {show(shape)}: its axis {axis} is bounded to {bounds.strip()}."
            )


def _names(values: Sequence[Value]) -> list[str]:
    return [value.name for value in values]
