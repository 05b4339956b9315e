"""Small forms of what goes wrong in trained models on a device that computes in float16."""

import numpy as np
import pytest

from bench.examples.models import content_of
from core.base.files import ModelFiles
from core.engine.rule import Example
from core.pipeline import inspect
from tests.support.compilers import asking
from tests.support.harness import FAULTS

SHAPE = (1, 8, 64)
NORMS = {
    "rms": "x[1, 8, 64] * (1 / sqrt(mean(x * x, [-1]) + 1e-5)) * w[64]",
    "rms over rows": "x[1, 8, 64] / sqrt(mean(x * x, [1]) + 1e-5)",
    "layer": "d = x[1, 8, 64] - mean(x, [-1]); d / sqrt(mean(d * d, [-1]) + 1e-5) * w[64] + w2[64]",
    "variance": "m = mean(x[1, 8, 64], [-1]); (x - m) / sqrt(maximum(mean(x * x, [-1]) - m * m, 0) + 1e-5)",
    "l2": "x[1, 8, 64] / Clip(ReduceL2(x, axes=[-1]), 1e-12)",
    "l2 op": "L2_NORMALIZATION(x[1, 8, 64])",
    "keras": "m = mean(x[1, 8, 64], [-1]); r = RSQRT(mean(squared_difference(x, m), [-1]) + 1e-3); x * r - m * r",
    "softmax": "e = exp(x[1, 8, 64] * 0.02); e / ReduceSum(e, [-1])",
}
_OF_ONNX = ("rms", "rms over rows", "layer", "variance", "l2", "softmax")
_OF_TFLITE = ("rms", "layer", "variance", "l2 op", "keras")


def spelt(text, target):
    return content_of(Example(text), "tflite" if target == "litert-gpu" else "onnx")


def input_of(result):
    return inspect(ModelFiles(result.source, "model")).inputs[0].name


def state_on(rewrite, path, target, sample):
    """How the device takes the file as it is."""
    return rewrite(path, samples=[sample], max_compiles=0, **asking(target)).report.device.before


@pytest.mark.parametrize(
    ("target", "norm"),
    [
        *(("qnn-htp", norm) for norm in _OF_ONNX),
        *(("litert-gpu", norm) for norm in _OF_TFLITE),
        *(("rknn", norm) for norm in ("rms", "variance")),
    ],
)
def test_a_norm_is_right_on_large_inputs_that_were_never_given(rewrite, target, norm):
    result = rewrite(spelt(NORMS[norm], target), strict=True, **asking(target))
    large = {input_of(result): np.random.default_rng(1).normal(0, 300, SHAPE)}
    assert (result.failure, result.verdict, result.report.device.float16_overflows) == (None, "close", [])
    assert state_on(rewrite, result.path, target, large).relative_error < 0.005


def test_rms_overflow_needs_no_sample(rewrite):
    result = rewrite(FAULTS / "rms_overflow.onnx", strict=True, **asking("qnn-htp"))
    state = state_on(rewrite, result.path, "qnn-htp", dict(np.load(FAULTS / "rms_overflow.npz")))
    assert (result.ops, state.status, state.cosine_similarity > 0.9999) == ({"RMSNormalization": 1}, "whole", True)


@pytest.mark.parametrize("target", ["qnn-htp", "rknn"])
def test_a_residual_stream_that_outgrows_float16_is_scaled_down(rewrite, target):
    stream = "s = x[1, 8, 64] + MatMul(relu(MatMul(x, w[64, 64] * 100)), w2[64, 64] * 100); "
    result = rewrite(spelt(stream + "s / sqrt(mean(s**2, [-1]) + 1e-6)", target), "fold", strict=True, **asking(target))
    assert (result.failure, bool(result.changes("rescale-activation"))) == (None, True)
    assert result.report.device.after.relative_error < 0.005


@pytest.mark.parametrize("rows", ["w[1, 32, 64]", "y[1, 32, 64]"])
def test_position_embeddings_in_a_batch_are_right_on_the_htp(rewrite, rows):
    model = spelt(f"LayerNormalization(tanh(x[3, 32, 64]) + {rows}, w1[64], w2[64])", "qnn-htp")
    result = rewrite(model, **asking("qnn-htp"))
    device = result.report.device
    assert (device.before.status, device.after.status, result.verdict) == ("wrong", "whole", "identical")


def test_a_mask_that_does_no_harm_gets_no_warning(rewrite):
    report = rewrite(FAULTS / "bert_mask.onnx", **asking("qnn-htp")).report
    assert (report.device.after.status, report.changes, report.warnings) == ("whole", [], [])


def test_a_near_tie_before_a_top_k_is_no_fault(rewrite):
    model = """g (float[1,64] x, float[1,64] boxes) => (float[1,8] y)
        <int64[1] k = {8}, float tiny = {1e-4}, float one = {1}> {
        small = Mul(x, tiny)  scores = Add(small, one)  best, places = TopK(scores, k)
        y = GatherElements<axis = 1>(boxes, places) }"""
    assert rewrite(model, **asking("qnn-htp")).report.device.after.status == "whole"


LOSES_DIGITS = "up = Add(t, far)  size = Abs(up)  off = Sub(size, far)"


def test_a_fault_behind_many_thresholds_is_found_and_named(rewrite):
    steps = " ".join(f"c{n} = Greater(t{n}, zero)  m{n} = Neg(t{n})  t{n + 1} = Where(c{n}, m{n}, x)" for n in range(5))
    model = f"""g (float[1,8,16] x) => (float[1,8,16] off) <float zero = {{0}}, float far = {{8000}}> {{
        t0 = Tanh(x)  {steps}  t = Sin(t5)  {LOSES_DIGITS} }}"""
    result = rewrite(model, max_compiles=0, **asking("qnn-htp"))
    assert (result.failure.kind, "up" in [found.node for found in result.report.violations.after]) == (
        "device-wrong",
        True,
    )


def test_a_mask_whose_zeros_are_the_real_tokens_hides_no_fault(rewrite):
    model = f"""g (float[1,8,16] t, bool[1,8] key_padding_mask) => (float[1,8,16] y)
        <float zero = {{0}}, float far = {{8000}}, int64[1] last = {{2}}> {{
        {LOSES_DIGITS}  padded = Unsqueeze(key_padding_mask, last)  y = Where(padded, zero, off) }}"""
    assert rewrite(model, max_compiles=0, **asking("qnn-htp")).failure.kind == "device-wrong"


def test_an_output_of_strings_leaves_the_others_checked(rewrite):
    model = "g (float[2,3] x) => (float[2,3] y, string[2,3] s) { y = Relu(x)  s = Cast<to = 8>(y) }"
    assert rewrite(model, **asking("qnn-htp")).report.device.after.relative_error < 0.005


def test_a_sample_of_another_batch_size_is_run_too(rewrite):
    model = spelt("x[n, 8] * RSQRT(mean(x * x, [-1]) + 1e-3)", "litert-gpu")
    sample = {input_of(rewrite(model)): np.full((1, 8), 400, np.float32)}
    device = rewrite(model, samples=[sample], **asking("litert-gpu")).report.device
    assert (device.before.status, device.after.status) == ("wrong", "whole")


def test_an_epsilon_that_underflows_gives_no_nan_on_padding(rewrite):
    result = rewrite(
        spelt("s = tanh(x[2, 8]) * 2200; s * RSQRT(mean(s * s, [-1]) + 1e-6)", "litert-gpu"), **asking("litert-gpu")
    )
    zeros = {input_of(result): np.zeros((2, 8), np.float32)}
    assert state_on(rewrite, result.path, "litert-gpu", zeros).status == "whole"


def test_steps_that_a_quantized_model_amplifies_are_no_fault(rewrite):
    state = rewrite(FAULTS / "qdq_gate.onnx", **asking("qnn-htp")).report.device.after
    assert (state.status, state.relative_error > 0.02) == ("whole", True)
