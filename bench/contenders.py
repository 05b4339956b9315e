"""Simplifies one model with one tool, in a process of its own: `python -m bench.contenders TOOL MODEL OUT`."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import onnx
import psutil

PEERS = ("onnxsim", "onnxslim", "onnxoptimizer", "onnxscript")
VERIFIED = "+verify"
"""After a pass's name."""
MEMORY_CAP_BYTES = 4 << 30
TIME_CAP_S = 60


@dataclass(frozen=True)
class Measurement:
    seconds: float
    """From reading to writing, without imports."""
    peak_bytes: int


def measure(tool: str, model: Path, out: Path, time_cap_s: float = TIME_CAP_S) -> Measurement | None:
    """None if the tool fails or passes a cap. A tool is a peer, or the name of one of our passes."""
    command = [sys.executable, "-m", "bench.contenders", tool, str(model), str(out)]
    deadline = time.monotonic() + time_cap_s
    with psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=Path(__file__).parents[1]
    ) as child:
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline or child.memory_info().rss > MEMORY_CAP_BYTES:
                    child.kill()
            time.sleep(0.05)
    return None if child.returncode else Measurement(**json.loads(_result_file(out).read_text()))


def _result_file(out: Path) -> Path:
    return out.with_suffix(".measured")


def _prepare(tool: str, model: Path, out: Path) -> Callable[[], object]:
    """Imports the tool, and returns its work, with its default settings."""
    if tool not in PEERS:
        import core.formats.onnx.model
        import core.formats.onnx.run  # noqa: F401
        from core.base.files import ModelFiles
        from core.options import parse_options
        from core.pipeline import optimize

        options = parse_options({"passes": [tool.removesuffix(VERIFIED)], "verify": {"enabled": VERIFIED in tool}})
        files = ModelFiles(model, model.name)
        return lambda: optimize(files, options, out.parent, output_name=out.name, with_pictures=False)
    peer = import_module("onnxscript.optimizer" if tool == "onnxscript" else tool)
    if tool == "onnxslim":
        return lambda: peer.slim(str(model), str(out))
    if tool == "onnxsim":
        return lambda: onnx.save(peer.simplify(onnx.load(model))[0], out)
    return lambda: onnx.save(peer.optimize(onnx.load(model)), out)


def _peak_bytes(process: int | str) -> int:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(kib) << 10


def _main(tool: str, model: Path, out: Path) -> None:
    import_module("core")  # Turns onnxruntime's telemetry off, for the peers too.
    work = _prepare(tool, model, out)
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    # A forked child counts with what it does not share with this process.
    children = [(child.pid, child.memory_full_info()) for child in psutil.Process().children()]
    peak = _peak_bytes("self") + sum(_peak_bytes(pid) - (memory.rss - memory.uss) for pid, memory in children)
    _result_file(out).write_text(json.dumps({"seconds": seconds, "peak_bytes": peak}))


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
