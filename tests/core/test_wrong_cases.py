"""The models in tests/wrong, each of which a rule once got wrong. `index.json` has the flags and the fault."""

import json

import pytest

from core.engine.jumps import JumpFinder
from core.formats.onnx import nodes, opset
from tests.support.harness import WRONG

INDEX = json.loads((WRONG / "index.json").read_text())


def run(rewrite, name):
    match INDEX[name]["flags"]:
        case ["--pass", pass_name]:
            return rewrite(WRONG / name, pass_name, strict=True)
        case ["--opset", version]:
            return rewrite(WRONG / name, opset=int(version), strict=True)
    return rewrite(WRONG / name, strict=True)


@pytest.mark.parametrize("name", INDEX)
def test_comes_out_right_with_nothing_withdrawn(rewrite, name):
    result = run(rewrite, name)
    assert (result.failure, result.report.withdrawn) == (None, [])


@pytest.mark.parametrize("name", ["merge_after_flatten.onnxtxt", "div_pad_floor.tflite"])
def test_the_verifier_catches_a_jump_that_the_look_ahead_misses(rewrite, monkeypatch, name):
    monkeypatch.setattr(JumpFinder, "jump_after", lambda self, value: None)
    result = run(rewrite, name)
    assert result.report.withdrawn
    assert result.verdict in ("identical", "close")


def test_a_wrong_move_to_the_opset_that_the_user_asked_for_is_not_delivered(rewrite, monkeypatch):
    monkeypatch.setattr(nodes, "schema_fault", lambda node, inference: None)
    monkeypatch.setattr(opset, "retyped", lambda inputs, op, version: inputs)
    result = run(rewrite, "pad_double_opset.onnxtxt")
    assert (result.verdict, result.path) == ("different", None)
    assert result.report.verification.fault.pass_name == "raise-opset"


def test_a_decoder_with_a_mask_of_past_and_new_tokens_is_run(rewrite):
    assert run(rewrite, "kv_mask.xml").verdict in ("identical", "close")
