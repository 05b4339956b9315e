"""Rockchip's rknn-toolkit2, building in float16. `child.py` runs this."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module, metadata
from itertools import groupby
from pathlib import Path
from typing import Any

# Only the verbose log tells where a layer runs. A row has its op, place, cycles, and `Op:name` at the end.
_LAYER = re.compile(r"\] \d+ +(\w+) +\w+ +(NPU|CPU|GPU) .*? \d+/\d+/(\d+) +(?:[\d./%\-]+ +)*(?:\w+:)?(.*?) *$", re.M)
_LACKING = re.compile(r"No lowering found for: (.*), node type = (\w+)")
_MEMORY = re.compile(r"Total (?:Internal|Weight) Memory Size: ([\d.e+]+)KB")
_MOVE_NO_DATA = ("InputOperator", "OutputOperator", "Reshape")


def load() -> str:
    import_module("rknn.api")
    return metadata.version("rknn-toolkit2")


def ask(model: Path, question: dict[str, Any], log: Callable[[], str]) -> dict[str, Any]:
    from rknn.api import RKNN

    try:
        toolkit = RKNN(verbose=True)
        toolkit.config(target_platform=question["chip"])
        failed = toolkit.load_onnx(model=str(model)) or toolkit.build(do_quantization=False)
    except Exception as error:  # The toolkit raises plain errors of many kinds, with a traceback as their text.
        return {"error": (str(error).strip().splitlines() or [type(error).__name__])[-1]}
    text = log()
    layers = _LAYER.findall(text)
    if failed or not layers:
        complaints = re.findall(r"^E (?:RKNN: \[.*?\] )?(.*)", text, re.M)
        return {"error": " ".join(complaints[-2:]) or "The toolkit built nothing."}
    working = [layer for layer in layers if layer[0] not in _MOVE_NO_DATA]
    refused = {name: (op, f"It runs on the {place}.") for op, place, _, name in working if place != "NPU"}
    refused.update({name: (op, "No lowering found.") for name, op in _LACKING.findall(text)})
    return {
        "partitions": sum(place == "NPU" for place, _ in groupby(place for _, place, _, _ in working)),
        # A layer is named after its node, or after its output if the node has no name.
        "refusals": [{"op": op, "reason": why, "node": name, "tensor": name} for name, (op, why) in refused.items()],
        "cycles": sum(int(cycles) for _, _, cycles, _ in layers),
        "memory_bytes": round(1024 * sum(map(float, _MEMORY.findall(text)[-2:]))),
    }
