"""The vendors' own compilers judge a profile's forecast, and what `optimize` makes from it."""

import pytest

from tests.support.compilers import ask
from tests.support.harness import CASES
from tests.support.public_models import from_the_hub, shared_model

SAME = ("identical", "close")
NPU_CASES = ["npu_broadcast_to", "npu_gather_one_index", "npu_mean_batch2"]
MOVENET = "tflite/movenet_lightning_int8.tflite"


def optimized(rewrite, path, target, **options):
    result = rewrite.checked(path, target=target, verdicts=SAME, verify={"runs": 1}, **options)
    return result, ask(target, result.path)


@pytest.mark.parametrize(
    ("target", "case"),
    [
        *(("ethos-u55", case) for case in NPU_CASES),
        ("ethos-u65", "npu_mean_batch2"),
        ("ethos-u85", "npu_gather_one_index"),
        ("litert-gpu", "gpu_rank5_inside"),
        ("litert-gpu", "gpu_silently_wrong"),
    ],
)
def test_case_is_refused_as_check_says_and_then_taken_whole(rewrite, target, case):
    path = CASES / f"{case}.tflite"
    before = ask(target, path)
    result, after = optimized(rewrite, path, target, strict=True)

    assert before.status != "whole"
    assert {violation.op for violation in result.report.violations.before} >= {found.op for found in before.refusals}
    assert result.report.violations.before
    assert after.status == "whole"


@pytest.mark.parametrize("name", ["dtln2_float", "conformer_float"])
def test_the_gpu_takes_a_real_model_whole(rewrite, name):
    assert optimized(rewrite, shared_model(f"tflite/{name}.tflite"), "litert-gpu", strict=True)[1].status == "whole"


def test_vela_keeps_less_of_movenet_on_the_cpu(rewrite):
    result, after = optimized(rewrite, shared_model(MOVENET), "ethos-u55")
    assert result.report.device.before.refused_nodes == 29
    assert result.report.device.after.refused_nodes == len(after.refusals) == 21


def test_the_suggested_cut_leaves_vela_nothing_to_refuse(rewrite):
    cut_at = rewrite.check(shared_model(MOVENET), "ethos-u55").violations.suggested_cut_at
    result, after = optimized(rewrite, shared_model(MOVENET), "ethos-u55", cut_at=cut_at, strict=True)
    assert after.status == "whole"
    assert result.ops["CONV_2D"] >= result.report.summary.ops["CONV_2D"].before


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("ppocr4_det_paddle_op12", {"x": [1, 3, 96, 128]}),
        ("ppocr_cls_paddle_op11", {"x": [1, 3, 48, 192]}),
        ("minilm", {"input_ids": [1, 128]}),
        ("smart_turn_qdq_op18", {"input_features": [1, 80, 800]}),
    ],
)
def test_qualcomms_compiler_takes_one_partition(rewrite, name, shapes):
    path = from_the_hub(name) if name == "minilm" else shared_model(f"onnx/{name}.onnx")
    _, after = optimized(rewrite, path, "qnn-htp", input_shapes=shapes, strict=True)
    assert (after.partitions, after.status) == (1, "whole")


@pytest.mark.parametrize(
    ("target", "case"),
    [("ethos-u55", "sub_int8.tflite"), ("litert-gpu", "mul_4d_by_1d.tflite"), ("qnn-htp", "sub_two_sided.onnxtxt")],
)
def test_a_model_that_the_target_takes_is_left_alone(rewrite, target, case):
    result = rewrite(CASES / case, target=target)
    assert ask(target, result.source).status == "whole"
    assert (result.report.violations.before, result.report.changes) == ([], [])
