"""One-step differences that grow on the way to an output."""

import pytest

from tests.support.tflite_models import Net

NO_FLOATS = {"name": "floats", "test": "types", "values": ["int8", "int32"], "reason": "Integers only"}
TARGET = {"name": "mine", "formats": ["tflite"], "constraints": [NO_FLOATS | {"cured_by": ["quantize-float-island"]}]}


@pytest.fixture
def model():
    """A float island, whose result is then compared with itself on a grid that is 50 times as fine."""
    net, coarse, fine = Net(), (0.0371, -7), (0.0371 / 50, 0)
    x, shape = net.input("x", [64, 64], "int8", (0.0293, 3)), [64, 64]
    leaky = net.op("LEAKY_RELU", [net.op("DEQUANTIZE", [x], "real", shape)], "leaky", shape, alpha=0.3)
    rounded = net.op("QUANTIZE", [leaky], "rounded", shape, "int8", coarse)
    return net.finish(net.op("SUB", [rounded, net.input("other", shape, "int8", coarse)], "y", shape, "int8", fine))


def test_a_cure_stays_and_the_report_gives_the_steps(rewrite, model):
    result = rewrite(model, target=TARGET)
    [output] = result.report.verification.outputs
    assert (result.verdict, result.report.violations.after, output.max_steps) == ("close", [], 50)
    assert "`accuracy` to exact" in result.report.verification.reason


def test_exact_accuracy_is_the_way_out(rewrite, model):
    result = rewrite(model, target=TARGET, accuracy="exact")
    assert (result.verdict, result.report.verification.outputs[0].max_steps) == ("identical", 0)


def test_without_a_target_the_change_is_withdrawn(rewrite, model):
    assert rewrite(model, "quantize-float-island").withdrawn == {"quantize-float-island"}
