"""What must stay out of which process."""

import subprocess
import sys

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
