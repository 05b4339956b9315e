import numpy as np
import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, onnx_model


@pytest.mark.parametrize("dtype", ["float", "double", "float16", "int8", "int16", "int32", "int64"])
def test_becomes_mul_and_add_in_the_operands_type(rewrite, dtype):
    model = onnx_model(f'g ({dtype}[2,3] a, {dtype}[2,3] b) => ({dtype}[2,3] y) {{ ["s"] y = Sub(a, b) }}', 14)
    after = rewrite.checked(model, "decompose-sub").onnx
    assert [(node.name, node.op_type) for node in after.graph.node] == [("s/Power", "Mul"), ("s/Add", "Add")]
    assert list(after.graph.node[1].input) == ["a", "s/Power"]
    onnx.checker.check_model(after, full_check=True)


def test_negates_a_constant_in_place(rewrite):
    result = rewrite.checked(CASES / "metadata.onnxtxt", "decompose-sub")
    assert result.ops == {"Add": 1, "Identity": 1}
    assert oracle.constants(result.onnx)["c"].tolist() == [-1, -2, -3, -4]


def test_keeps_every_special_value(rewrite):
    special = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38, -3.4e38])
    a, b = np.meshgrid(special, special)
    model = onnx_model("g (float[8,8] a, float[8,8] b) => (float[8,8] y) { y = Sub(a, b) }")
    expected, actual = (oracle.run(m, {"a": a, "b": b})["y"] for m in (model, rewrite(model).onnx))
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    assert (np.signbit(actual) == np.signbit(expected))[numbers].all()


def test_leaves_unsigned_types_and_says_why(rewrite):
    result = rewrite.checked(CASES / "sub_uint8.onnxtxt")
    assert result.ops["Sub"] == 1
    assert "uint8 has no -1" in result.reasons


def test_leaves_a_sub_of_another_domain(rewrite):
    model = """<ir_version: 8, opset_import: ["" : 13, "acme" : 1]>
        g (float[2,3] a, float[3] b) => (float[2,3] y) { y = acme.Sub(a, b) }"""
    assert rewrite(model).report.changes == []


def test_carries_the_nodes_metadata_over(rewrite):
    model = onnx_model("g (float[3] a, float[3] b) => (float[3] y) { y = Sub(a, b) }", ir_version=10)
    model.graph.node[0].doc_string = "centres"
    model.graph.node[0].metadata_props.add(key="source", value="net.py:7")
    total = rewrite.checked(model).onnx.graph.node[-1]
    assert (total.doc_string, total.metadata_props[0].value) == ("centres", "net.py:7")


def test_warns_that_it_can_slow_a_runtime(rewrite):
    assert "slow" in rewrite(CASES / "sub_self.onnxtxt").report.warnings[0]
    (warning,) = rewrite(CASES / "width_bias.onnxtxt").report.warnings
    assert all(words in warning for words in ("Ranks were aligned", "slow", "`target`"))
    assert "Sub" not in warning
    assert rewrite(CASES / "width_bias.onnxtxt", "decompose-sub").report.warnings == []
