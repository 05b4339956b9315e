"""Runs IR in OpenVINO. The package is an extra, and is imported only in the sandbox."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from core.base.sandbox import FRESH
from core.formats.openvino.document import Element
from core.formats.openvino.ops import RANDOM
from core.graph.model import Feeds, RunError, Session, Setup
from core.graph.session import SandboxedSession
from core.graph.shapes import Shape
from core.graph.tensor import Array

_REFERENCE = "reference evaluator"
# `import openvino` brings in its converter, and that its telemetry. The runtime needs neither.
_BLOCKED = ("openvino.tools.ovc", "openvino_telemetry")
# Left alone, the plugin computes in bf16 or f16 where the processor can, and quantizes activations.
_IN_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
_EXACT = _IN_FLOAT32 | {"EXECUTION_MODE_HINT": "ACCURACY", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
_OUT_OF_MEMORY = ("bad_alloc", "Failed to allocate", "Cannot allocate")


def runtimes(with_plugin: bool) -> list[str]:
    if util.find_spec("openvino") is None:
        return []
    name = f"openvino {metadata.version('openvino')}"
    return [f"{name} CPU"] * with_plugin + [f"{name} {_REFERENCE}"]


def is_plugin(runtime: str) -> bool:
    return not runtime.endswith(_REFERENCE)


@cache
def import_openvino() -> Any:
    for name in _BLOCKED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # None makes the import fail.
    return import_module("openvino")


@cache
def _core() -> Any:
    return import_openvino().Core()


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # The front ends' errors share no narrower base.
        if any(sign in str(error) for sign in _OUT_OF_MEMORY):
            raise MemoryError(str(error)) from error
        if lacking := re.search(r"Evaluation failed on (?:\w+::)?(\w+)", str(error)):
            raise RunError(f"OpenVINO's {_REFERENCE} cannot compute {lacking[1]}") from error
        raise RunError(str(error)) from error


@dataclass(frozen=True)
class StoredNet:
    """A model in a form that can be sent to the sandbox."""

    xml: str
    weights: Path | bytes
    is_random: bool

    @classmethod
    def of(cls, net: Element, weights: Path | bytes) -> "StoredNet":
        is_random = any(layer.get("type") in RANDOM for layer in net.iter("layer"))
        return cls(etree.tostring(net, encoding="unicode"), weights, is_random)

    @cached_property
    def _data(self) -> Array:
        """Kept, since a model that was read points into it."""
        if isinstance(self.weights, Path):
            return np.memmap(self.weights, np.uint8, "c")
        return np.frombuffer(bytearray(self.weights or bytes(1)), np.uint8)

    def read(self) -> Any:
        return _core().read_model(self.xml, import_openvino().Tensor(self._data, shared_memory=True))


def result_shapes(net: StoredNet, inputs: Mapping[int, Shape]) -> list[Shape | None]:
    """What OpenVINO infers for each Result, once the Parameters at these places have these shapes."""
    with _refusals():
        model = net.read()
        sizes = {index: [dim if isinstance(dim, int) else -1 for dim in shape] for index, shape in inputs.items()}
        model.reshape({index: import_openvino().PartialShape(dims) for index, dims in sizes.items()})
        found = [output.partial_shape for output in model.outputs]
    return [tuple(d.get_length() if d.is_static else None for d in s) if s.rank.is_static else None for s in found]


def open_session(net: StoredNet, inputs: Sequence[str], outputs: Sequence[str], setup: Setup) -> Session:
    """`inputs` and `outputs` name the Parameters and Results in their order, since a tensor may have no name."""
    # Not a fork: OpenVINO's threads would be missing in it, had the caller used OpenVINO before.
    return SandboxedSession(FRESH, partial(_OpenVinoSession, net, inputs, outputs, setup))


class _OpenVinoSession:
    def __init__(self, net: StoredNet, inputs: Sequence[str], outputs: Sequence[str], setup: Setup) -> None:
        self._net, self._inputs, self._outputs = net, inputs, outputs
        self._is_plugin = is_plugin(setup.runtime)
        self._settings = _IN_FLOAT32 if setup.is_optimized else _EXACT
        with _refusals():
            self._ov = import_openvino()
            self._model = net.read()
            self._compiled = self._compile() if self._is_plugin else None

    def _compile(self) -> Any:
        return _core().compile_model(self._model, "CPU", self._settings)

    def run(self, feeds: Feeds) -> dict[str, Any]:
        with _refusals():
            given = [self._ov.Tensor(np.array(feeds[name], order="C")) for name in self._inputs]
            results = self._infer(given) if self._is_plugin else self._evaluate(given)
            return {name: _array(tensor) for name, tensor in zip(self._outputs, results, strict=True)}

    def _infer(self, given: list[Any]) -> list[Any]:
        compiled, self._compiled = self._compiled or self._compile(), None
        request = compiled.create_infer_request()  # A new one starts with its variables reset.
        request.infer(given, share_outputs=True)
        # Random generators go on from one request to the next, and a request that fails leaves stale sizes behind.
        self._compiled = None if self._net.is_random else compiled
        return [request.get_output_tensor(index) for index in range(len(self._outputs))]

    def _evaluate(self, given: list[Any]) -> list[Any]:
        # The evaluator checks no input against its Parameter, and reads past an operand that does not fit.
        model = self._model.clone()
        for parameter, tensor in zip(model.get_parameters(), given, strict=True):
            shape = self._ov.PartialShape(tensor.shape)
            if not parameter.get_partial_shape().compatible(shape):
                raise RunError(f"the input {parameter.get_friendly_name()!r} does not take the shape {shape}")
            if parameter.get_element_type() != tensor.element_type:
                raise RunError(f"the input {parameter.get_friendly_name()!r} does not take {tensor.element_type}")
            parameter.set_partial_shape(shape)
        model.validate_nodes_and_infer_types()
        results = [
            self._ov.Tensor(output.get_element_type(), output.shape if output.partial_shape.is_static else [0])
            for output in model.outputs
        ]
        if not model.evaluate(results, given):
            raise RunError("the reference evaluator cannot compute this model")
        return results


def _array(tensor: Any) -> Array:
    kind = tensor.element_type.get_type_name()
    if kind == "bf16":  # Its bits are the upper half of a float32.
        return np.asarray(tensor.data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.array(tensor.str_data if kind == "string" else tensor.data)
