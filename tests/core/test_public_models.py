"""Real models from real exporters."""

import subprocess
import sys

import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS
from tests.support.public_models import from_the_hub, shared_model, shared_models, working_inputs

each_shared_model = pytest.mark.parametrize("name", shared_models("onnx"))


@each_shared_model
def test_shared_model_is_normalized(rewrite, name):
    result = rewrite.checked(shared_model(name))

    assert result.ops["Sub"] == 0
    oracle.assert_report_is_complete(onnx.load(result.source), result.onnx, result.report)
    if "op6" not in name:
        skipped = {skip.node for skip in result.report.skipped}
        assert set(oracle.rank_mismatches(result.onnx, working_inputs(name))) <= skipped
        assert not skipped or "affine_grid" in name  # Some of its ranks depend on the data.


@each_shared_model
def test_shared_model_is_broadcast_explicitly(rewrite, name):
    # Silero's branches have powers of unknown rank. Stretching one may round otherwise, and cannot be run alone.
    unchecked = ["*stft/Pow*"] * ("nested_if" in name)
    result = rewrite.checked(shared_model(name), *EVERY_BROADCAST_PASS, keep=unchecked, verify={"runs": 1})
    if "op6" not in name:
        skipped = {skip.node for skip in result.report.skipped}
        assert set(oracle.implicit_broadcasts(result.onnx, working_inputs(name))) <= skipped


@each_shared_model
def test_shared_model_comes_back_equal_when_no_pass_runs(rewrite, name):
    result = rewrite.unverified(shared_model(name), passes=[])
    assert result.onnx == onnx.load(result.source)


@pytest.mark.parametrize(
    ("name", "mismatches", "subs"), [("minilm", 114, 14), ("piper", 421, 144), ("kokoro", 377, 68)]
)
def test_large_model_has_nothing_left_undecided(rewrite, name, mismatches, subs):
    result = rewrite.checked(from_the_hub(name), verify={"runs": 2})

    assert result.report.skipped == []
    assert len(result.changes("apply-new-shapes")) == mismatches
    assert len(result.changes("decompose-sub")) == subs
    assert result.ops["Sub"] == 0
    assert result.report.verification.inner_tensors >= mismatches


def test_weights_stay_out_of_memory(tmp_path):
    model = from_the_hub("kokoro")
    # A process's high-water mark starts at its parent's size, so the measured one is a grandchild.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", "from app.cli.main import cli; cli()", "optimize", model, "--no-verify"]
    peak = int(subprocess.check_output([sys.executable, "-c", measure, *command, "-o", tmp_path / "out.onnx"]))
    assert peak * (1 if sys.platform == "darwin" else 1024) < model.stat().st_size
