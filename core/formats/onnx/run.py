"""Runs an ONNX model for the verifier, with its weights read from where they lie."""

import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from core.formats.onnx.ops import SEEDED
from core.formats.onnx.read import bodies_of, standard_domain
from core.formats.onnx.tensors import Storage, all_tensors, refer_to
from core.formats.onnx.wire import LARGE_BYTES
from core.graph.model import Feeds, RunError, Session, Setup

ONNXRUNTIME = f"onnxruntime {onnxruntime.__version__}"
REFERENCE = f"onnx.reference {onnx.__version__}"
_THREADS = min(os.cpu_count() or 1, 4)
_FATAL_ONLY = 4
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_OUT_OF_MEMORY = ("bad_alloc", "Failed to allocate memory", "Cannot allocate memory", "pthread_create failed")


@dataclass(frozen=True)
class Runnable:
    """All that the runtime's process needs."""

    model: bytes
    weights_folder: Path
    is_random: bool
    is_optimized: bool


def make_runnable(model: ModelProto, storage: Storage, setup: Setup) -> Runnable:
    """Changes `model`."""
    outputs = {output.name for output in model.graph.output}
    for name in setup.watch:
        if name not in outputs:
            model.graph.output.add(name=name)
    if setup.flipped:
        _flip_conditions(model.graph, setup.flipped)
    is_random, folder = _seed_random_ops(model, setup.seed), _refer_to_weights(model, storage)
    return Runnable(model.SerializeToString(), folder, is_random, setup.is_optimized)


def _flip_conditions(graph: GraphProto, first_outputs: Collection[str]) -> None:
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "If" and node.output and node.output[0] in first_outputs:
            condition, node.input[0] = node.input[0], f"{node.output[0]}/flipped condition"
            graph.node.insert(index, helper.make_node("Not", [condition], [node.input[0]]))


def _seed_random_ops(model: ModelProto, seed: int) -> bool:
    """Returns whether there are any."""
    random = [node for node in _all_nodes(model) if node.op_type in SEEDED and not standard_domain(node.domain)]
    opset = max((entry.version for entry in model.opset_import if not standard_domain(entry.domain)), default=1)
    for node in random:
        if any(attribute.name == "seed" for attribute in node.attribute) or (node.op_type == "Dropout" and opset < 12):
            continue
        # By the output's name, which both models share. A float32 holds 24 bits.
        number = zlib.crc32(f"{seed} {list(node.output[:1])}".encode()) >> 8
        node.attribute.append(helper.make_attribute("seed", number if node.op_type == "Dropout" else float(number)))
    return any(node.op_type != "Dropout" or len(node.input) > 2 for node in random)


def _all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    pending: list[GraphProto | FunctionProto] = [model.graph, *model.functions]
    while pending:
        for node in pending.pop().node:
            yield node
            pending += [body for _, body in bodies_of(node)]


def hold(proto: TensorProto, data: bytes) -> None:
    proto.ClearField("external_data")
    proto.ClearField("data_location")
    proto.raw_data = data


def _refer_to_weights(model: ModelProto, storage: Storage) -> Path:
    """Points large tensors at their files, the model's own included. Returns the folder that holds them all."""
    real = {path: path.resolve() for path in (storage.path, *storage.companions.values())}
    folder = Path(os.path.commonpath([path.parent for path in real.values()]))
    for proto in all_tensors(model):
        if (place := storage.range_of(proto)) is None:
            continue
        # Shape inference cannot read an external tensor.
        if len(place) < LARGE_BYTES:
            hold(proto, place.read())
        else:
            refer_to(proto, real[place.path].relative_to(folder).as_posix(), place.offset, place.length)
    return folder


@contextmanager
def _as_run_error() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base
        if any(sign in str(error) for sign in _OUT_OF_MEMORY):
            raise MemoryError(str(error)) from error
        raise RunError(str(error)) from error


def load(runnable: Runnable, runtime: str) -> Session:
    if runtime == ONNXRUNTIME:
        return OrtSession(runnable)
    from core.formats.onnx.reference import ReferenceSession  # Seldom needed, and slow to import.

    return ReferenceSession(runnable)


class OrtSession:
    def __init__(self, runnable: Runnable) -> None:
        options = onnxruntime.SessionOptions()
        if not runnable.is_optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Packing would copy the weights, which are otherwise read in place.
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = 1 if runnable.is_random else _THREADS  # A fork has no other threads.
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False  # Planned anew for each input size, in a time that grows with nodes squared.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(runnable.weights_folder))
        with _as_run_error():
            self._session = onnxruntime.InferenceSession(
                runnable.model, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Feeds) -> dict[str, Any]:
        quiet = onnxruntime.RunOptions()
        quiet.log_severity_level = _FATAL_ONLY
        with _as_run_error():
            return dict(zip(self._names, self._session.run(self._names, dict(feeds), quiet), strict=True))
