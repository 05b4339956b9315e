"""`simplify` on exporters' output, in nodes and in onnxruntime's latency: `python -m bench.exports FOLDER [NAME...]`.

The folder's `index.json` gives each model's `input_shapes`, and the `integer_ranges` of its integer inputs.
"""

import argparse
import json
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from bench.contenders import measure
from bench.simplify import OURS, count_nodes
from core.graph.tensor import Array

_PEERS = ("onnxsim", "onnxslim")
_SESSIONS = 5
"""Of each model: where its weights land in memory moves a session's time by several percent."""
_ROUNDS = 15
_SECONDS_A_TURN = 0.01


def _session(path: Path) -> Any:
    import onnxruntime  # After `core`, which turns its telemetry off.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options)


def _feeds(path: Path, entry: Mapping[str, Any]) -> dict[str, Array]:
    random, feeds = np.random.default_rng(0), {}
    for info in onnx.load(path).graph.input:
        shape, dtype = (
            entry["input_shapes"][info.name],
            onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type),
        )
        low, high = entry.get("integer_ranges", {}).get(info.name, (1, 2))
        feeds[info.name] = (random.random(shape) if dtype.kind == "f" else random.integers(low, high, shape)).astype(
            dtype
        )
    return feeds


def _seconds(session: Any, feeds: Mapping[str, Array], runs: int) -> float:
    start = time.thread_time()
    for _ in range(runs):
        session.run(None, feeds)
    return (time.thread_time() - start) / runs


def _latencies(paths: list[Path], feeds: Mapping[str, Array]) -> list[float]:
    """The models take turns. Each one's figure is the median of its sessions' best turns."""
    best = []
    for _ in range(_SESSIONS):
        sessions = list(map(_session, paths))
        runs = max(1, round(_SECONDS_A_TURN / min(_seconds(session, feeds, 2) for session in sessions)))
        best.append(np.min([[_seconds(session, feeds, runs) for session in sessions] for _ in range(_ROUNDS)], axis=0))
    return list(map(median, zip(*best, strict=True)))


def _row(path: Path, entry: Mapping[str, Any], scratch: Path) -> float:
    outputs = {tool: scratch / f"{tool}.onnx" for tool in (OURS, *_PEERS)}
    nodes = {tool: count_nodes(onnx.load(out).graph) for tool, out in outputs.items() if measure(tool, path, out)}
    ratio = nodes[OURS] / min(nodes[peer] for peer in _PEERS if peer in nodes)
    original, control, ours, onnxsim = _latencies([path, path, outputs[OURS], outputs["onnxsim"]], _feeds(path, entry))
    counts = [count_nodes(onnx.load(path).graph), *(nodes.get(tool, "fails") for tool in outputs)]
    ratios = [f"{number:.2f}" for number in (ratio, ours / original, ours / onnxsim, control / original)]
    print(f"| {' | '.join(map(str, [path.stem, *counts, *ratios]))} |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these files")
    given = parser.parse_args()
    index = json.loads((given.folder / "index.json").read_text())
    print("| Model | Nodes | Ours | onnxsim | onnxslim | Ratio | Time over the original's | Over onnxsim's | Control |")
    print("| --- |" + " ---: |" * 8)
    ratios = []
    for name in given.names or [name for name in index if name.endswith(".onnx")]:
        with TemporaryDirectory() as scratch:
            ratios.append(_row(given.folder.resolve() / name, index[name], Path(scratch)))
    print(f"\nNodes over the better peer's: geometric mean {geometric_mean(ratios):.3f}, highest {max(ratios):.2f}")


if __name__ == "__main__":
    main()
