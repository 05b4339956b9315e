"""What must stay out of which process."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("app.main", {"onnx", "onnxruntime", "core.pipeline"}),
        ("app.cli.main", {"onnx", "onnxruntime", "numpy", "fastapi", "uvicorn", "httpx"}),
    ],
)
def test_import_is_light(module, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert module in loaded.split()
    assert unwanted.isdisjoint(loaded.split())


@pytest.mark.parametrize(
    ("name", "of_other_formats"),
    [("classifier.onnx", {"ai_edge_litert", "flatbuffers"}), ("conformer_int8.tflite", {"onnx"})],
)
def test_a_plain_run_imports_only_what_it_needs(name, of_other_formats, tmp_path):
    model = Path(__file__).parents[2] / "examples" / name
    flags = ["-o", tmp_path / name, "--pass", "simplify", "--no-verify"]
    command = [sys.executable, "-X", "importtime", "-m", "shapewright", "optimize", model, *flags]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "core.pipeline" in loaded
    assert not loaded & {"httpx", "jinja2", "pydantic_settings", "onnxruntime", "openvino", "lxml", *of_other_formats}
