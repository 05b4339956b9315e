"""How time and memory grow, and how quickly a warm server answers: `python -m bench.scaling [PART...]`."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench import corpus
from bench.conformers import onnx_chain, tflite_chain
from bench.contenders import VERIFIED, measure
from bench.processes import SHAPEWRIGHT, Measurement, run_measured

_TIME_CAP_S = 500
_CHAINS = {"tflite": (tflite_chain, "ethos-u55"), "onnx": (onnx_chain, "qnn-htp")}
_COMMANDS = {
    "target": "optimize {model} -o {out} --target {target}",
    "check": "check {model} --target {target}",
    "normalize": "optimize {model} -o {out}",
    "batch": "optimize {model} -o {out} --batch 4",
    "simplify": "optimize {model} -o {out} --pass simplify",
    "compare": "compare {model} {out}",  # With the result of the command before it.
    "inspect": "inspect {model}",
}


def _on_blocks(format_name: str, blocks: int, folder: Path) -> Iterator[Measurement]:
    """One for each command."""
    build, target = _CHAINS[format_name]
    model, out = build(blocks, folder / f"{blocks}.{format_name}"), folder / f"{blocks}.out.{format_name}"
    for name, words in _COMMANDS.items():
        arguments = [word.format(model=model, out=out, target=target) for word in words.split()]
        # `check` exits with 1 when it finds a violation.
        found = run_measured([*SHAPEWRIGHT, *arguments], _TIME_CAP_S, (0, 1) if name == "check" else (0,))
        assert found is not None, f"{name} failed on {model.name}"
        yield found


def _print_growth(format_name: str, folder: Path) -> None:
    print(f"| {format_name} | Seconds, 10 blocks | 100 blocks | Ratio | Own CPU time | Memory | Own memory |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    runs = (_on_blocks(format_name, blocks, folder) for blocks in (10, 100))
    for name, small, large in zip(_COMMANDS, *runs, strict=True):
        measures = ("seconds", "own_cpu_seconds", "peak_bytes", "own_peak_bytes")
        figures = [small.seconds, large.seconds, *(getattr(large, key) / getattr(small, key) for key in measures)]
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")


def _save(graph: onnx.GraphProto, width: int, last: str, path: Path) -> Path:
    graph.input.append(helper.make_tensor_value_info("t0", TensorProto.FLOAT, ["N", width]))
    graph.output.append(helper.make_tensor_value_info(last, TensorProto.FLOAT, ["N", width]))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def _chain(nodes: int, folder: Path) -> Path:
    """One deep chain, in each block of which there is something to fold, clean and merge. Ten blocks are alike."""
    graph = onnx.GraphProto(name="chain")
    for block in range(nodes // 10):
        x, names = f"t{block}", [f"b{block}_{step}" for step in range(9)]
        graph.initializer.append(
            numpy_helper.from_array(np.array([block // 10 + 2, 3, 4, 5], np.float32), constant := f"c{block}")
        )
        steps = [("Sqrt", constant), ("Mul", x, names[0]), ("Div", names[1], constant), ("Shape", names[2])]
        steps += [("Reshape", names[2], names[3]), ("Tanh", names[4]), ("Tanh", names[4]), ("Identity", names[6])]
        steps += [("Add", names[5], names[7]), ("Sub", names[8], constant)]
        outputs = [*names, f"t{block + 1}"]
        graph.node.extend(helper.make_node(op, read, [out]) for (op, *read), out in zip(steps, outputs, strict=True))
    return _save(graph, 4, f"t{nodes // 10}", folder / "chain.onnx")


def _three_gigabytes(folder: Path) -> Path:
    graph, width, random = onnx.GraphProto(name="large"), 4096, np.random.default_rng(0)
    with (folder / "weights").open("wb") as data:
        for layer in range(48):
            weights = graph.initializer.add(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[width, width])
            weights.data_location = TensorProto.EXTERNAL
            for key, value in (("location", "weights"), ("offset", data.tell()), ("length", 4 * width**2)):
                weights.external_data.add(key=key, value=str(value))
            data.write(((random.random((width, width), np.float32) - 0.5) / 18).tobytes())
            graph.initializer.append(numpy_helper.from_array(random.random(width, np.float32), f"m{layer}"))
            graph.node.append(helper.make_node("MatMul", [f"t{layer}", f"w{layer}"], [f"p{layer}"]))
            graph.node.append(helper.make_node("Sub", [f"p{layer}", f"m{layer}"], [f"t{layer + 1}"]))
    return _save(graph, width, "t48", folder / "large.onnx")


def _run(passes: str, model: Path) -> Measurement:
    with TemporaryDirectory() as folder:
        found = measure(passes, model, Path(folder) / "out.onnx", _TIME_CAP_S)
    assert found is not None, f"{passes} failed on {model.name}"
    return found


def _median_latency(folder: Path) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("shapewright"), "serve", "--port", str(port), "--data-dir", folder]
    body = {
        "graph": json.loads((corpus.CASES / "center.graph.json").read_text()),
        "options": {"passes": ["simplify", "normalize"]},
    }
    server = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            for _ in range(300):
                with suppress(httpx.TransportError):
                    client.post("/v1/graphs/optimize", json=body)
                    break
                time.sleep(0.1)
            answers = [client.post("/v1/graphs/optimize", json=body).raise_for_status() for _ in range(100)]
    finally:
        server.terminate()
        server.wait()
    assert all(answer.json()["report"]["verification"]["verdict"] == "identical" for answer in answers)
    return median(answer.elapsed.total_seconds() for answer in answers)


def main(folder: Path, parts: list[str]) -> None:
    for format_name in _CHAINS:
        if format_name in parts:
            _print_growth(format_name, folder)
    if "server" in parts:
        print(f"A small graph JSON through a warm server: {_median_latency(folder) * 1000:.0f} ms, median of 100")
    for tool in ("simplify", f"simplify{VERIFIED}"):
        if tool in parts:
            small, large = (_run(tool, _chain(nodes, folder)) for nodes in (10_000, 100_000))
            print(
                f"{tool} on 10,000 and 100,000 nodes: {small.seconds:.1f} s and {large.seconds:.1f} s, ratio "
                f"{large.seconds / small.seconds:.1f}, peak {large.peak_bytes >> 20} MiB"
            )
    if "weights" in parts:
        heavy = _three_gigabytes(folder)
        for passes in ("normalize", "simplify"):
            found = _run(passes, heavy)
            print(f"{passes} on 3 GiB of external data: {found.seconds:.1f} s, peak {found.peak_bytes >> 20} MiB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or [*_CHAINS, "server", "simplify", f"simplify{VERIFIED}", "weights"])
