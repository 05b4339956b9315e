import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS, onnx_model


def test_stretches_both_operands(rewrite):
    result = rewrite.checked(CASES / "sub_two_sided.onnxtxt", "explicit-broadcast")
    assert result.ops == {"Expand": 2, "Sub": 1, "Mul": 1}
    assert [edge.new_shape for edge in result.report.changes[0].edges] == [[4, 5, 3]] * 2


@pytest.mark.parametrize(("rows", "expands"), [(100, 0), (100_000, 1)])
def test_grows_a_constant_only_up_to_the_cap(rewrite, rows, expands):
    model = f"g (float[{rows},3] x) => (float[{rows},3] y) <float[3] c = {{1, 2, 3}}> {{ y = Add(x, c) }}"
    result = rewrite.checked(model, "explicit-broadcast")
    assert result.ops["Expand"] == expands
    assert result.report.summary.bytes_after < 2000


@pytest.mark.parametrize("sizes", [{"N": 1, "M": 4}, {"N": 4, "M": 1}, {"N": 4, "M": 4}, {"N": 0, "M": 1}])
def test_either_dynamic_dimension_may_be_the_one_that_stretches(rewrite, sizes):
    model = onnx_model("g (float[N,3] a, float[M,1] b) => (float[K,3] y) { y = Sub(a, b) }")
    after = rewrite.checked(model, *EVERY_BROADCAST_PASS).onnx
    feeds = oracle.random_feeds(model, **sizes)
    oracle.assert_same_results(model, after, feeds)
    assert oracle.implicit_broadcasts(after, feeds) == []


def test_dimensions_of_one_name_need_nothing(rewrite):
    model = "g (float[N,3] a, float[N,3] b) => (float[N,3] y) { r = Relu(a) y = Add(r, b) }"
    assert rewrite(model, "explicit-broadcast").report.changes == []


def test_a_question_mark_is_no_name(rewrite):
    model = onnx_model("g (float[N,3] a, float[N,3] b) => (float[K,3] y) { y = Add(a, b) }")
    for info in model.graph.input:
        info.type.tensor_type.shape.dim[0].dim_param = "?"
    assert rewrite.checked(model, "explicit-broadcast").ops["Expand"] == 2


def test_stale_inner_shapes_are_not_believed(rewrite):
    """As left by somebody who made the batch dynamic by editing the input alone."""
    model = onnx_model(
        "g (float[N,3] x) => (float[N,3] y) <float[1,3] r, float[1,3] c = {1, 2, 3}> { r = Relu(x) y = Add(r, c) }"
    )
    after = rewrite.checked(model, "explicit-broadcast").onnx
    del after.graph.value_info[:]
    assert oracle.implicit_broadcasts(after, oracle.random_feeds(model, N=4)) == []


def test_a_slope_with_a_dynamic_dimension_of_its_own(rewrite):
    model = onnx_model("g (float[N,3] x, float[M,1] slope) => (float[N,3] y) { y = PRelu(x, slope) }")
    after = rewrite.checked(model, "explicit-broadcast").onnx
    assert oracle.implicit_broadcasts(after, oracle.random_feeds(model, N=4, M=1)) == []


def test_a_stretched_exponent_may_round_in_another_way(rewrite):
    model = "g (float[64,64] x) => (float[64,64] y) <float two = {2}> { y = Pow(x, two) }"
    assert rewrite.checked(model, "explicit-broadcast", verdicts=["identical", "close"]).changes("explicit-broadcast")
    assert "`accuracy` is exact" in rewrite.checked(model, "explicit-broadcast", accuracy="exact").reasons
