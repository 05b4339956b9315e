"""LiteRT's GPU accelerator. What it compiles is also run, as it can be silently wrong. `child.py` runs this."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

_REFUSED = re.compile(r"not supported by GPU delegate:\n(.*?)^(\d+|No) operations will run", re.M | re.S)
_COMPLAINT = re.compile(r"^(?:ERROR:|E\d{4} [^\]]*\]) (?!\[)(.+)", re.M)


def load() -> str:
    import_module("ai_edge_litert.compiled_model")
    return metadata.version("ai-edge-litert")


def probe(log: Callable[[], str]) -> dict[str, Any]:
    """Without a driver that works, every model fails. So one that cannot fail is tried first."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    relu = schema.BuiltinOperator.RELU
    tensors = [schema.TensorT(shape=[1, 4], name=name) for name in ("x", "y")]
    graph = schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[schema.OperatorT(inputs=[0], outputs=[1])])
    model = schema.ModelT(3, [schema.OperatorCodeT(relu, builtinCode=relu)], [graph], buffers=[schema.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path("relu.tflite").write_bytes(builder.Output())
    works = ask(Path("relu.tflite"), {}, log).get("relative_error", 1) < 0.01
    return {} if works else {"error": "it finds no Vulkan driver that it can use"}


def ask(model: Path, question: dict[str, Any], log: Callable[[], str]) -> dict[str, Any]:
    import numpy as np
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator

    try:
        on_gpu = CompiledModel.from_file(str(model), hardware_accel=HardwareAccelerator.GPU)
        inputs = on_gpu.get_input_tensor_details(on_gpu.get_signature_by_index(0)["key"]).values()
        feeds = [_plain_inputs(inputs), *(_given_inputs(inputs, path) for path in question.get("samples", ()))]
        # Integers are indices or quantized values. Only the 8-bit ones are safe at any value.
        full_range = (
            [_full_range_inputs(inputs)] if any(detail["dtype"] in ("int8", "uint8") for detail in inputs) else []
        )
        results = [_run(on_gpu, feed) for feed in feeds + full_range]
    except RuntimeError as error:
        return _refusal(log(), error)
    try:
        on_cpu = CompiledModel.from_file(str(model), hardware_accel=HardwareAccelerator.CPU)
        expected = [_run(on_cpu, feed) for feed in feeds + full_range]
    except RuntimeError:
        return {"error": "It compiles, but does not run on the CPU, so its results cannot be checked."}
    with np.errstate(all="ignore"):
        errors = [max(map(_relative_error, got, wanted), default=0) for got, wanted in zip(results, expected)]
    return {
        "partitions": 1,
        "relative_error": max(errors[: len(feeds)]),
        "full_range_error": errors[-1] if full_range else None,
    }


def _refusal(log: str, error: RuntimeError) -> dict[str, Any]:
    """Only the log names what is refused: one line for each op type and reason, however many nodes share it."""
    refusals, partitions = [], 0
    for lines, on_gpu in _REFUSED.findall(log):
        refusals += [{"op": op, "reason": why} for op, why in re.findall(r"^(\w[\w ]*): (.*)", lines, re.M)]
        partitions += on_gpu != "No"
    if refusals:
        return {"partitions": partitions, "refusals": refusals}
    return {"error": next(iter(_COMPLAINT.findall(log)), str(error).rpartition("└")[2])}


def _plain_inputs(details: Any) -> list[Any]:
    """Floats from 0 to 1, masks that are mostly false, and integers of 0, which is a valid index."""
    import numpy as np

    random = np.random.default_rng(0)
    drawn = [(random.random(detail["shape"]), np.dtype(detail["dtype"])) for detail in details]
    return [np.asarray(values < 0.2 if dtype.kind == "b" else values, dtype) for values, dtype in drawn]


def _full_range_inputs(details: Any) -> list[Any]:
    import numpy as np

    random = np.random.default_rng(0)
    return [
        random.integers(0, 256, plain.shape, np.uint8).view(plain.dtype) if plain.dtype.name.endswith("int8") else plain
        for plain in _plain_inputs(details)
    ]


def _given_inputs(details: Any, path: str) -> list[Any]:
    """The arrays in the file, by tensor name. An input that is not among them gets plain values."""
    import numpy as np

    with np.load(path) as file:
        given = {name: file[f"arr_{place}"] for place, name in enumerate(file["names"])}
    pairs = [(given.get(d["name"], plain), plain) for d, plain in zip(details, _plain_inputs(details))]
    return [array if array.size == plain.size else plain for array, plain in pairs]


def _run(compiled: Any, feed: list[Any]) -> list[Any]:
    import numpy as np

    inputs, outputs = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    for buffer, values in zip(inputs, feed):
        buffer.write(values)
    compiled.run_by_index(0, inputs, outputs)
    details = compiled.get_output_tensor_details(compiled.get_signature_by_index(0)["key"]).values()
    results = [b.read(int(np.prod(d["shape"])), np.dtype(d["dtype"])) for b, d in zip(outputs, details)]
    # An index flips on the last bit of a near tie, so it is judged only where there is nothing else.
    judged = [result for result in results if result.dtype not in (np.int32, np.int64)] or results
    return [result.astype(np.float64) for result in judged]


def _relative_error(got: Any, wanted: Any) -> float:
    """Where the CPU's own result is not finite, there is nothing to compare with."""
    import numpy as np

    finite = np.isfinite(wanted)
    error = np.abs(got - wanted)[finite].max(initial=0) / max(np.abs(wanted[finite]).max(initial=0), 1e-6)
    return float(error) if np.isfinite(error) else 1.0
