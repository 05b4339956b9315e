"""The models in tests/wrong, each of which a rule once got wrong. `index.json` has the flags and the fault."""

import json
from pathlib import Path

import pytest

from core.checks.equivalence import sizes
from core.engine.jumps import JumpFinder
from tests.support import reverted_formats, reverted_onnx
from tests.support.harness import CASES

WRONG = CASES.parent / "wrong"
INDEX = json.loads((WRONG / "index.json").read_text())


def see_no_jumps(monkeypatch):
    monkeypatch.setattr(JumpFinder, "jump_after", lambda self, value: None)


REVERTED = {
    **reverted_onnx.REVERTED,
    **reverted_formats.REVERTED,
    "merge_after_flatten.onnxtxt": see_no_jumps,
    "div_pad_floor.tflite": see_no_jumps,
}


def run(rewrite, name):
    match INDEX[name]["flags"]:
        case ["--pass", pass_name]:
            return rewrite(WRONG / name, pass_name, strict=True)
        case ["--opset", opset]:
            return rewrite(WRONG / name, opset=int(opset), strict=True)
    return rewrite(WRONG / name, strict=True)


@pytest.mark.parametrize("name", INDEX)
def test_comes_out_right_with_nothing_withdrawn(rewrite, name):
    result = run(rewrite, name)
    assert (result.failure, result.report.withdrawn) == (None, [])


@pytest.mark.parametrize("name", REVERTED)
def test_the_verifier_catches_the_fault_by_itself(rewrite, monkeypatch, name):
    REVERTED[name](monkeypatch)
    result = run(rewrite, name)
    if "--opset" in INDEX[name]["flags"]:  # What the user asked for cannot be taken back.
        assert (result.verdict, result.path) == ("different", None)
        assert result.report.verification.fault.pass_name == "raise-opset"
    elif name == "qdq_chain.xml":  # This fault was the verifier's own: it refused a result that was right.
        # Without VNNI, OpenVINO's int8 kernels can saturate, and the two models then really differ.
        has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
        assert (result.verdict, result.report.withdrawn) == ("close", []) or (not has_vnni and result.path)
    else:
        assert result.report.withdrawn
        assert result.verdict in ("identical", "close")


def test_a_mask_of_past_and_new_tokens_is_what_lets_a_decoder_run(rewrite, monkeypatch):
    monkeypatch.setattr(sizes, "_WITH_A_TOTAL", ())
    assert run(rewrite, "kv_mask.xml").verdict == "inconclusive"
