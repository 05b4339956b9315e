"""onnxruntime and `onnx.checker`, used directly."""

import os
from collections.abc import Sequence

import numpy as np
import onnx

from bench.differential.subject import CannotRunError, Ends, Feeds, Run
from core.graph.tensor import Array

_FATAL_ONLY = 4


def load(model: bytes) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise CannotRunError(str(error)) from error

    def run(feeds: Feeds) -> list[Array]:
        try:
            results = session.run(None, dict(feeds))
        except Exception as error:
            raise CannotRunError(str(error)) from error
        return [np.asarray(item) for result in results for item in (result if isinstance(result, list) else [result])]

    return run


def why_invalid(model: bytes) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
        return str(error)
    return None


def show(model: bytes) -> str:
    return onnx.printer.to_text(onnx.ModelProto.FromString(model))


def ends(model: bytes) -> Ends:
    graph = onnx.ModelProto.FromString(model).graph
    inputs = {v.name: [dim.dim_value or None for dim in v.type.tensor_type.shape.dim] for v in graph.input}
    made = [
        name for node in graph.node if node.op_type != "Constant" and "Seq" not in node.op_type for name in node.output
    ]
    return Ends(inputs, [value.name for value in graph.output], made)


def with_outputs(model: bytes, names: Sequence[str]) -> bytes:
    proto = onnx.ModelProto.FromString(model)
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in ends(model).outputs)
    return proto.SerializeToString()
