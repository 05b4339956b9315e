"""Gives a model to one tool, and what comes back to the vendor's compiler and emulator."""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.trained.devices.compiled import PLACEMENT_FILE
from bench.trained.models import Model
from bench.trained.rows import Row
from bench.trained.steps import run_step

IMPORT_ROOT = Path(__file__).parents[2]


def _device_fields(model: Model, candidate: Path, target: str, timeout: float, scratch: Path) -> dict[str, Any]:
    python = os.environ["SHAPEWRIGHT_RKNN_PYTHON"] if target == "rknn" else sys.executable
    command: list[str | Path] = [python, "-m", "bench.trained.devices", target, candidate, *model.samples]
    step = run_step(command, timeout, {"PYTHONPATH": str(IMPORT_ROOT)}, cwd=scratch)
    if not (scratch / PLACEMENT_FILE).exists():
        return {"device": step, "status": "compiler timed out" if step.exit_code is None else "compiler failed"}
    placement = json.loads((scratch / PLACEMENT_FILE).read_text())
    fields = {
        "device": step,
        "status": "whole" if placement["is_whole"] else "not whole",
        "on_cpu": placement["on_cpu"],
    }
    if step.exit_code == 0:
        results = [dict(np.load(scratch / sample.name)) for sample in model.samples]
        fields["cosine"], fields["relative_error"] = model.worst_agreement(results)
    return fields


def _reported_status(report: Path) -> str | None:
    device = json.loads(report.read_text()).get("device") if report.exists() else None
    return device["after"]["status"] if device else None


def measure(model: Model, target: str, column: str, timeout: float) -> Row:
    fields: dict[str, Any] = {"model": model.path.stem, "target": target, "column": column}
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        if column == "exported":
            return Row(**fields, **_device_fields(model, model.path, target, timeout, scratch))
        rewritten, report = scratch / "rewritten.onnx", scratch / "report.json"
        arguments: dict[str, list[str | Path]] = {
            "onnxsim": ["onnxsim", model.path, rewritten],
            "ours": ["shapewright", "optimize", model.path, "--target", target, "-o", rewritten, "--report", report],
        }
        tool = run_step([sys.executable, "-m", *arguments[column]], timeout, {"SHAPEWRIGHT_COMPILE_CACHE_BYTES": "0"})
        if tool.exit_code is None:
            return Row(**fields, tool=tool, status="tool timed out")
        fields |= {"tool": tool, "reported": _reported_status(report)}
        if not rewritten.exists():
            return Row(**fields, status="no model")
        return Row(**fields, **_device_fields(model, rewritten, target, timeout, scratch))
