"""What the report tells the user to do, and what it warns of."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from core.base.errors import InputError
from tests.support.compilers import asking
from tests.support.harness import REFUSALS, onnx_model
from tests.support.public_models import shared_model
from tests.support.tflite_models import Net

COMPILED = Path(__file__).with_name("vela_already_compiled.tflite")
NO_COS = {
    "name": "mine",
    "formats": ["onnx"],
    "constraints": [{"name": "cos", "test": "no-ops", "ops": ["Cos"], "reason": "No Cos"}],
}


def test_float16_overflows_are_named(rewrite):
    model = """g (float[2,3] x) => (float[2,3] y) <float big = {1e6}, float fine = {6e4}, float low = {1e-6}> {
        s = Sigmoid(x) f = Mul(s, fine) t = Mul(s, big) u = Add(t, f) y = Mul(u, low) }"""
    for report in (rewrite(model, target="qnn-htp", skip=["float16"]).report, rewrite.check(model, "qnn-htp")):
        found = [(overflow.name, overflow.is_constant) for overflow in report.device.float16_overflows]
        assert found == [("big", True), ("t", False), ("u", False)]
        assert any("the constant 'big'" in warning for warning in report.warnings)
    assert rewrite(model, target="qnn-htp").report.device.float16_overflows == []
    assert rewrite(model, target="openvino").report.device.float16_overflows == []


def test_float16_overflows_are_those_of_the_samples(rewrite):
    model = "g (float[2] x) => (float[2] y) { t = Mul(x, x) y = Sqrt(t) }"
    assert rewrite(model, target="qnn-htp").report.device.float16_overflows == []
    [found] = rewrite(model, target="qnn-htp", samples=[{"x": np.float32([1, 300])}]).report.device.float16_overflows
    assert (found.name, found.largest) == ("t", 90000)


@pytest.mark.parametrize(("last", "cut"), [("Relu(c)", ["r"]), ("MatMul(c, small)", [])])
def test_no_cut_is_suggested_that_drops_a_trained_layer(rewrite, last, cut):
    model = onnx_model(
        f"g (float[1,64] x) => (float[1,8] y) {{ t = MatMul(x, large) r = Relu(t) c = Cos(r) y = {last} }}"
    )
    for name, shape in (("large", (64, 8)), ("small", (8, 8))):
        weights = np.random.default_rng(0).standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    assert rewrite.check(model, NO_COS).violations.suggested_cut_at == cut


@pytest.mark.parametrize("name", ["rank6_slice_gather.onnx", "gathernd_bool.onnx", "weights_listed_as_inputs.onnxtxt"])
def test_a_suggested_cut_leaves_no_violation(rewrite, name):
    uncured = asking("qnn-htp") | {"skip": ["lower-rank", "gather-to-reshape", "gather-to-slice", "compute-in-int32"]}
    cut_at = rewrite.check(REFUSALS / name, **uncured).violations.suggested_cut_at
    assert (rewrite(REFUSALS / name, cut_at=cut_at, **uncured).report.violations.after == []) == bool(cut_at)


def test_pinning_is_suggested_where_it_cures(rewrite):
    path = REFUSALS / "gpu_dynamic_batch.tflite"
    found = rewrite.check(path, skip=["fold-shapes"], max_compiles=0, **asking("litert-gpu")).violations.before
    assert found and all("Pin 't" in violation.remedy for violation in found)


def test_an_int8_model_with_a_float_island_is_no_float_model(rewrite):
    violations = rewrite.check(REFUSALS / "npu_square_island_in_int8.tflite", "ethos-u55").violations.before
    assert {violation.op for violation in violations} == {"DEQUANTIZE", "SQUARE", "QUANTIZE"}


@pytest.mark.parametrize("options", [{}, {"passes": ["simplify"]}, {"target": "ethos-u55", "compiler": "auto"}])
def test_a_file_that_vela_has_compiled_comes_back_as_it_is(rewrite, options):
    result = rewrite(COMPILED, **options)
    assert result.path.read_bytes() == COMPILED.read_bytes()
    assert "ethos-u" not in {violation.op for violation in result.report.violations.after}
    assert any("already compiled" in warning for warning in result.report.warnings)


def test_a_file_that_vela_has_compiled_cannot_be_cut(rewrite):
    with pytest.raises(InputError, match="would lose its memory plan"):
        rewrite(COMPILED, cut_at=["y"])


def test_velas_reason_is_found_for_an_op_with_a_fused_activation(rewrite):
    net, q = Net(), (0.1, 0)
    operands = [
        net.input("x", [1, 96, 96, 3], "int8", q),
        net.constant("w", np.ones((4, 11, 11, 3)), "int8", q),
        net.constant("b", np.zeros(4), "int32", (0.01, 0)),
    ]
    fields = {"options": "Conv2DOptions", "padding": 0, "strideH": 4, "strideW": 4, "fusedActivationFunction": 1}
    model = net.finish(net.op("CONV_2D", operands, "y", [1, 24, 24, 4], "int8", q, **fields))
    violations = rewrite.check(model, **asking("ethos-u55")).violations.before
    assert "refuses it: Unsupported kernel stride" in violations[0].message


def test_a_quantized_public_models_own_noise_is_no_fault_of_the_gpu(rewrite):
    device = rewrite(shared_model("tflite/dtln2_dynrange.tflite"), **asking("litert-gpu")).report.device
    assert (device.after.status, device.after.relative_error > 0.02) == ("whole", True)
    assert "the model itself amplifies" in device.results_note
