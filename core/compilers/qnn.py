"""Qualcomm's compiler for the Hexagon HTP, through onnxruntime. It needs no device. `child.py` runs this."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

_CHIPS = {"hexagon-v75": {"htp_arch": "75", "soc_model": "57"}}
_VERBOSE = 0
_VALIDATION = re.compile(
    r"(?:with (error code \d+)\s+.*)?Validation FAILED.*\n((?:\tOperator type: .*\n)+)\tREASON : (.*)"
)


def load() -> str:
    for name in ("onnx", "onnxruntime", "onnxruntime_qnn"):
        import_module(name)
    return metadata.version("onnxruntime-qnn")


def ask(model: Path, question: dict[str, Any], log: Callable[[], str]) -> dict[str, Any]:
    import onnx
    import onnxruntime
    import onnxruntime_qnn as qnn

    onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    compiled = Path("compiled.onnx").absolute()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _VERBOSE  # Only then does it say why it refuses a node.
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(compiled))
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), **_CHIPS[question["chip"]]})
    try:
        onnxruntime.InferenceSession(str(model), options)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        return {
            "error": re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error).replace(str(model), "the model"))
        }
    # Each partition has become one EPContext node. If there is none, no file is written.
    graph = onnx.load(compiled if compiled.exists() else model, "protobuf", load_external_data=False).graph
    reasons = _reasons(log())
    inputs, outputs = {value.name for value in graph.input}, {value.name for value in graph.output}
    refusals = [
        {
            "op": node.op_type,
            "node": node.name or None,
            "tensor": next(filter(None, node.output), None),
            "reason": " Or: ".join(reasons.get((node.op_type, node.name), ())),
        }
        for node in graph.node
        if node.op_type not in ("Constant", "EPContext")
        # It always leaves the quantizing of inputs and outputs to the CPU.
        and not (node.op_type == "QuantizeLinear" and node.input[0] in inputs)
        and not (node.op_type == "DequantizeLinear" and node.output[0] in outputs)
    ]
    return {"partitions": sum(node.op_type == "EPContext" for node in graph.node), "refusals": refusals}


def _reasons(log: str) -> dict[tuple[str, str], dict[str, None]]:
    """By op and node name. Nodes without names share an entry."""
    found: dict[tuple[str, str], dict[str, None]] = {}
    for code, nodes, reason in _VALIDATION.findall(log):
        words = f"{reason.rstrip('.')} (the HTP's validation gives {code})" if code else reason
        for op, name in re.findall(r"Operator type: (\w+) Node name: (.*) Node index", nodes):
            found.setdefault((op, name), {})[words] = None
    return found
