"""An ONNX file as a `Model`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, TypeProto, helper, numpy_helper

from core.base.errors import InvalidOptionsError
from core.base.files import ModelFiles
from core.base.sandbox import FORKED
from core.formats.onnx.builder import OnnxBuilder
from core.formats.onnx.checker import Checker
from core.formats.onnx.debug_notes import strip_debug_notes
from core.formats.onnx.dialect import OnnxDialect
from core.formats.onnx.edit_hooks import OnnxEditHooks
from core.formats.onnx.function_copies import FunctionCopies
from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.read import FIRST_IR_WITH_DEFAULTS, Reader, parse, standard_domain
from core.formats.onnx.scopes import without_shadowing
from core.formats.onnx.tensors import Storage, all_tensors
from core.formats.onnx.write import (
    Writer,
    forget_sizes,
    opset_imports,
    opset_of,
    restore_computed,
    to_proto,
    value_info,
    write_model,
)
from core.graph.contents import ints_in
from core.graph.graph import Graph, Node, Value, is_op
from core.graph.hints import InputHint, find_hint
from core.graph.model import Feeds, Fragment, Model, RunError, Session, Setup
from core.graph.session import SandboxedSession
from core.graph.shapes import Shape, show
from core.graph.tensor import Array


class OnnxModel(Model):
    format = "onnx"

    def __init__(self, files: ModelFiles) -> None:
        self._proto = parse(files)
        self._storage = Storage(files, self._proto)
        self._is_stripped = False
        self._checker: Checker | None = None
        self._unshadowed = self._proto
        reader = Reader(self._proto, self._storage, files.limits)
        roots = reader.roots()
        if reader.has_met_bodies and (renamed := without_shadowing(self._proto)) is not self._proto:
            self._unshadowed, reader = renamed, Reader(renamed, self._storage, files.limits)
            roots = reader.roots()
        opsets = {standard_domain(entry.domain): entry.version for entry in opset_imports(self._proto)}
        opsets[""] = opset_of(self._proto)
        self._inference = ModelInference(roots, opsets, files.limits)
        self._copies = FunctionCopies(roots, reader, self._inference)
        dialect = OnnxDialect(self._inference)
        builder = OnnxBuilder(dialect, self._inference)
        hooks = OnnxEditHooks(roots, self._inference, self._copies, dialect, builder)
        super().__init__(roots, dialect, builder, self._storage.companions, hooks)

    def names(self) -> set[str]:
        bodies = [graph.source for graph in self.graphs()]
        return super().names().union(*(body.defined for body in bodies), *(body.declared for body in bodies))

    def infer_shapes(self) -> None:
        self._inference.run()

    def infer_alone(self, node: Node) -> bool:
        return self._inference.run_alone(node)

    def pin(self, shapes: Mapping[Value, Shape]) -> None:
        for value, shape in shapes.items():
            if (default := self.main.source.fixed.get(value)) and tuple(default.dims) != shape:
                raise InvalidOptionsError(
                    f"{value.name!r} cannot be pinned to {show(shape)}: its default is {default.dims}."
                )
            declared = TypeProto()
            declared.tensor_type.elem_type = self.main.source.declared[value.name].tensor_type.elem_type
            declared.tensor_type.shape.CopyFrom(value_info(Value("", np.dtype(bool), shape)).type.tensor_type.shape)
            self.main.source.declared[value.name] = declared
        for graph in self.main.with_bodies():
            graph.source.is_pinned = True
        known = set(self._inference.conflicts)
        self.infer_shapes()
        for node, conflict in self._inference.conflicts.items():
            if node not in known and node.graph is self.main:
                raise InvalidOptionsError(f"The pinned shapes do not fit {node.op} {node.name!r}: {conflict}.")

    def freeze_weights(self, is_kept: Callable[[str], bool]) -> list[Value]:
        main, frozen = self.main, []
        for value in [] if self._proto.training_info else main.inputs:
            default = main.source.fixed.get(value)
            if default and not is_kept(value.name) and (tensor := self._storage.tensor(default, value.name)):
                value.constant, value.shape, value.source = tensor, tensor.shape, main.source.fixed.pop(value)
                frozen.append(main.add_constant(value))
        main.inputs = [value for value in main.inputs if not value.constant]
        self.infer_shapes()
        return frozen

    def strip_metadata(self) -> int:
        self._is_stripped, copy = True, ModelProto()
        copy.CopyFrom(self._proto)
        return strip_debug_notes(copy)

    def producer(self) -> str | None:
        return f"{self._proto.producer_name} {self._proto.producer_version}".strip() or None

    def restate(self, values: Sequence[Value]) -> None:
        body = self.main.source
        for inner in list(self.main.with_bodies())[1:] if any(value.producer is None for value in values) else ():
            forget_sizes(inner)
        types = {value: value_info(value).type for value in values if value.dtype is not None}
        known = {value: _how_much_is_known(value) for value in types}
        chosen = [value for value in types if value.name in body.declared]
        # Beyond those, only what inference does not find by itself is worth the room in the file.
        for _ in range(2 if types else 0):
            for value in chosen:
                body.declared[value.name] = body.restated[value.name] = types[value]
            self.infer_shapes()
            chosen = [value for value in types if _how_much_is_known(value) < known[value]]

    def write(self, folder: Path, name: str, rename_companions: bool) -> list[str]:
        opset = self._inference.opsets[""]
        self._copies.join()
        self.warnings += [
            f"The function {original.name!r} is called at different ranks or types, so it has a copy, {copy.name!r}."
            for copy, original in self._copies.originals.items()
        ]
        model, computed = to_proto(self._unshadowed, self.roots, opset)
        if self._unshadowed is not self._proto and model == self._unshadowed:
            model.CopyFrom(self._proto)  # Nothing was rewritten, so its bodies can keep their names.
        if self._is_stripped:
            strip_debug_notes(model)
        begin_check = partial(self._checker.begin, folder / name) if self._checker else None
        return write_model(model, computed, self._storage, folder / name, rename_companions, begin_check)

    def digests(self, written: Sequence[Path]) -> list[bytes]:
        if len(written) == 1:
            return super().digests(written)
        model, places = ModelProto.FromString(written[0].read_bytes()), dict[str, int]()
        for entry in (entry for tensor in all_tensors(model) for entry in tensor.external_data):
            entry.value = str(places.setdefault(entry.value, len(places))) if entry.key == "location" else entry.value
        return [hashlib.sha256(model.SerializeToString(deterministic=True)).digest(), *super().digests(written[1:])]

    def expect_check(self) -> None:
        self._checker = Checker(self._storage.path)

    def why_invalid(self, written: Path) -> str | None:
        return (self._checker or Checker(self._storage.path)).new_error(written)

    def runtimes(self) -> Sequence[str]:
        # Imported late: rewriting alone should not pay for a runtime.
        from core.formats.onnx.run import ONNXRUNTIME, REFERENCE

        return [ONNXRUNTIME, REFERENCE]

    def optimizes(self, runtime: str) -> bool:
        return runtime == self.runtimes()[0]

    def branches(self, entry: Graph) -> set[str]:
        undecided = (node for node in entry.nodes if is_op(node, "If") and ints_in(node.input(0)) is None)
        return {node.output.name for node in undecided if node.outputs and node.operands}

    def open(self, entry: Graph, setup: Setup) -> Session:
        model = ModelProto()
        model.CopyFrom(self._proto)
        return self._open(model, setup)

    def _open(self, model: ModelProto, setup: Setup) -> Session:
        from core.formats.onnx.run import load, make_runnable

        runnable = make_runnable(model, self._storage, setup)
        # A random op's generator moves on with each run.
        return SandboxedSession(FORKED, partial(load, runnable, setup.runtime), has_state=runnable.is_random)

    def open_fragment(self, fragment: Fragment, feeds: Feeds, runtime: str) -> Session:
        if any(attribute.ref_attr_name for node in fragment.nodes for attribute in node.source.attribute):
            raise RunError("an attribute is set by the function's callers")
        model, writer = self._nodes_and_constants(fragment)
        restore_computed(model, writer.computed)
        model.graph.input.extend(value_info(Value(name, array.dtype, array.shape)) for name, array in feeds.items())
        return self._open(model, Setup(runtime, watch=[value.name for value in fragment.outputs]))

    def write_fragment(self, fragment: Fragment, path: Path) -> None:
        if untyped := next((v for v in (*fragment.inputs, *fragment.outputs) if v.dtype is None), None):
            raise RunError(f"the type of {untyped.name!r} is not known")
        model, writer = self._nodes_and_constants(fragment)
        model.functions.extend(graph.source.proto for graph in self.roots[1:])
        for value in fragment.inputs:
            if value.contents is not None and ints_in(value) is not None:  # A compiler has folded it to this.
                model.graph.initializer.append(numpy_helper.from_array(value.contents.astype(value.dtype), value.name))
            else:
                model.graph.input.append(value_info(value))
        model.graph.output.extend(map(value_info, fragment.outputs))
        write_model(model, writer.computed, self._storage, path, rename_companions=True)

    def _nodes_and_constants(self, fragment: Fragment) -> tuple[ModelProto, Writer]:
        model = ModelProto(ir_version=max(self._proto.ir_version, FIRST_IR_WITH_DEFAULTS))
        model.opset_import.extend(helper.make_opsetid(*entry) for entry in self._inference.opsets.items())
        model.graph.name = "fragment"
        writer = Writer(model.ir_version)
        for node in fragment.nodes:
            writer.fill_node(model.graph.node.add(), node)
        for value in fragment.constants:
            assert value.constant is not None
            writer.fill_tensor(model.graph.initializer.add(), value.constant, value.name)
        return model, writer

    def default_of(self, value: Value) -> Array | None:
        tensor = (stored := self.main.source.fixed.get(value)) and self._storage.tensor(stored, value.name)
        return tensor.array() if tensor else None

    def optional_inputs(self, entry: Graph) -> set[str]:
        return {value.name for value in entry.source.fixed}

    def input_hint(self, value: Value) -> InputHint:
        return find_hint(value, self.dialect, {"Gather": 1}, "Equal")


def _how_much_is_known(value: Value) -> tuple[bool, bool, int]:
    return value.dtype is not None, value.shape is not None, sum(isinstance(dim, int) for dim in value.shape or ())
