"""Compiles a model with Vela. `child.py` runs this."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

_REASON = re.compile(r"operator: (\w+), ofm: '(.*)'\s*\n\s*Reason: (.*(?:\n[ \t]+\S.*)*)")


def load() -> str:
    import_module("ethosu.vela.vela")
    return metadata.version("ethos-u-vela")


def ask(model: Path, question: dict[str, Any], log: Callable[[], str]) -> dict[str, Any]:
    from ethosu.vela import vela

    Path("model.tflite").symlink_to(model)  # Vela goes by the file's ending.
    try:
        failed = vela.main(["model.tflite", "--accelerator-config", question["chip"], "--output-dir", "."])
    except SystemExit as error:
        failed = error.code
    if failed or not Path("model_vela.tflite").exists():
        return {"error": " ".join(log().strip().splitlines()[-2:]) or "Vela wrote no model."}
    # Vela also succeeds when it leaves everything on the CPU, so the verdict is read from the model that it wrote.
    reasons = {refusal["tensor"]: refusal["reason"] for refusal in refusals_in(log())}
    left = _operators(Path("model_vela.tflite"))
    refusals = [
        {"op": op, "tensor": next(iter(outputs), None), "reason": _reason(outputs, reasons)}
        for op, outputs in left
        if op != "ethos-u"
    ]
    return {"partitions": len(left) - len(refusals), "refusals": refusals, **_estimates()}


def refusals_in(log: str) -> list[dict[str, str]]:
    return [{"op": op, "tensor": tensor, "reason": " ".join(why.split())} for op, tensor, why in _REASON.findall(log)]


def _reason(outputs: list[str], reasons: dict[str, str]) -> str:
    """Vela judges an op apart from its fused activation, and then calls the op's result NAME_act."""
    return next((reasons[name] for output in outputs for name in (output, f"{output}_act") if name in reasons), "")


def _operators(path: Path) -> list[tuple[str, list[str]]]:
    """Each operator's type, and the names of its outputs."""
    from ethosu.vela.tflite.BuiltinOperator import BuiltinOperator
    from ethosu.vela.tflite.Model import Model

    model = Model.GetRootAsModel(path.read_bytes(), 0)
    builtin = {code: name for name, code in vars(BuiltinOperator).items() if name.isupper()}
    found = []
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            code = model.OperatorCodes(operator.OpcodeIndex())
            op = _text(code.CustomCode()) or builtin.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "?")
            outputs = map(operator.Outputs, range(operator.OutputsLength()))
            found.append((op, [_text(graph.Tensors(index).Name()) for index in outputs]))
    return found


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _estimates() -> dict[str, int]:
    for path in Path().glob("*_summary_*.csv"):
        for row in csv.DictReader(path.read_text("utf-8").splitlines()):
            kibibytes = sum(float(row.get(f"{memory}_memory_used") or 0) for memory in ("sram", "dram"))
            return {"cycles": round(float(row["cycles_total"])), "memory_bytes": round(1024 * kibibytes)}
    return {}
