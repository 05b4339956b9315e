"""`simplify` beside its peers, as whole commands.

`python -m bench.simplify RESULTS.json [MODEL...] [--chart FILE.svg]`.

Models that RESULTS.json already has are not measured again, so a long run can be made in parts.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from bench import corpus
from bench.contenders import PEERS, VERIFIED, measure

OURS = "simplify"
_COMPARED = (OURS, OURS + VERIFIED, "onnxsim")
"""These take five turns each, and the best counts."""
Results = dict[str, dict[str, Any]]


def count_nodes(graph: onnx.GraphProto) -> int:
    """With subgraphs, and without constants."""
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(count_nodes, bodies))


def _size(path: Path) -> dict[str, int]:
    return {"nodes": count_nodes(onnx.load(path).graph), "bytes": path.stat().st_size}


def _measure_all(name: str) -> dict[str, Any]:
    path = corpus.download(name)
    row: dict[str, Any] = {"original": _size(path)}
    for tool in (*_COMPARED * 5, *(peer for peer in PEERS if peer not in _COMPARED)):
        with TemporaryDirectory() as folder:
            out = Path(folder) / "out.onnx"
            found = measure(tool, path, out)
            if not row.get(tool) or (found and found.seconds < row[tool]["seconds"]):
                row[tool] = found and vars(found) | _size(out)
    return row


def _node_ratio(row: dict[str, Any]) -> float:
    return float(row[OURS]["nodes"] / min(row[peer]["nodes"] for peer in PEERS if row[peer]))


def _print(results: Results) -> None:
    print("| Model | Tool | Nodes | MB | Seconds | Peak MiB |\n| --- | --- | ---: | ---: | ---: | ---: |")
    for name, row in results.items():
        for tool, found in row.items():
            cells = (
                ["failed or capped", "", "", ""]
                if found is None
                else [f"{found['nodes']:,}", f"{found['bytes'] / 1e6:.2f}"]
            )
            if found:
                cells += (
                    [f"{found['seconds']:.2f}", f"{found['peak_bytes'] >> 20:,}"] if tool != "original" else ["", ""]
                )
            print(f"| {name if tool == 'original' else ''} | {tool} | {' | '.join(cells)} |")
    ratios = {name: round(_node_ratio(row), 3) for name, row in results.items()}
    print(f"\nNodes over the best peer's: {ratios}, geometric mean {geometric_mean(ratios.values()):.3f}")
    print(f"Largest file growth: {max(row[OURS]['bytes'] / row['original']['bytes'] for row in results.values()):.3f}")
    large = {name: row for name, row in results.items() if row["onnxsim"]}
    for tool in (OURS, OURS + VERIFIED):
        speeds = {name: round(row["onnxsim"]["seconds"] / row[tool]["seconds"], 1) for name, row in large.items()}
        print(f"Times as fast as onnxsim, {tool}: {speeds}")


def _chart(results: Results, path: Path) -> None:
    from matplotlib import figure, rcParams

    rcParams["svg.fonttype"] = "none"
    names, tools = [name for name in corpus.ON_THE_HUB if name in results], (OURS, *PEERS)
    chart = figure.Figure(figsize=(11, 3.2), layout="constrained")
    measures = (("nodes", 1, "Nodes left"), ("seconds", 1, "Seconds"), ("peak_bytes", 2**20, "Peak memory, MiB"))
    for axes, (key, unit, title) in zip(chart.subplots(1, 3), measures, strict=True):
        for place, tool in enumerate(tools):
            bars = [
                (i + (place - 2) * 0.17, results[n][tool][key] / unit) for i, n in enumerate(names) if results[n][tool]
            ]
            colour = "#1f6feb" if tool == OURS else str(0.25 + 0.14 * place)
            axes.bar(*zip(*bars, strict=True), 0.16, color=colour, label="Shapewright" if tool == OURS else tool)
        axes.set(title=title, xticks=range(len(names)), xticklabels=names)
        axes.spines[["top", "right"]].set_visible(False)
    chart.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    chart.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("models", nargs="*", default=list(corpus.ON_THE_HUB))
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    measured: Results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    for model in arguments.models:
        measured[model] = measured.get(model) or _measure_all(model)
        arguments.results.write_text(json.dumps(measured))
    _print(measured)
    if arguments.chart:
        _chart(measured, arguments.chart)
