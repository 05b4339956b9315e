"""The corners and near misses of the lowerings for ONNX targets."""

import numpy as np
import onnx
import pytest

from bench.examples import models
from core.engine.rule import Example
from tests.support import onnx_oracle as oracle
from tests.support.compilers import ask, asking
from tests.support.harness import REFUSALS, onnx_model

SAME = ("identical", "close")
GUARD = "p = Softmax({}); Where(IsNaN(p), 0, p)"
SCORES = "MatMul(q[3, 4], k[4, 3])"


def example(text, opset=17):
    return models.content_of(Example(text, opset), "onnx")


@pytest.mark.parametrize("name", ["spell-out-attention", "make-mask-additive"])
def test_a_query_that_sees_no_key_still_gives_zeros(rewrite, name):
    model = onnx_model(
        """g (float[1,2,3,4] q, float[1,1,2,4] k, float[1,1,1,4] past, bool[3,3] m)
            => (float[1,2,3,4] y, float[1,1,3,4] a, float[1,1,3,4] b) {
            y, a, b = Attention(q, k, k, m, past, past) }""",
        23,
    )
    result = rewrite.checked(model, name, verdicts=SAME, verify={"runs": 1})
    feeds = oracle.random_feeds(model) | {"m": np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]], bool)}
    before, after = (oracle.run(version, feeds)["y"] for version in (model, result.onnx))

    assert result.changes(name)
    assert not after[:, :, 0].any()
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_a_causal_mask_starts_after_the_cached_keys(rewrite):
    text = """g (float[1,2,3,4] q, float[1,2,2,4] past) => (float[1,2,3,4] y, float[1,2,5,4] a, float[1,2,5,4] b) {
        y, a, b = Attention<is_causal = 1>(q, q, q, , past, past) }"""
    assert "Attention" not in rewrite.checked(onnx_model(text, 23), "spell-out-attention", verdicts=SAME).ops


@pytest.mark.parametrize(
    ("name", "text", "opset", "reason"),
    [
        ("spell-out-attention", "Attention(q[1, 2, n, 4], q, q, is_causal=1)", 23, "pin the shapes"),
        ("spell-out-attention", "Attention(q[1, 2, 3, 4], q, q, m[3, 2])", 24, "shorter than its keys"),
        ("make-mask-additive", "Attention(q[1, 2, 3, 4], q, q, Less(m[3, 3], 0), is_causal=1)", 23, "its mask alone"),
        ("spell-out-einsum", "Einsum(x[3, 3], equation='ii->i')", 17, "diagonal"),
        ("spell-out-pad", "Pad(x[2, 3], [0, 3, 0, 0], mode='reflect')", 17, "more than its operand holds"),
        ("count-padding", "AveragePool(x[1, 1, 6], kernel_shape=[3], pads=[1, 1], ceil_mode=1)", 17, "last window"),
        ("compute-in-int32", "Cast(Transpose(Cast(x[2, 3], to=7)), to=1)", 17, "beyond int32"),
        ("compute-in-int32", "Cast(ArgMax(x[9, 3]) * [1000000000], to=1)", 17, "beyond int32"),
        ("narrow-mask", f"Softmax({SCORES} + Where(Less(m[3, 3], 0), 0, -3e38))", 17, "approximate"),
    ],
)
def test_declines(rewrite, name, text, opset, reason):
    result = rewrite.unverified(example(text, opset), name)
    assert (result.report.changes, reason in result.reasons) == ([], True), result.reasons


@pytest.mark.parametrize(
    "logits",
    ["x[3, 3]", f"{SCORES} + m[3, 3]", f"{SCORES} + Where(Less(m[3, 3], 0), 0, -1e4)", f"{SCORES} + w[3, 3], axis=0"],
)
def test_a_nan_guard_stays_unless_the_mask_explains_it(rewrite, logits):
    assert rewrite.unverified(example(GUARD.format(logits)), "replace-nan-guard").report.changes == []


@pytest.mark.parametrize(
    ("start", "stop", "outcome"),
    [
        ("yes", "more = Less(i, two)", "Unrolled its 3 passes"),
        ("yes", "s = ReduceSum<keepdims = 0>(b) more = Less(s, limit)", "depends on its data"),
        ("", "more = Less(i, two)", "runtimes disagree"),
    ],
)
def test_a_loop_is_unrolled_if_integers_decide_when_it_stops(rewrite, start, stop, outcome):
    text = f"""g (float[2] x) => (float[2] y)
        <int64 n = {{9}}, int64 two = {{2}}, float limit = {{5}}, bool yes = {{1}}> {{
        y = Loop(n, {start}, x) <body = b (int64 i, bool c, float[2] a) => (bool more, float[2] b) {{
            b = Add(a, a) {stop} }}> }}"""
    result = rewrite.checked(text, "unroll-onnx-loop", verify={"runs": 1})
    assert outcome in result.reasons + "".join(change.description for change in result.report.changes)


def test_naming_a_spelling_leaves_its_fusion_out(rewrite):
    result = rewrite.unverified(example("Gelu(x[2, 3])", 20), "simplify", "spell-out-gelu")
    assert "Gelu" not in result.ops


def test_float16_is_held_to_its_own_tolerance_after_a_cast(rewrite):
    text = """g (float16[1,1,9,9] x) => (float[1,1,20,20] y) <int64[4] sizes = {1, 1, 20, 20}> {
        r = Resize<mode = "linear">(x, , , sizes) y = Cast<to = 1>(r) }"""
    assert rewrite.checked(text, "resize-to-matmul", verdicts=SAME).ops["MatMul"] == 2


def test_weights_are_frozen_only_on_request(rewrite):
    case = REFUSALS / "weights_listed_as_inputs.onnxtxt"
    left = rewrite.unverified(case, "simplify", target="qnn-htp")
    frozen = rewrite(case, "freeze-weights", **asking("qnn-htp"))

    assert len(left.onnx.graph.input) == 6
    assert "freeze-weights" in left.report.violations.after[0].remedy
    assert [value.name for value in frozen.onnx.graph.input] == ["x"]
    assert (frozen.verdict, frozen.report.device.after.status) == ("identical", "whole")
    onnx.checker.check_model(frozen.onnx)


@pytest.mark.parametrize(
    ("target", "case"),
    [("qnn-htp", "gathernd_bool"), ("qnn-htp", "attention_bool_mask"), ("rknn", "rknn_reciprocal")],
)
def test_the_compiler_takes_the_cured_case_whole(rewrite, target, case):
    result = rewrite.checked(REFUSALS / f"{case}.onnx", target=target, verdicts=SAME, verify={"runs": 1})
    assert ask(target, result.path).status == "whole"
