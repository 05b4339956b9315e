"""Verification finds inputs that run, or takes the user's."""

import numpy as np
import pytest

from core.base.errors import InvalidSamplesError
from tests.support.harness import CASES

ONLY_RUNS_AT_77 = """g (float[N] x) => (float[7,11] y) <int64[2] s = {7, 11}> { r = Reshape(x, s) y = Sub(r, r) }"""


def test_token_ids_stay_inside_their_table(rewrite):
    model = """g (int64[B,S] ids, int64[B,S] attention_mask) => (float[B,S] y) <float[2] table = {1, 2}> {
        e = Gather(table, ids) m = Cast<to = 1>(attention_mask) y = Sub(e, m) }"""
    assert rewrite.checked(model).report.verification.runs == 3


def test_random_ops_are_seeded_alike(rewrite):
    model = "g (float[2,3] x) => (float[2,3] y) { noise = RandomNormal<shape = [3]>() y = Sub(x, noise) }"
    assert not rewrite.checked(model).onnx.graph.node[0].attribute[1:]


def test_asks_for_samples_when_no_guess_runs(rewrite):
    guessed = rewrite(ONLY_RUNS_AT_77)
    assert guessed.verdict == "inconclusive"
    assert "Supply `samples`" in guessed.report.verification.reason

    sampled = rewrite(ONLY_RUNS_AT_77, samples=[{"x": np.arange(77.0)}, {"x": np.ones(77, int)}])
    assert (sampled.verdict, sampled.report.verification.runs) == ("identical", 2)


def test_outputs_that_are_all_nan_prove_nothing(rewrite):
    model = "g (float[9] x) => (float[9] y) { zero = Sub(x, x) y = Div(zero, zero) }"
    assert rewrite(model).verdict == "inconclusive"
    assert rewrite(model, strict=True).failure.kind == "strict-not-met"


def test_a_detector_that_finds_nothing_in_normal_values_gets_larger_ones(rewrite):
    model = """g (float[N,4] x) => (float[K,4] y) <float least = {20}, float[4] k = {1, 2, 3, 4}> {
        best = ReduceMax<axes = [1], keepdims = 0>(x) good = Greater(best, least)
        boxes = Compress<axis = 0>(x, good) y = Sub(boxes, k) }"""
    assert rewrite.checked(model).report.verification.runs == 3


@pytest.mark.parametrize("given", ["float[0,2] x", "bfloat16[N,2] x"])
def test_inputs_that_no_sample_could_improve_on(rewrite, given):
    shape = given[given.index("[") : -2]
    rewrite.checked(f"g ({given}) => (float{shape} y) <float[2] k = {{1, 2}}> {{ c = Cast<to = 1>(x) y = Sub(c, k) }}")


def test_a_tiny_file_with_a_huge_input_is_not_run(rewrite):
    result = rewrite("g (float[100000,100000] x) => (float[100000,100000] y) { y = Sub(x, x) }")
    assert result.verdict == "inconclusive"
    assert "limit" in result.report.verification.reason


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"a": np.ones((2, 3), int)}, "no array for the input 'b'"),
        ({"a": np.ones((2, 3), int), "bb": np.ones(3, int)}, "Did you mean 'b'"),
        ({"a": np.ones((3, 2), int), "b": np.ones(3, int)}, r"is \[3, 2\], and the model takes \[2, 3\]"),
        ({"a": np.full((2, 3), 0.5), "b": np.ones(3, int)}, "is float64, and the model takes int64"),
        ({"a": np.array([{}]), "b": np.ones(3, int)}, "plain arrays"),
    ],
)
def test_says_what_is_wrong_with_a_sample(rewrite, sample, message):
    with pytest.raises(InvalidSamplesError, match=message):
        rewrite(CASES / "sub_int64.onnxtxt", samples=[sample])
