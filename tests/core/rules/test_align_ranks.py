import numpy as np
import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, onnx_model


@pytest.mark.parametrize(
    ("op", "operands", "result"),
    [
        *((op, "float", "float") for op in ("Add", "Sub", "Mul", "Div", "Pow", "PRelu", "Max", "Min", "Sum", "Mean")),
        *((op, "float", "bool") for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")),
        *((op, "bool", "bool") for op in ("And", "Or", "Xor")),
        *((op, "int32", "int32") for op in ("Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor")),
        ('BitShift<direction = "LEFT">', "uint32", "uint32"),
    ],
)
def test_aligns_every_broadcasting_op(rewrite, op, operands, result):
    model = onnx_model(f"g ({operands}[2,4,3] a, {operands}[3] b) => ({result}[2,4,3] y) {{ y = {op}(a, b) }}", 18)
    reshape, node = rewrite.checked(model, "align-ranks").onnx.graph.node
    assert (reshape.op_type, reshape.name) == ("Reshape", "Reshape_for:y-1")
    assert list(node.input) == ["a", "Reshape_for:y-1"]


def test_reshapes_a_constant_with_one_reader_in_place(rewrite):
    result = rewrite.checked(CASES / "sub_small_first.onnxtxt", "align-ranks")

    assert list(result.onnx.graph.node[0].input) == ["c", "x"]
    assert oracle.constants(result.onnx)["c"].tolist() == [[[[1, 2, 3]]]]
    (change,) = result.changes("apply-new-shapes")
    assert (change.modified, change.added, change.removed) == (["y", "c"], [], [])
    assert change.edges[0].model_dump() == {"port": 0, "shape": [3], "new_shape": [1, 1, 1, 3]}


def test_leaves_a_shared_constant_to_its_other_readers(rewrite):
    result = rewrite.checked(CASES / "shared_constant.onnxtxt", "align-ranks")
    constants = oracle.constants(result.onnx)
    assert [constants[node.input[1]].shape for node in result.onnx.graph.node] == [(1, 3), (1, 1, 1, 3), (3,)]


def test_leaves_a_constant_that_is_an_output(rewrite):
    model = "g (float[2,3] x) => (float[2,3] y, float[3] c) <float[3] c = {1, 2, 3}> { y = Add(x, c) }"
    assert oracle.constants(rewrite.checked(model).onnx)["c"].shape == (3,)


def test_does_not_copy_a_large_shared_constant(rewrite):
    model = onnx_model("g (float[2,50000] x) => (float[2,50000] y, float[50000] z) { y = Add(x, c) z = Relu(c) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(50000, dtype=np.float32), "c"))
    result = rewrite.checked(model)
    assert result.ops["Reshape"] == 1
    assert result.report.summary.bytes_after < result.report.summary.bytes_before + 500


def test_an_overridable_initializer_is_no_constant(rewrite):
    result = rewrite.checked(CASES / "initializer_is_input.onnxtxt")
    feeds = {"x": np.ones((2, 3), np.float32), "c": np.float32([7, 8, 9])}
    assert oracle.run(result.onnx, feeds)["y"].tolist() == [[-6, -7, -8]] * 2


def test_readers_share_one_reshape_per_shape(rewrite):
    model = """g (float[2,3] a, float[2,2,3] b, float[3] m) => (float[2,3] p, float[2,3] q, float[2,2,3] r) {
        p = Add(a, m) q = Mul(m, a) r = Div(b, m) }"""
    assert rewrite.checked(model).ops["Reshape"] == 2


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("dims", ["S,T", "0,3", "?,?"])
def test_unsqueezes_where_reshape_cannot_say_it(rewrite, dims, opset):
    model = onnx_model(f"g (float[2,{dims}] x, float[{dims}] m) => (float[2,{dims}] y) {{ y = Add(x, m) }}", opset)
    result = rewrite.checked(model, verdicts=["identical", "inconclusive"])
    assert result.ops == {"Unsqueeze": 1, "Add": 1}
    oracle.assert_same_results(model, result.onnx)


def test_marking_alone_only_reports(rewrite):
    result = rewrite(CASES / "sub_small_first.onnxtxt", "mark-new-shapes")
    assert result.onnx == onnx.load(result.source)
    assert [edge.new_shape for change in result.report.changes for edge in change.edges] == [[1, 1, 1, 3]]
    assert "only reported" in result.report.warnings[0]


def test_reports_a_rank_that_cannot_be_known(rewrite):
    model = """g (float[2,3] x, float[N,3] z) => (float[2,3] y) { ["drop"] s = Squeeze(z) ["add"] y = Add(x, s) }"""
    result = rewrite.checked(model)
    assert result.report.changes == []
    (skipped,) = result.report.skipped
    assert (skipped.pass_name, skipped.node) == ("mark-new-shapes", "add")
    assert "Squeeze 'drop'" in skipped.reason


def test_a_declared_rank_is_not_believed_where_the_data_decides(rewrite):
    model = "g (float[N,1,3] x, float[3] m) => (y) <float[N,3] s> { s = Squeeze(x) y = Add(s, m) }"
    assert rewrite.checked(model).report.changes == []


def test_aligning_the_exponent_of_a_column_may_round_in_another_way(rewrite):
    model = "g (float[5000,1] x) => (float[5000,1] y) <float two = {2}> { y = Pow(x, two) }"
    assert rewrite.checked(model, verdicts=["identical", "close"]).changes("apply-new-shapes")
    assert rewrite.checked(model, accuracy="exact").report.changes == []
