"""Lowering the opset, for `opset` and for a target."""

import onnx
import pytest

from core.base.errors import InvalidOptionsError
from tests.support.compilers import ask
from tests.support.harness import CASES, REFUSALS, onnx_model

CONSTANTS = """int64[1] last = {-1}, int64[2] pair = {1, 2}, int64[2] flat = {-1, 4}, int64[2] sizes = {6, 5},
    float step = {0.1}, float[3] three = {1, 2, 3}, float[4] four = {1, 2, 3, 4}"""


def model(body, opset):
    text = f"g (float[1,3,2,4] x, int64[1] given) => (y) <{CONSTANTS}> {{ {body} }}"
    return onnx.shape_inference.infer_shapes(onnx_model(text, opset, ir_version=11))


@pytest.mark.parametrize(
    ("old", "new", "body"),
    [
        (18, 17, "m = ReduceMean(x, last) a, y = Split<axis = 1, num_outputs = 2>(m)"),
        (18, 11, "s = ReduceSum<keepdims = 0>(x, last) u = Unsqueeze(s, last) a, y = Split<axis = 1>(u, pair)"),
        (14, 11, "s = Softmax<axis = 1>(x) t = LogSoftmax(s) h = HardSwish(t) y = Reshape<allowzero = 1>(h, flat)"),
        (19, 13, 'p = Pad(x, pair, , last) y = Resize<axes = [3, 2], mode = "linear">(p, , , sizes)'),
        (15, 14, "y = Shape<start = 1, end = -1>(x)"),
        (21, 13, "q = QuantizeLinear<output_dtype = 3>(x, step) y = DequantizeLinear(q, step)"),
        (22, 16, 'g = Transpose<perm = [0, 1, 3, 2]>(x) y = GridSample<mode = "cubic">(x, g)'),
        (24, 13, "a = Gelu(x) b = RMSNormalization(a, four) c = Attention<is_causal = 1>(b, b, b) y = Trilu(c)"),
    ],
)
def test_nodes_are_restated_or_spelled_out(rewrite, old, new, body):
    result = rewrite(model(body, old), passes=[], opset=new, verify={"runs": 1})

    assert (result.verdict in ("identical", "close"), result.report.withdrawn) == (True, [])
    assert (result.onnx.opset_import[0].version, result.onnx.ir_version < 10) == (new, True)
    onnx.checker.check_model(result.onnx, full_check=True)


@pytest.mark.parametrize(
    ("old", "new", "body", "reason"),
    [
        (18, 17, "y = ReduceMean(x, given)", "ReduceMean 'y': its operand 'given' is computed"),
        (18, 17, "y = ReduceMax<noop_with_empty_axes = 1>(x)", "empty list of axes"),
        (14, 13, "y = Reshape<allowzero = 1>(x, given)", "may hold a 0"),
        (19, 18, 'y = Pad<mode = "wrap">(x, pair, , last)', "came in opset 19"),
        (18, 17, "y = Resize<antialias = 1, axes = [2, 3]>(x, , , sizes)", "its antialias is 1"),
        (14, 13, "c = Cast<to = 3>(x) y = Add(c, c)", r"Add 'y': it gives no tensor\(int8\)"),
        (18, 17, "y = BitwiseNot(given)", "BitwiseNot 'y': opset 17 has no such op"),
        (13, 12, "y = QuantizeLinear(x, three)", "one scale"),
    ],
)
def test_the_node_that_prevents_it_is_named(rewrite, old, new, body, reason):
    with pytest.raises(InvalidOptionsError, match=reason):
        rewrite.unverified(model(body, old), opset=new)


def test_a_target_leaves_a_model_whose_opset_cannot_be_lowered_as_it_is(rewrite):
    body = "q = Cast<to = 9>(x) m = ReduceMax(q) y = Cast<to = 1>(m)"
    result = rewrite.unverified(model(body, 20), target="rknn")

    assert result.onnx.opset_import[0].version == 20
    assert [skipped.node for skipped in result.report.skipped if skipped.pass_name == "lower-opset"] == ["m"]
    assert "max-opset" in {violation.constraint for violation in result.report.violations.after}


def test_no_pass_raises_a_lowered_opset_again(rewrite):
    result = rewrite.unverified(model("y = Gelu(x)", 20), "erf-to-gelu", opset=17)
    assert (result.onnx.opset_import[0].version, "is to stay at 17" in result.reasons) == (17, True)


def test_a_target_raises_an_opset_that_is_too_old_for_it(rewrite):
    result = rewrite(CASES / "opset6_axis.onnxtxt", target="qnn-htp")
    assert [violation.constraint for violation in result.report.violations.before] == ["min-opset"]
    assert (result.onnx.opset_import[0].version, result.report.violations.after) == (7, [])


def test_rockchips_compiler_reads_the_result(rewrite):
    assert (
        ask("rknn", rewrite(REFUSALS / "rknn_opset_21.onnxtxt", target="rknn", output_name="out.onnx").path).status
        == "whole"
    )
