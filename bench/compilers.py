"""Asks a vendor's own compiler what it refuses in a model: `python -m bench.compilers TARGET MODEL`.

Each question runs in a process of its own, since a compiler may crash.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
_VELA_CONFIGS = {"ethos-u55": "ethos-u55-128", "ethos-u65": "ethos-u65-256", "ethos-u85": "ethos-u85-256"}
FORMATS = {**dict.fromkeys(_VELA_CONFIGS, "tflite"), "litert-gpu": "tflite", "qnn-htp": "onnx"}
_LOG_LEVELS = ("INFO", "WARNING", "ERROR", "VERBOSE")
GPU_TOLERANCE = 0.02


@dataclass
class Answer:
    refused: dict[str, int] = field(default_factory=dict)
    """Op types that stay on the CPU. The GPU names each type once, however many nodes have it."""
    partitions: int = 0
    relative_error: float = 0.0
    """Against the CPU, where the compiled model can be run here."""
    reasons: list[str] = field(default_factory=list)
    error: str | None = None
    """Set if the compiler could not read the model, or failed without naming an op."""

    @property
    def takes_whole(self) -> bool:
        return not (self.error or self.refused) and self.partitions <= 1 and self.relative_error <= GPU_TOLERANCE


def why_missing(target: str) -> str | None:
    if target in _VELA_CONFIGS:
        return None if find_spec("ethosu") else "ethos-u-vela is not installed"
    if target == "qnn-htp":
        return None if find_spec("onnxruntime_qnn") else "onnxruntime-qnn is not installed"
    return None if os.environ.get("VK_ICD_FILENAMES") else "VK_ICD_FILENAMES names no Vulkan driver"


def ask(target: str, model: Path) -> Answer:
    command = [sys.executable, "-m", "bench.compilers", target, str(model.absolute())]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=ROOT, timeout=280)
    if done.returncode:
        return Answer(error=f"exit code {done.returncode}: {done.stderr[-300:]}")
    answer = Answer(**json.loads(done.stdout.splitlines()[-1]))
    if target == "litert-gpu" and answer.error:
        # The accelerator names what it refuses only in its log.
        named = {(op, why) for op, why in re.findall(r"^([A-Z][A-Z0-9_]+):? (.*)", done.stderr, re.MULTILINE)}
        named = {(op, why) for op, why in named if op not in _LOG_LEVELS and not re.fullmatch(r"[EWI]\d{4}", op)}
        if named:
            return Answer(dict(Counter(op for op, _ in named)), reasons=sorted(f"{op}: {why}" for op, why in named))
    return answer


def _ask_vela(target: str, model: Path, scratch: Path) -> Answer:
    from ai_edge_litert import schema_py_generated as schema

    # Vela goes by the file's ending, and succeeds even if it leaves everything on the CPU.
    (scratch / "model.tflite").symlink_to(model)
    command = [sys.executable, "-m", "ethosu.vela", "model.tflite", "--accelerator-config", _VELA_CONFIGS[target]]
    done = subprocess.run([*command, "--output-dir", "."], capture_output=True, text=True, cwd=scratch)
    log = done.stdout + done.stderr
    if done.returncode:
        return Answer(error=log[-300:])
    compiled = schema.ModelT.InitFromPackedBuf((scratch / "model_vela.tflite").read_bytes(), 0)
    builtin = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    names = [
        code.customCode.decode() if code.customCode else builtin[max(code.builtinCode, code.deprecatedBuiltinCode)]
        for code in compiled.operatorCodes or []
    ]
    left = Counter(names[op.opcodeIndex] for graph in compiled.subgraphs for op in graph.operators or [])
    partitions = left.pop("ethos-u", 0)
    return Answer(dict(left), partitions, reasons=sorted(set(re.findall(r"Reason: (.*)", log))))


def _ask_gpu(model: Path) -> Answer:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator

    def run(accelerator: Any) -> list[Any]:
        compiled = CompiledModel.from_file(str(model), hardware_accel=accelerator)
        key = compiled.get_signature_by_index(0)["key"]
        inputs, outputs = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
        random = np.random.default_rng(0)
        for buffer, info in zip(inputs, compiled.get_input_tensor_details(key).values(), strict=True):
            values = random.random(info["shape"])
            buffer.write(np.asarray(values < 0.2 if np.dtype(info["dtype"]) == np.bool_ else values, info["dtype"]))
        compiled.run_by_index(0, inputs, outputs)
        infos = compiled.get_output_tensor_details(key).values()
        return [
            buffer.read(int(np.prod(info["shape"])), np.dtype(info["dtype"])).astype(np.float64)
            for buffer, info in zip(outputs, infos, strict=True)
        ]

    try:
        on_gpu = run(HardwareAccelerator.GPU)
    except RuntimeError as error:
        return Answer(error=str(error)[-300:])
    pairs = zip(on_gpu, run(HardwareAccelerator.CPU), strict=True)
    errors = [np.abs(gpu - cpu).max() / max(np.abs(cpu).max(), 1e-6) for gpu, cpu in pairs]
    return Answer(partitions=1, relative_error=float(np.nan_to_num(np.max(errors), nan=1)))


def _ask_qnn(model: Path, scratch: Path) -> Answer:
    """Compiles offline for Hexagon v75. Each partition becomes one EPContext node."""
    import onnx
    import onnxruntime
    import onnxruntime_qnn as qnn

    onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    compiled = scratch / "compiled.onnx"
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(compiled))
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    options.add_provider_for_devices(
        devices, {"backend_path": qnn.get_qnn_htp_path(), "htp_arch": "75", "soc_model": "57"}
    )
    try:
        onnxruntime.InferenceSession(str(model), options)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        return Answer(error=str(error)[-300:])
    nodes = onnx.load(compiled if compiled.exists() else model, "protobuf", load_external_data=False).graph.node
    left = Counter(node.op_type for node in nodes if node.op_type != "Constant")
    partitions = left.pop("EPContext", 0)
    return Answer(dict(left), partitions)


def _main(target: str, model: Path) -> Answer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with TemporaryDirectory() as scratch:
        if target in _VELA_CONFIGS:
            return _ask_vela(target, model, Path(scratch))
        return _ask_gpu(model) if target == "litert-gpu" else _ask_qnn(model, Path(scratch))


if __name__ == "__main__":
    print("\n" + json.dumps(asdict(_main(sys.argv[1], Path(sys.argv[2])))))
