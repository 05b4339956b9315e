"""Compiles for RK3588 in float16, and runs on Rockchip's simulator."""

import ctypes
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
from rknn.api import RKNN

from bench.trained.devices.compiled import Compiled, Tensors

LAYER_ROW = re.compile(r"\] \d+ +(\w+) +\w+ +(NPU|CPU|GPU) ")
MISSING_OP = re.compile(r"No lowering found for: .*node type = (\w+)")
FREE_ON_CPU = ("InputOperator", "OutputOperator", "Reshape")


@contextmanager
def _output_into(log: Path) -> Iterator[None]:
    """The toolkit prints from C too, so the file descriptors are redirected."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("w") as stream:
        for descriptor in saved:
            os.dup2(stream.fileno(), descriptor)
        try:
            yield
        finally:
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)


def _names(model: Path) -> tuple[list[str], list[str]]:
    graph = onnx.load(str(model), load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    # The toolkit drops an input that nothing reads, and takes the others by position.
    read = {name for node in graph.node for name in node.input} - weights
    return [value.name for value in graph.input if value.name in read], [value.name for value in graph.output]


def compile_model(model: Path) -> Compiled:
    input_names, output_names = _names(model)
    log = Path("build.log")
    with _output_into(log):
        toolkit = RKNN(verbose=True)  # Only the verbose log says where each layer runs.
        toolkit.config(target_platform="rk3588")
        has_failed = toolkit.load_onnx(model=str(model)) or toolkit.build(do_quantization=False)
    text = re.sub(r"\x1b\[[0-9;]*m", "", log.read_text(errors="replace"))
    layers = LAYER_ROW.findall(text)
    if has_failed or not layers:
        raise RuntimeError("The toolkit could not build the model.")
    on_cpu = Counter(op for op, place in layers if place != "NPU" and op not in FREE_ON_CPU)
    on_cpu |= Counter(MISSING_OP.findall(text))

    def run(samples: list[Tensors]) -> list[Tensors]:
        if toolkit.init_runtime():
            raise RuntimeError("The simulator did not start.")
        layouts = ["nchw"] * len(input_names)
        results = [toolkit.inference([sample[name] for name in input_names], data_format=layouts) for sample in samples]
        return [dict(zip(output_names, outputs, strict=True)) for outputs in results]

    return Compiled(not on_cpu, dict(on_cpu), run)
