"""Runs a model that onnxruntime has no kernels for, such as one of opset 6, in ONNX's reference evaluator."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from core.formats.byte_ranges import FileRange
from core.formats.onnx.ops import FIRST_NUMPY_OPSET
from core.formats.onnx.run import Runnable, hold
from core.formats.onnx.scopes import without_shadowing
from core.formats.onnx.tensors import all_tensors, external_fields, is_external
from core.formats.onnx.write import opset_of
from core.graph.model import Feeds, RunError
from core.graph.tensor import Array

_LEGACY_OPS: dict[str, Callable[[Array, Array], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: (a / b).astype(a.dtype),
    "Pow": np.power,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "PRelu": lambda x, slope: np.where(x > 0, x, x * slope),
}


def _legacy_op(name: str) -> type[OpRun]:
    """The evaluator ignores `axis`. This places the operand by itself, so that it can judge the passes' placing."""

    def run(self: OpRun, a: Array, b: Array, axis: int | None = None, **_: Any) -> tuple[Array]:
        if name == "PRelu" and b.ndim == 1:
            axis = 1
        if axis is not None and axis >= 0:
            b = b.reshape(b.shape + (1,) * (a.ndim - axis - b.ndim))
        return (np.asarray(_LEGACY_OPS[name](a, b)),)

    return type(name, (OpRun,), {"op_domain": "", "_run": run})


class ReferenceSession:
    def __init__(self, runnable: Runnable) -> None:
        # The evaluator lets an outer value win over a body's own of the same name.
        model = without_shadowing(ModelProto.FromString(runnable.model))
        for tensor in filter(is_external, all_tensors(model)):
            fields = external_fields(tensor)
            path = runnable.weights_folder / fields["location"]
            hold(tensor, FileRange(path, int(fields["offset"]), int(fields["length"])).read())
        legacy = [_legacy_op(name) for name in _LEGACY_OPS] if opset_of(model) < FIRST_NUMPY_OPSET else []
        self._evaluator = _guarded(lambda: ReferenceEvaluator(model, new_ops=legacy))

    def run(self, feeds: Feeds) -> dict[str, Any]:
        results = _guarded(lambda: self._evaluator.run(None, dict(feeds)))
        return dict(zip(self._evaluator.output_names, results, strict=True))


def _guarded(action: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return action()
    except MemoryError:
        raise
    except Exception as error:  # The evaluator raises whatever NumPy does.
        raise RunError(str(error)) from error
