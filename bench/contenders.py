"""The commands that simplify a model: ours and its peers', each with its default settings."""

import sys
from pathlib import Path

from bench.processes import SHAPEWRIGHT, TIME_CAP_S, Measurement, run_measured

# The shortest script that does the work. The peers' own commands also print statistics, which takes them longer.
_SCRIPTS = {
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(onnx.load(model))[0], out)",
    "onnxslim": "import onnxslim; onnxslim.slim(model, out)",
    "onnxoptimizer": "import onnx, onnxoptimizer; onnx.save(onnxoptimizer.optimize(onnx.load(model)), out)",
    "onnxscript": "import onnx; from onnxscript import optimizer; onnx.save(optimizer.optimize(onnx.load(model)), out)",
}
PEERS = tuple(_SCRIPTS)
VERIFIED = "+verify"
"""After a pass's name."""


def measure(tool: str, model: Path, out: Path, time_cap_s: float = TIME_CAP_S) -> Measurement | None:
    """None if the tool fails or passes a cap. A tool is a peer, or the name of one of our passes."""
    if tool in _SCRIPTS:
        script = f"import sys; model, out = sys.argv[1:]; {_SCRIPTS[tool]}"
        return run_measured([sys.executable, "-c", script, model, out], time_cap_s)
    flags = ["--pass", tool.removesuffix(VERIFIED), *([] if tool.endswith(VERIFIED) else ["--no-verify"])]
    return run_measured([*SHAPEWRIGHT, "optimize", model, "-o", out, *flags], time_cap_s)
