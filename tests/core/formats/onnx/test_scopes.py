"""Bodies whose values have the names of values around them."""

import numpy as np
import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import onnx_model

LOOP = """z = Loop(two, go, s) <body = b (int64 i, bool c, float[2] y) => (bool d, float[2] o) {
    d = Identity(c) o = Add(y, t) }>"""
BRANCH = """z = If(k) <then_branch = p () => (float[2] o) { y = Exp(s) o = Add(y, t) },
    else_branch = q () => (float[2] o) <float[2] y = {5, 6}> { o = Add(y, t) }>"""
NESTED = f"""w = If(k) <then_branch = p () => (float[2] z) {{ {LOOP} }},
    else_branch = q () => (float[2] z) {{ z = Neg(t) }}> z = Identity(w)"""


def model_of(body, after):
    return onnx_model(f"""g (float[2] x, bool k) => (float[2] z, float[2] y) <int64 two = {{2}}, bool go = {{1}}> {{
        t = Abs(x) s = Neg(x) {body} {after} }}""")


@pytest.mark.parametrize("after", ["y = Identity(t)", "y = Abs(x)"], ids=["renamed", "merged"])
@pytest.mark.parametrize("body", [LOOP, BRANCH, NESTED], ids=["input", "value", "nested"])
def test_an_outer_value_can_take_a_name_that_a_body_uses(rewrite, body, after):
    model = model_of(body, after)
    result = rewrite.checked(model, "clean-up")
    assert result.onnx.graph.node[0].output == ["y"]
    onnx.checker.check_model(result.onnx, full_check=True)
    unambiguous = model_of(
        body.replace(" y", " own").replace("(y", "(own").replace(" z)", " r)").replace("{ z", "{ r"), after
    )
    for condition in (True, False):
        feeds = {"x": np.float32([3, -2]), "k": np.array(condition)}
        oracle.assert_same_results(unambiguous, result.onnx, feeds)


def test_a_model_that_is_not_rewritten_keeps_its_names(rewrite):
    model = model_of(LOOP, "y = Identity(t)")
    assert rewrite.checked(model, "fuse").onnx == model


def test_bodies_that_share_a_name_in_a_model_that_lists_its_initializers(rewrite):
    def branch(number):
        return f"() => (float[1] o) {{ c = Constant<value = float[1] {{{number}}}>() n = Neg(c) o = Mul(x, n) }}"

    text = f"""g (bool k, float[1] x) => (float[1] y) {{
        y = If(k) <then_branch = t {branch(2)}, else_branch = e {branch(3)}> }}"""
    result = rewrite.checked(onnx_model(text, 8, 3), "fold")
    assert result.ops["Neg"] == 0
    onnx.checker.check_model(result.onnx, full_check=True)
