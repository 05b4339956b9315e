"""Every pass on ONNX models converted to IR: `python -m bench.openvino_sweep [OPTIONS] [MODEL.onnx...]`.

Each result is compared with its original in the CPU plugin, apart from the product's verifier. Without arguments, it
takes the models in the optional folder `shared/corpus` beside the checkout.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench import corpus
from core.base.files import ModelFiles
from core.base.sandbox import RunError, Sandbox
from core.engine.catalog import RULES, expand
from core.formats.openvino.run import import_openvino
from core.graph.tensor import Array
from core.options import parse_options
from core.pipeline import optimize

_CORPUS = corpus.SHARED_MODELS.parent / "corpus"
_FORMS = ("unoptimized", "float32", "float16", "dynamic batch")
_EVERY_PASS = [rule.name for rule in RULES]
_PASSES = {
    "default": ["normalize"],
    "simplify": ["simplify"],
    "explicit-broadcast": ["explicit-broadcast"],
    "the others": sorted(set(_EVERY_PASS) - expand(["normalize", "simplify", "explicit-broadcast"])),
    "all": _EVERY_PASS,
}
_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
_ROUNDING = 1e-4
"""As a share of an output's largest element."""
_Feeds = dict[str, Array]


def convert(source: Path, form: str, path: Path) -> bool:
    """As `openvino.convert_model` does, without importing its telemetry. False if the model has no such form."""
    ov = import_openvino()
    offline = import_module("openvino._offline_transformations")
    model = ov.Core().read_model(source)
    if form != "unoptimized":
        offline.apply_moc_transformations(model, cf=False, smart_reshape=True)
        offline.compress_quantize_weights_transformation(model)
        offline.apply_fused_names_cleanup(model)
    if form == "dynamic batch":
        try:
            model.reshape({port: ov.PartialShape([-1, *list(port.partial_shape)[1:]]) for port in model.inputs})
        except (RuntimeError, TypeError):
            return False
    ov.save_model(model, path, compress_to_fp16=form == "float16")
    return True


def _feeds(source: Path, model: Any) -> _Feeds:
    """At the sizes that the folder's index gives."""
    index = source.with_name("index.json")
    known = json.loads(index.read_text()).get(source.name, {}) if index.exists() else {}
    listed = corpus.manifest().get(f"onnx/{source.name}", {}).get("inputs") or {}
    shapes = {name: given["shape"] for name, given in listed.items()} | known.get("input_shapes", {})
    random, feeds = np.random.default_rng(0), {}
    for port in model.inputs:
        name, dtype = port.any_name, port.element_type.to_dtype()
        shape = shapes.get(name, [dim.get_length() if dim.is_static else 1 for dim in port.partial_shape])
        low, high = known.get("integer_ranges", {}).get(name, (1, 2))
        drawn = random.standard_normal(shape) if dtype.kind == "f" else random.integers(low, high, shape)
        feeds[name] = np.asarray(listed.get(name, {}).get("value", drawn), dtype).reshape(shape)
    return feeds


@dataclass(frozen=True)
class _Results:
    in_float32: list[Array]
    by_default: list[Array]
    unfused: list[Array]
    """With quantization only simulated, in floats."""
    narrow_kernels: int
    """How many kernels with weights run in 8 bits."""


def _run(path: Path, source: Path) -> _Results:
    def outputs(compiled: Any) -> list[Array]:
        return [np.array(array, np.float64) for array in compiled(_feeds(source, compiled)).values()]

    load = partial(import_openvino().Core().compile_model, path, "CPU")
    try:
        default, in_float32 = load({}), outputs(load(_FLOAT32))
        narrow = sum(
            info["layerType"].astype(str) in ("Convolution", "FullyConnected", "MatMul")
            and info["runtimePrecision"].astype(str) in ("u8", "i8")
            for info in (kernel.rt_info for kernel in default.get_runtime_model().get_ops())
        )
        unfused = outputs(load(_FLOAT32 | {"LP_TRANSFORMS_MODE": "NO"})) if narrow else in_float32
        return _Results(in_float32, outputs(default), unfused, narrow)
    except RuntimeError as error:
        raise RunError(str(error)[-200:]) from error


def _distance(expected: list[Array], actual: list[Array]) -> float:
    if [array.shape for array in expected] != [array.shape for array in actual]:
        return np.inf
    pairs = zip(expected, actual, strict=True)
    return max(float(np.abs(a - b).max(initial=0) / np.abs(a).max(initial=1e-30)) for a, b in pairs)


def _judge(before: _Results, after: _Results) -> str:
    if (lost := before.narrow_kernels - after.narrow_kernels) > 0:
        return f"FAULT: {lost} of {before.narrow_kernels} kernels left 8 bits"
    off, off_by_default = (_distance(before.in_float32, found) for found in (after.in_float32, after.by_default))
    # The original itself moves when its quantized layers are fused, and with the defaults, which may be bf16.
    fusing, defaults = (_distance(before.in_float32, found) for found in (before.unfused, before.by_default))
    if not (off <= _ROUNDING + 2 * fusing and off_by_default <= _ROUNDING + 2 * fusing + 4 * defaults):
        return f"FAULT: off by {off:.1e} in float32, and by {off_by_default:.1e} with the defaults"
    return "equal" if off == 0 else "within rounding" if off <= _ROUNDING else "within quantization noise"


def sweep(source: Path, forms: Sequence[str], verify: bool, sandbox: Sandbox) -> Iterator[tuple[str, str, str, int]]:
    """For each form and set of passes: a title, our own finding, the product's verdict, and how much it withdrew."""
    for form in forms:
        with TemporaryDirectory() as scratch:
            original = Path(scratch) / "model.xml"
            try:
                before = sandbox.call(_run, original, source) if sandbox.call(convert, source, form, original) else None
            except (RunError, RuntimeError):
                before = None
            for title, passes in _PASSES.items() if before else ():
                assert before is not None
                (out := Path(scratch) / title).mkdir()
                options = parse_options({"passes": passes, "verify": {"enabled": verify}})
                outcome = optimize(ModelFiles(original, original.name), options, out)
                report, finding = outcome.report, "unchanged" if outcome.files else "FAULT: no model"
                if outcome.files and report.changes:
                    try:
                        finding = _judge(before, sandbox.call(_run, out / outcome.files[0], source))
                    except RunError as error:
                        finding = f"FAULT: it does not run: {error}"
                said = report.withdrawn[0].reason if report.withdrawn else verify and report.verification.reason
                name = f"{source.stem}, {form}, {title} ({len(report.changes)} changes){f' [{said}]' if said else ''}"
                yield name, finding, report.verification.verdict, len(report.withdrawn)


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs every pass on ONNX models converted to IR.")
    parser.add_argument("models", nargs="*", type=Path, default=sorted(_CORPUS.glob("*.onnx")))
    parser.add_argument("--no-verify", action="store_true", help="leave out the product's verifier")
    parser.add_argument("--form", action="append", choices=_FORMS, help="only this form of each model")
    given = parser.parse_args()
    findings: Counter[str] = Counter()
    verdicts: Counter[str] = Counter()
    withdrawals, sandbox = 0, Sandbox(can_fork=False)
    for source in given.models:
        for name, finding, verdict, withdrawn in sweep(source, given.form or _FORMS, not given.no_verify, sandbox):
            print(f"{name}: {finding}; {verdict}; {withdrawn} withdrawn", flush=True)
            findings[finding.split(":")[0]] += 1
            verdicts[verdict] += 1
            withdrawals += withdrawn
    print(f"Findings: {dict(findings)}", f"Verdicts: {dict(verdicts)}", f"Withdrawn: {withdrawals}", sep="\n")
    sys.exit(bool(findings["FAULT"]))


if __name__ == "__main__":
    from bench import openvino_sweep as importable  # Its functions must be found by name in the sandbox.

    importable.main()
