"""The models in tests/refusals, on which a profile and a compiler once disagreed. `index.json` has the faults."""

import json

import pytest

from tests.support.compilers import ask, asking
from tests.support.harness import REFUSALS

INDEX = json.loads((REFUSALS / "index.json").read_text())


def run(rewrite, name, target=None, **options):
    entry = INDEX[name]
    options |= asking(target or entry["targets"][0])
    return rewrite(
        REFUSALS / name, *entry.get("flags", [])[1::2], input_shapes=entry.get("input_shapes", {}), **options
    )


@pytest.mark.parametrize(("name", "target"), [(name, target) for name in INDEX for target in INDEX[name]["targets"]])
def test_no_violation_is_left_exactly_when_the_compiler_takes_the_result_whole(rewrite, name, target):
    # Rockchip's toolkit goes by the file's ending.
    result = run(rewrite, name, target, output_name=name.replace(".onnxtxt", ".onnx"))
    status = ask(target, result.path).status
    assert result.report.device.after.status == status
    assert (not result.report.violations.after) == (status == "whole")
    assert status == "whole" or not name.endswith(".tflite")


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, target) for name in INDEX if name.endswith(".tflite") for target in INDEX[name]["targets"]],
)
def test_the_profile_alone_cures_every_tflite_case(rewrite, name, target):
    assert rewrite.unverified(REFUSALS / name, target=target).report.violations.after == []


@pytest.mark.parametrize(
    ("name", "status", "ops", "words"),
    [
        ("npu_avgpool9_same.tflite", "refused", {"AVERAGE_POOL_2D"}, "kernel width: 9 out of range"),
        ("gpu_div_same_operand.tflite", "split", {"DIV"}, "identical inputs"),
        ("attention_bool_mask.onnx", "refused", {"Attention"}, "boolean attn_mask"),
        ("rknn_reciprocal.onnx", "split", {"Reciprocal"}, "rknn-toolkit2 refuses"),
        ("u55_vela_segfault.tflite", "crashed", {"STRIDED_SLICE", "MUL"}, "Segmentation fault"),
        ("gpu_pad_avgpool.tflite", "wrong", {"PAD", "AVERAGE_POOL_2D"}, "% off the CPU's"),
    ],
)
def test_the_nodes_at_fault_are_named_with_the_compilers_reason(rewrite, name, status, ops, words):
    report = rewrite.check(REFUSALS / name, **asking(INDEX[name]["targets"][0]))
    assert report.device.before.status == status
    assert {violation.op for violation in report.violations.before} == ops
    assert all(violation.node and words in violation.message for violation in report.violations.before)


@pytest.mark.parametrize(
    ("name", "op"), [("identity_gather_abort.onnx", "Gather"), ("rmsnorm_reciprocal.onnx", "Reciprocal")]
)
def test_a_failure_that_takes_several_nodes_is_narrowed_to_them(rewrite, name, op):
    report = rewrite.check(REFUSALS / name, **asking("qnn-htp"))
    assert op in {violation.op for violation in report.violations.before}
    assert report.device.before.refused_nodes <= 8


@pytest.mark.parametrize(
    ("name", "pass_name"),
    [
        ("gelu_then_conv.onnx", "fuse-scale-and-bias"),
        ("gpu_simplify_makes_same_operand.tflite", "merge-duplicate-nodes"),
    ],
)
def test_a_change_that_harms_is_left_out(rewrite, name, pass_name):
    result = run(rewrite, name, strict=True)
    assert result.failure is None
    assert result.changes(pass_name) == []
    assert result.report.device.after.status == "whole"


@pytest.mark.parametrize("name", ["erf_halved_first_float.onnx", "npu_shape_false_alarm.tflite", "rknn_abs.onnx"])
def test_what_the_compiler_takes_is_not_cured(rewrite, name):
    report = run(rewrite, name).report
    assert (report.violations.before, report.changes) == ([], [])


def test_one_run_infers_the_shapes_that_folding_reveals(rewrite):
    result = rewrite(REFUSALS / "pad_pin.onnx", target="qnn-htp", input_shapes=INDEX["pad_pin.onnx"]["input_shapes"])
    assert (result.report.violations.before, result.report.violations.after) == ([], [])


def test_vela_gives_its_estimates(rewrite):
    state = run(rewrite, "npu_shape_false_alarm.tflite").report.device.after
    assert state.partitions == 1
    assert state.cycles > 0 and state.memory_bytes > 0
