"""`close` has an upper bound: one-step errors that later layers amplify, and labels that flip."""

import numpy as np
import pytest

from core.graph.accuracy import Bound
from core.report.headline import headline_of
from tests.core.checks.wrong_rules import A, op
from tests.support import tflite_oracle
from tests.support.harness import FAULTS
from tests.support.tflite_models import Net

NO_FLOATS = {"name": "floats", "test": "types", "values": ["int8", "int32"], "reason": "Integers only"}
TARGET = {"name": "mine", "formats": ["tflite"], "constraints": [NO_FLOATS | {"cured_by": ["quantize-float-island"]}]}
COARSE, SHAPE = (0.0371, -7), [64, 64]


def island(net, shape=SHAPE):
    """Its integer form is one step off for a few of the 256 inputs."""
    x = net.input("x", shape, "int8", (0.0293, 3))
    leaky = net.op("LEAKY_RELU", [net.op("DEQUANTIZE", [x], "real", shape)], "leaky", shape, alpha=0.3)
    return net.op("QUANTIZE", [leaky], "rounded", shape, "int8", COARSE)


def magnified(times, tail=None):
    net = Net()
    y = net.op("SUB", [island(net), net.input("other", SHAPE, "int8", COARSE)], "y", SHAPE, "int8", (0.0371 / times, 0))
    if tail:
        y = net.op(tail, [net.op("DEQUANTIZE", [y], "float", SHAPE)], "tail", SHAPE)
    return net.finish(y)


@pytest.mark.parametrize("tail", [None, "TANH"])
@pytest.mark.parametrize(("times", "is_close"), [(1, True), (2, True), (6, False), (50, False)])
def test_a_quantized_output_is_close_within_two_steps_also_through_a_float_tail(rewrite, times, is_close, tail):
    result = rewrite(magnified(times, tail), target=TARGET)
    [output] = result.report.verification.outputs
    assert (result.verdict, output.max_steps or 0) == (("close", times) if is_close else ("identical", 0))
    assert result.withdrawn == (set() if is_close else {"quantize-float-island"})


@pytest.mark.parametrize("tail", [None, "TANH"])
def test_beyond_that_it_is_approximate_if_the_user_allows_it(rewrite, tail):
    result = rewrite(magnified(50, tail), target=TARGET, accuracy="approximate")
    assert (result.verdict, result.report.verification.outputs[0].max_steps) == ("approximate", 50)
    assert (result.changes("quantize-float-island") != [], result.failure) == (True, None)
    assert headline_of(result.report).tone != "good"


def test_exact_accuracy_makes_no_such_change(rewrite):
    result = rewrite(magnified(1), target=TARGET, accuracy="exact")
    assert (result.verdict, result.report.changes, result.withdrawn) == ("identical", [], set())


def test_an_exact_cure_beats_an_inexact_one(rewrite):
    result = rewrite(FAULTS / "grow.tflite", target="ethos-u55", strict=True)
    assert (result.failure, result.verdict, result.withdrawn) == (None, "identical", set())


def test_a_class_that_flips_on_few_inputs_is_found(rewrite):
    result = rewrite(FAULTS / "grow_255.tflite", target="ethos-u55", strict=True)
    assert (result.failure.kind, result.withdrawn) == ("strict-not-met", {"sum-in-16-bits"})
    [offer] = [step for step in result.report.next_steps if step.options == {"accuracy": "approximate"}]
    assert "would be whole" in offer.text and "of the labels changed" in offer.text
    allowed = rewrite(FAULTS / "grow_255.tflite", target="ethos-u55", strict=True, accuracy="approximate")
    [output] = [found for found in allowed.report.verification.outputs if found.name == "class"]
    assert (allowed.failure, allowed.verdict, output.max_steps > 100) == (None, "approximate", True)
    assert 0 < output.changed_labels < 0.1
    assert f"{100 * output.changed_labels:.3g}% of the labels changed" in headline_of(allowed.report).detail


def test_labels_may_change_at_near_ties_and_their_share_is_given(rewrite):
    net, random = Net(), np.random.default_rng(0)
    weights = net.constant("w", random.integers(-127, 128, (16, 16)), "int8", (0.002, 0))
    scores = net.op("FULLY_CONNECTED", [island(net, [64, 16]), weights, -1], "scores", [64, 16], "int8", (0.05, 0))
    labels = net.op("ARG_MAX", [scores, net.constant("axis", 1, "int32")], "labels", [64], "int32", outputType=2)
    result = rewrite(net.finish(labels), target=TARGET)
    [output] = result.report.verification.outputs
    assert (result.verdict, result.withdrawn, output.max_steps) == ("close", set(), 1)
    assert 0 < output.changed_labels < 0.05


def test_a_class_gets_no_tolerance_in_value(rewrite, sabotage):
    model = """g (float[2,4000] x) => (int64[2,1] y) <float s = {0.05}, int8 z = {0}> {
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) a = ArgMax<axis=1>(d) y = Identity(a) }"""
    sabotage("y", op("Add", A, 1), Bound(steps=1))
    assert rewrite(model, "wrong").withdrawn == {"wrong"}


def test_an_inexact_change_that_nothing_can_run_is_not_made(rewrite):
    net, grid = Net(), (0.001, 0)
    x = net.input("x", [2, 3, 1, 1, 1, 1, 1, 1, 2], "float32")
    third = net.op("DIV", [x, net.constant("three", [3, 5])], "third", [2, 3, 1, 1, 1, 1, 1, 1, 2])
    model = net.finish(net.op("QUANTIZE", [third], "y", [2, 3, 1, 1, 1, 1, 1, 1, 2], "int16", grid))
    result = rewrite(model, "replace-div-by-constant")
    assert (result.verdict, result.report.changes) == ("inconclusive", [])
    assert "no runtime could run it" in result.report.withdrawn[0].reason


@pytest.mark.parametrize("name", ["q_log_neg.tflite", "q_div.tflite"])
def test_log_of_0_and_division_by_0_saturate_as_in_xnnpack(rewrite, name):
    result = rewrite(FAULTS / name, target="ethos-u55", strict=True)
    assert (result.failure, result.withdrawn) == (None, set())
    every = np.arange(-128, 128, dtype=np.int8)
    inputs = (
        [[every[None]]] if "log" in name else [[a[None], np.full((1, 8), -128, np.int8)] for a in every.reshape(-1, 8)]
    )
    for arrays in inputs:
        [expected] = tflite_oracle.run(FAULTS / name, *arrays, kernels=tflite_oracle.OpResolverType.BUILTIN)
        for kernels in (tflite_oracle.REFERENCE, tflite_oracle.OpResolverType.BUILTIN):
            [actual] = tflite_oracle.run(result.path, *arrays, kernels=kernels)
            assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("zero_point", [-20, 0, 20])
def test_a_division_by_0_saturates_by_the_sign_of_the_dividend(rewrite, zero_point):
    net = Net()
    a, b = (net.op("DEQUANTIZE", [net.input(name, [4], "int8", (0.02, 5))], f"{name}/real", [4]) for name in "ab")
    model = net.finish(net.op("QUANTIZE", [net.op("DIV", [a, b], "d", [4])], "y", [4], "int8", (0.02, zero_point)))
    result = rewrite(model, "divide-in-16-bits")
    [found] = tflite_oracle.run(result.path, np.int8([-128, 4, 6, 127]), np.int8([5, 5, 5, 5]))
    assert (result.ops["DIV"], found.tolist()) == (0, [-128, -128, 127, 127])
