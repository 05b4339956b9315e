"""QDQ patterns stay quantized."""

import numpy as np
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS, onnx_model


def assert_no_float_island(model):
    """Every op that reads floats gets them from DequantizeLinear, and gives them to QuantizeLinear."""
    made_by = {name: node.op_type for node in model.graph.node for name in node.output}
    for node in model.graph.node:
        if node.op_type in ("Add", "Mul") or made_by.get(node.input[0]) == "DequantizeLinear":
            data = node.input if node.op_type in ("Add", "Mul") else node.input[:1]
            assert {made_by.get(name) for name in data} == {"DequantizeLinear"}
            assert {other.op_type for other in model.graph.node if node.output[0] in other.input} == {"QuantizeLinear"}


@pytest.mark.parametrize("passes", [["normalize"], EVERY_BROADCAST_PASS], ids="+".join)
@pytest.mark.parametrize(("name", "zero"), [("int8", -128), ("int8", 5), ("uint8", 0), ("uint8", 131), ("int16", 0)])
def test_a_sub_of_activations_is_exact_for_every_pair(rewrite, name, zero, passes):
    model = onnx_model(
        f"""g ({name}[256,1] a, {name}[256] b) => ({name}[256,256] y)
        <float s = {{0.037}}, float t = {{0.11}}, {name} z = {{{zero}}}> {{
        p = DequantizeLinear(a, s, z) q = DequantizeLinear(b, t, z) d = Sub(p, q) y = QuantizeLinear(d, t, z) }}""",
        opset=21,
        ir_version=10,
    )
    values = np.linspace(np.iinfo(name).min, np.iinfo(name).max, 256).astype(name)
    result = rewrite.checked(model, *passes)
    assert result.ops["Sub"] == 0
    assert_no_float_island(result.onnx)
    oracle.assert_same_results(model, result.onnx, {"a": values[:, None], "b": values})


def test_a_weight_stays_int8_and_its_axis_moves(rewrite):
    after = rewrite.checked(CASES / "qdq_per_axis.onnxtxt").onnx
    dequantize, _ = after.graph.node
    weight = oracle.constants(after)[dequantize.input[0]]
    assert (weight.dtype, weight.tolist()) == (np.int8, [[[[127, -6, -128]]]])
    assert dequantize.attribute[0].i == 3


def test_an_int32_bias_keeps_its_zero_point_of_0(rewrite):
    model = """g (float[2,3] x) => (float[2,3] y) <int32[3] w = {-70000, 0, 9}, float s = {0.5}> {
        c = DequantizeLinear(w, s) y = Sub(x, c) }"""
    assert oracle.constants(rewrite.checked(model).onnx)["w"].tolist() == [[70000, 0, -9]]


def test_declines_where_the_zero_point_is_not_constant(rewrite):
    model = """g (float[3] x, int8[3] w, int8 z) => (float[3] y) <float s = {0.5}> {
        c = DequantizeLinear(w, s, z) y = Sub(x, c) }"""
    assert "zero point is not a constant" in rewrite.checked(model).reasons
