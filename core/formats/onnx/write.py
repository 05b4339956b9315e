"""Graph to ONNX file. Starts from a copy of what was read, so all that the graph does not hold comes back."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from core.base.errors import InvalidModelError
from core.formats.byte_ranges import Chunk, Computed, write_chunks
from core.formats.onnx.external import write_companions
from core.formats.onnx.read import FIRST_IR_WITH_DEFAULTS, Body, bodies_of, standard_domain
from core.formats.onnx.tensors import Storage, element_type_of, is_plain
from core.formats.onnx.wire import LARGE_BYTES, RAW_DATA, Placeholder, range_in, with_weights
from core.graph.graph import Graph, Node, Value
from core.graph.shapes import public_dims
from core.graph.tensor import Tensor

_PROTOBUF_LIMIT_BYTES = 2**31 - 1
_Computed = Mapping[Placeholder, Computed]


def value_info(value: Value) -> ValueInfoProto:
    assert value.dtype is not None
    dims = None if value.shape is None else public_dims(value.shape)
    return helper.make_tensor_value_info(value.name, element_type_of(value.dtype), dims)


def forget_sizes(body: Graph) -> None:
    """For a body whose declared sizes no longer hold. A loop's counter and condition keep theirs."""
    counters = {value.name for value in body.inputs[:2] if value.rank in (0, 1)}
    for name, declared in body.source.declared.items():
        if declared.tensor_type.shape.dim and name not in counters:
            vague = body.source.restated[name] = deepcopy(declared)
            for dim in vague.tensor_type.shape.dim:
                dim.Clear()


def to_proto(original: ModelProto, roots: Sequence[Graph], opset: int) -> tuple[ModelProto, _Computed]:
    model = ModelProto()
    model.CopyFrom(original)
    model.functions.extend(copy.source.proto for copy in roots[1 + len(original.functions) :])
    if opset != opset_of(original):
        needed = helper.find_min_ir_version_for([helper.make_opsetid("", opset)], ignore_unknown=True)
        # A tool that reads only older opsets refuses a newer IR version too.
        floor = (
            min(model.ir_version, _ir_version_of_features(model)) if opset < opset_of(original) else model.ir_version
        )
        model.ir_version = max(floor, needed)
    writer = Writer(model.ir_version)
    writer.fill(model.graph, roots[0])
    for function, graph in zip(model.functions, roots[1:], strict=True):
        writer.fill(function, graph)
        if function != graph.source.proto:  # Its new nodes are spelt in the model's opset.
            _set_opset(function.opset_import, opset)
    if opset != opset_of(original):
        if all(standard_domain(entry.domain) for entry in model.opset_import):
            model.opset_import.add(domain="")
        _set_opset(opset_imports(model), opset)
    return model, writer.computed


def _ir_version_of_features(model: ModelProto) -> int:
    """Types aside, which come with an opset."""
    if model.configuration:
        return 11
    if model.functions:
        return 10 if any(function.overload for function in model.functions) else 9
    return 7 if model.training_info else FIRST_IR_WITH_DEFAULTS


def write_model(
    model: ModelProto,
    computed: _Computed,
    storage: Storage,
    path: Path,
    rename_companions: bool,
    before_weights: Callable[[], object] | None = None,
) -> list[str]:
    companions = write_companions(model, storage, computed, path, rename_companions)

    def resolve(placeholder: Placeholder) -> Chunk:
        return computed.get(placeholder) or range_in(storage.path, placeholder)

    chunks = with_weights(model.SerializeToString(deterministic=True), resolve)
    if sum(map(len, chunks)) > _PROTOBUF_LIMIT_BYTES:
        raise InvalidModelError("The result would pass ONNX's limit of 2 GB a file. Save the model with external data.")
    write_chunks(path, chunks, before_weights)
    return [path.name, *companions]


def restore_computed(model: ModelProto, computed: _Computed) -> None:
    """For a model that is run, not written."""
    for tensor in model.graph.initializer:
        if (placeholder := Placeholder.decode(tensor.raw_data)) and placeholder in computed:
            tensor.raw_data = computed[placeholder].read()


def opset_imports(model: ModelProto) -> list[OperatorSetIdProto]:
    """The functions' imports, then the model's own."""
    return [*(entry for function in model.functions for entry in function.opset_import), *model.opset_import]


def opset_of(model: ModelProto) -> int:
    return next((entry.version for entry in reversed(opset_imports(model)) if not standard_domain(entry.domain)), 1)


def _set_opset(imports: Iterable[OperatorSetIdProto], version: int) -> None:
    for entry in imports:
        if not standard_domain(entry.domain):
            entry.version = version


class Writer:
    def __init__(self, ir_version: int) -> None:
        self._lists_initializers = ir_version < FIRST_IR_WITH_DEFAULTS
        self._hoisted: list[Value] = []
        self.computed: dict[Placeholder, Computed] = {}
        """Large new tensors, by the placeholders that stand for them until the file is written."""

    def fill(self, proto: GraphProto | FunctionProto, graph: Graph) -> None:
        """Makes `proto`, a copy of the graph's record, say what the graph now is."""
        body: Body = graph.source
        as_nodes: list[Value] = []
        as_initializers: list[Value] = []
        for value in graph.constants:
            came_as_node = isinstance(value.source, NodeProto)
            is_new = value.source is None
            if came_as_node or (
                is_new and (body.in_function or (self._lists_initializers and graph.parent and value.is_output))
            ):
                as_nodes.append(value)
            elif is_new and self._lists_initializers and graph.parent:
                self._hoisted.append(value)  # Listing it would add an input to the body.
            else:
                as_initializers.append(value)
        self._fill_nodes(proto, graph, as_nodes)
        if graph.parent is None:
            as_initializers += self._hoisted
            self._hoisted = []
        alive = {value.name: value for value in graph.values()} | {value.name: value for value in body.fixed}
        del proto.value_info[:]
        proto.value_info.extend(_still_true(_inner_declarations(graph), alive, body))
        if isinstance(proto, GraphProto):
            assert isinstance(body.proto, GraphProto)
            self._fill_initializers(proto, body, as_initializers)
            del proto.input[:]
            # From IR version 4 on, a constant that stayed listed would become an input that can be overridden.
            inputs = {value.name for value in graph.inputs}
            listed = [info for info in body.proto.input if self._lists_initializers or info.name in inputs]
            were_listed = {info.name for info in listed}
            listed += [value_info(value) for value in graph.inputs if value.name not in were_listed]
            proto.input.extend(_still_true(listed, alive, body))
            # A body may leave an output's type open, but not that of an initializer.
            stored = {value.name for value in as_initializers if value.source is None}
            declared = {i.name: i for i in body.proto.output if i.HasField("type") or i.name not in stored}
            outputs = [declared.get(value.name) or value_info(value) for value in graph.outputs]
            del proto.output[:]
            proto.output.extend(_still_true(outputs, alive | {value.name: value for value in graph.outputs}, body))
            if self._lists_initializers:
                proto.input.extend(value_info(value) for value in as_initializers if value.source is None)

    def _fill_nodes(self, proto: GraphProto | FunctionProto, graph: Graph, constants: list[Value]) -> None:
        del proto.node[:]
        waiting = dict.fromkeys(constants)
        by_position = deque(sorted((value for value in constants if value.position >= 0), key=lambda v: v.position))

        def write_constants(values: Iterable[Value]) -> None:
            for value in values:
                if value in waiting:
                    del waiting[value]
                    self._fill_constant_node(proto.node.add(), value)

        for node in graph.ordered():
            while by_position and by_position[0].position < node.position:
                write_constants([by_position.popleft()])
            if waiting:
                write_constants(node.reads())
            self.fill_node(proto.node.add(), node)
        write_constants([*by_position, *waiting])

    def fill_node(self, proto: NodeProto, node: Node) -> None:
        proto.CopyFrom(node.source)
        if proto.name or not proto.output:  # A new node's record has only its type and attributes.
            proto.name = node.name
        proto.input[:] = [value.name if value else "" for value in node.inputs]
        proto.output[:] = [value.name for value in node.outputs]
        if node.subgraphs:
            for (_, inner), body in zip(bodies_of(proto), node.subgraphs, strict=True):
                self.fill(inner, body)

    def _fill_constant_node(self, proto: NodeProto, value: Value) -> None:
        tensor = value.constant
        assert tensor is not None
        if value.source is None:
            proto.op_type, proto.name = "Constant", value.name
            proto.output.append(value.name)
        else:
            proto.CopyFrom(value.source)
            if value.derived_from is None:
                return
            del proto.attribute[:]
        attribute = proto.attribute.add(name="value", type=AttributeProto.TENSOR)
        self.fill_tensor(attribute.t, tensor, value.name)

    def _fill_initializers(self, proto: GraphProto, body: Body, constants: list[Value]) -> None:
        del proto.initializer[:]
        for value in sorted(
            [*body.fixed, *constants], key=lambda v: (v.source is None and v not in body.fixed, v.position)
        ):
            if value.constant is None:
                proto.initializer.append(body.fixed[value])
                continue
            initializer = proto.initializer.add()
            self.fill_tensor(initializer, value.constant, value.name)
            if value.source is not None and value.source is not value.constant.stored:
                if value.source.doc_string:
                    initializer.doc_string = value.source.doc_string
                initializer.metadata_props.extend(value.source.metadata_props)

    def fill_tensor(self, proto: TensorProto, tensor: Tensor, name: str) -> None:
        if isinstance(tensor.stored, TensorProto):
            proto.CopyFrom(tensor.stored)
        elif is_plain(tensor.dtype) and tensor.nbytes > LARGE_BYTES:
            # No range of the input starts this far out, so the two kinds of placeholder cannot meet.
            placeholder = Placeholder(RAW_DATA, 2**63 + len(self.computed), tensor.nbytes)
            self.computed[placeholder] = Computed(tensor)
            proto.data_type, proto.raw_data = element_type_of(tensor.dtype), placeholder.encode()
        else:
            proto.CopyFrom(numpy_helper.from_array(tensor.array()))
        proto.name = name
        proto.dims[:] = tensor.shape


def _inner_declarations(graph: Graph) -> list[ValueInfoProto]:
    """The file's, and new ones for what the user has stated."""
    body: Body = graph.source
    declared = {info.name for info in body.proto.value_info}
    made = (value for node in graph.nodes for value in node.outputs) if body.restated else ()
    added = [value_info(v) for v in made if v.name in body.restated and v.name not in declared and not v.is_output]
    return [*body.proto.value_info, *added]


def _still_true(infos: Iterable[ValueInfoProto], alive: dict[str, Value], body: Body) -> list[ValueInfoProto]:
    """Leaves out the declarations of removed values, and corrects those of changed constants."""
    sparse = {tensor.values.name for tensor in getattr(body.proto, "sparse_initializer", ())}
    kept = []
    for info in infos:
        value = alive.get(info.name)
        if value is not None and (value.derived_from is not None or info.name in body.restated):
            corrected = ValueInfoProto()
            corrected.CopyFrom(info)
            corrected.type.CopyFrom(body.restated.get(info.name) or value_info(value).type)
            kept.append(corrected)
        elif value is not None and body.is_pinned:
            kept.append(_with_sizes(info, value))
        elif value is not None or info.name not in body.defined or info.name in sparse:
            kept.append(info)
    return kept


def _with_sizes(info: ValueInfoProto, value: Value) -> ValueInfoProto:
    if value.shape is None or not info.type.HasField("tensor_type"):
        return info
    sized = ValueInfoProto()
    sized.CopyFrom(info)
    shape = sized.type.tensor_type.shape
    if len(shape.dim) != len(value.shape):
        del shape.dim[:]
    shape.SetInParent()
    for axis, size in enumerate(value.shape):
        dim = shape.dim[axis] if axis < len(shape.dim) else shape.dim.add()
        if isinstance(size, int):
            dim.dim_value = size
    return sized
