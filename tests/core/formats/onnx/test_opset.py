"""Raising the opset, above all from before opset 7, where an operand is placed by `axis`."""

import numpy as np
import onnx
import pytest

from core.base.errors import InvalidOptionsError
from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, onnx_model


@pytest.mark.parametrize(("passes", "opset"), [(["normalize"], 7), (["explicit-broadcast"], 8)])
def test_lifts_to_the_lowest_opset_that_can_say_the_result(rewrite, passes, opset):
    result = rewrite.checked(CASES / "opset6_axis.onnxtxt", *passes)
    feeds = oracle.random_feeds(result.onnx)

    assert result.onnx.opset_import[0].version == opset
    assert any(f"to {opset}" in warning for warning in result.report.warnings)
    np.testing.assert_array_equal(oracle.run(result.onnx, feeds)["y"], feeds["a"] - feeds["b"][:, None, None])


def test_stays_where_nothing_needs_doing(rewrite):
    model = onnx_model("g (float[2,3] a, float[2,3] b) => (float[2,3] y) { y = Add(a, b) }", 6, 3)
    assert rewrite.checked(model).onnx == model


def test_the_other_nodes_move_too(rewrite):
    model = onnx_model(
        """g (float[2,3] x, float[3,3] w, float[3] b, float[2,3,3] z, float[3] slope)
        => (float[2,3,3] y, float[2,3] d) {
        t = Gemm<broadcast = 1>(x, w, b) d = Dropout<is_test = 1>(t) p = PRelu(z, slope)
        y = Mul<broadcast = 1, axis = 0>(p, t) }""",
        6,
        3,
    )
    after = rewrite.checked(model, verdicts=["identical", "inconclusive"]).onnx
    onnx.checker.check_model(after, full_check=True)
    f = oracle.random_feeds(model)
    expected = np.where(f["z"] > 0, f["z"], f["z"] * f["slope"][:, None]) * (f["x"] @ f["w"] + f["b"])[..., None]
    np.testing.assert_allclose(oracle.run(after, f)["y"], expected, rtol=1e-5)


def test_declines_where_a_node_cannot_move(rewrite):
    model = onnx_model(
        "g (float[2,3] a, float[3] b) => (float[2,3] y) { d = Dropout(a) y = Add<broadcast = 1>(d, b) }", 6, 3
    )
    result = rewrite.unverified(model)
    assert result.onnx == model
    assert "training mode" in result.reasons


def first_resize(scales):
    text = f"g (float[1,1,5,5] x) => (float[1,1,?,?] y) <float[4] s = {{1, 1, {scales}}}> {{ y = Resize(x, s) }}"
    return onnx_model(text, 10, 5)


@pytest.mark.parametrize("scales", ["0.6, 1", "1.5, 2"])
def test_a_raised_resize_picks_the_same_elements(rewrite, scales):
    model = first_resize(scales)
    oracle.assert_same_results(model, rewrite.unverified(model, passes=[], opset=13).onnx)


def test_a_resize_that_rounds_both_ways_cannot_be_raised(rewrite):
    with pytest.raises(InvalidOptionsError, match="both shrink and enlarge"):
        rewrite.unverified(first_resize("0.6, 1.5"), passes=[], opset=13)
