"""The search for made-up inputs survives the runtime, stays within bounds, and varies what it finds."""

import os
import signal

import numpy as np
import pytest

from core.base.sandbox import FORKED
from core.checks.equivalence import search
from core.checks.equivalence.sizes import guesses, variations
from core.formats.onnx.run import OrtSession
from core.graph.graph import Value
from tests.support.harness import onnx_model

SUBTRACT = "g (float[B,T] x) => (float[B,T] y) <float k = {2}> { y = Sub(x, k) }"
# A signal that is shorter than one frame makes onnxruntime divide by zero.
FRAMED = """g (float[1,T] x) => (float[F,1] y) <int64 start = {0}, int64 hop = {160}, int64 frame = {400},
    int64[1] length = {400}, int64[1] axis = {1}, int64[1] first = {0}, float k = {2}> {
    shape = Shape<start = 1>(x) size = Squeeze(shape) last = Sub(size, frame) starts = Range(start, last, hop)
    means = Scan<num_scan_inputs = 1, body = b (int64 at) => (float[1] mean) {
        from = Unsqueeze(at, first) to = Add(from, length) cut = Slice(x, from, to, axis)
        mean = ReduceMean<keepdims = 0>(cut, axis) }>(starts)
    y = Sub(means, k) }"""
DECODER = """g (float[{}] new, float[{}] past, float[{}] {mask}) => (float[B,L] y) {{
    all = Concat<axis = 1>(past, new) size = Shape(all) fitted = Reshape({mask}, size) y = Sub(all, fitted) }}"""
COUNTS_UP = """g (float x) => (float y) <bool go = {1}, float two = {2}, float limit = {100}> {
    start = Abs(x) y = Loop("", go, start) <body = b (int64 i, bool c, float v) => (bool more, float w) {
        w = Mul(v, two) d = Sub(w, limit) more = Less(d, two) }> }"""


@pytest.fixture
def runtime_that(monkeypatch):
    """Has onnxruntime's process call a function before each run."""

    def install(misbehave):
        run = OrtSession.run
        monkeypatch.setattr(OrtSession, "run", lambda self, feeds: (misbehave(feeds), run(self, feeds))[1])
        FORKED.close()

    yield install
    FORKED.close()


def test_a_signal_that_is_too_short_is_followed_by_longer_ones(rewrite):
    assert rewrite.checked(onnx_model(FRAMED, opset=18)).report.verification.runs == 3


def test_a_crash_means_trying_the_next_inputs(rewrite, runtime_that):
    runtime_that(lambda feeds: "x" in feeds and feeds["x"].shape[-1] < 400 and os.kill(os.getpid(), signal.SIGFPE))
    assert rewrite(SUBTRACT).verdict == "identical"


def test_a_runtime_that_always_crashes_gives_no_verdict_and_no_failure(rewrite, runtime_that):
    runtime_that(lambda feeds: os.kill(os.getpid(), signal.SIGSEGV))
    result = rewrite(SUBTRACT)
    assert (result.verdict, result.failure) == ("inconclusive", None)
    assert "crashed (Segmentation fault)" in result.report.verification.reason


def test_a_model_that_never_ends_is_inconclusive(rewrite, monkeypatch):
    monkeypatch.setattr(search, "LEAST_SECONDS", 0.5)
    endless = COUNTS_UP.replace("more = Less(d, two)", "more = Identity(c)")
    assert "no answer" in rewrite(endless).report.verification.reason


def test_a_hang_means_trying_other_values(rewrite, monkeypatch):
    """Doubling never takes a negative number to the limit."""
    monkeypatch.setattr(search, "LEAST_SECONDS", 2)
    monkeypatch.setattr(search, "MOST_HANGS", 2)
    model = COUNTS_UP.replace("float x", "float[N,9] x").replace("Abs(x)", "ReduceMin<keepdims = 0>(x)")
    assert rewrite(model).verdict == "identical"


def test_an_edge_value_on_which_the_original_hangs_is_left_out(rewrite):
    """Doubling 0 never reaches the limit."""
    verification = rewrite(COUNTS_UP).report.verification
    assert (verification.verdict, verification.runs) == ("identical", 3)


def test_a_run_that_asks_for_all_memory_is_given_up(rewrite):
    model = """g (float[N] x) => (float y) <int64[1] k = {500000000}> {
        n = Shape(x) size = Mul(n, k) huge = ConstantOfShape(size)
        d = Sub(huge, huge) y = ReduceSum<keepdims = 0>(d) }"""
    result = rewrite(model)
    assert result.verdict == "inconclusive"
    assert "memory" in result.report.verification.reason


@pytest.mark.parametrize("mask", ["attention_mask", "third"])
@pytest.mark.parametrize("shapes", [("B,S", "B,P", "B,T"), ("?,?", "?,?", "?,?")])
def test_a_decoders_mask_covers_the_past_and_the_new_tokens(rewrite, shapes, mask):
    verification = rewrite.checked(DECODER.format(*shapes, mask=mask)).report.verification
    assert verification.runs == 3


def inputs(dtype, *shapes):
    return [Value(f"x{place}", np.dtype(dtype), shape) for place, shape in enumerate(shapes)]


def test_no_guess_is_large():
    attention = inputs(np.float32, *[tuple(f"{name}{axis}" for axis in range(4)) for name in "qkv"])
    assert max(sizes.elements for sizes in guesses(attention)) < 3_000_000
    assert max(sizes.shapes[0][1] for sizes in guesses(inputs(np.int64, ("B", "S")))) == 512


def test_each_size_is_tried_at_0_1_even_and_odd_and_unequal_to_another():
    base = guesses(inputs(np.float32, ("N", 3), ("M", 3), ("N", "T")))[0]
    tried = [base, *(stand_ins[0] for stand_ins in variations(base))]
    for key in "NMT":
        sizes = {sizes.chosen[key] for sizes in tried}
        assert {0, 1} < sizes
        assert {size % 2 for size in sizes - {0, 1}} == {0, 1}
    assert len(set(tried[1].chosen.values()) - {0, 1}) == 3


def test_of_very_many_changed_tensors_an_even_selection_is_compared(rewrite, monkeypatch):
    monkeypatch.setattr("core.checks.equivalence.watching.MOST_WATCHED", 4)
    chain = " ".join(f"t{step + 1} = Sub(t{step}, k)" for step in range(10))
    result = rewrite(f"g (float[3] t0) => (float[3] t10) <float k = {{2}}> {{ {chain} }}")
    assert (result.verdict, result.report.verification.inner_tensors) == ("identical", 3)
