"""Targets as data: what they find, where their rules fire, and users' own."""

import pytest

from core.base.errors import InvalidOptionsError
from core.targets.catalog import built_in_targets
from tests.support.harness import CASES
from tests.support.tflite_models import Net


def profile(**constraint):
    return {"name": "mine", "formats": ["onnx"], "constraints": [{"name": "rule", "reason": "No", **constraint}]}


def offenders(report):
    return [violation.node for violation in report.violations.before]


def test_every_constraint_has_a_source_and_a_toolchain():
    constraints = [constraint for target in built_in_targets().values() for constraint in target.constraints]
    assert len(built_in_targets()) == 13
    assert all(constraint.source and constraint.toolchain for constraint in constraints)


@pytest.mark.parametrize(
    ("target", "model", "gone"),
    [
        ("tosa", CASES / "where_three_ranks.onnxtxt", None),
        ("armnn", CASES / "sub_small_first_relu.tflite", None),
        ("tidl", CASES / "sub_two_sided.onnxtxt", "Sub"),
        ("nnapi", "g (float[2,3,4,5,6] a, float[6] b) => (float[2,3,4,5,6] y) { y = Add(a, b) }", None),
        ("openvino", CASES / "subtract_pdpd_axis1.xml", None),
        ("no-broadcast", CASES / "center.graph.json", None),
        ("no-broadcast", CASES / "mul_4d_by_1d.tflite", None),
        (
            "coreml",
            """g (float[2,60] x) => (float[120] y) <int64[6] s = {2, 1, 3, 2, 5, 2}, int64[1] flat = {120}> {
            r = Reshape(x, s) t = Transpose<perm = [0, 1, 4, 5, 2, 3]>(r) y = Reshape(t, flat) }""",
            None,
        ),
    ],
)
def test_a_profile_from_documents_cures_its_violations_and_says_it_is_partial(rewrite, target, model, gone):
    result = rewrite.checked(model, target=target, strict=True, verdicts=["identical", "close"])
    assert result.report.violations.before
    assert all(violation.cured_by for violation in result.report.violations.before)
    assert gone not in result.ops
    assert any("partial" in warning for warning in result.report.warnings)


@pytest.mark.parametrize("target", ["qnn-htp", "rknn"])
def test_the_reciprocal_in_an_rms_norm_becomes_a_division(rewrite, target):
    model = """<ir_version: 8, opset_import: ["": 17]> g (float[1,2,4] x) => (float[1,2,4] y)
        <float two = {2}, float epsilon = {0.001}, float[4] weight = {1, 2, 3, 4}> {
        square = Pow(x, two) mean = ReduceMean<axes = [-1]>(square) sum = Add(mean, epsilon) root = Sqrt(sum)
        factor = Reciprocal(root) normal = Mul(x, factor) y = Mul(weight, normal) }"""
    result = rewrite.checked(model, target=target, compiler="off", strict=True, verdicts=["identical", "close"])
    assert (offenders(result.report), result.ops["Reciprocal"]) == (["factor"], 0)


def test_a_rule_fires_only_on_the_node_that_is_refused(rewrite):
    model = "g (float[2,3] a, float[2,3] b) => (float[2,3] y) <float[3] c = {1, 2, 3}> { t = Sub(a, c) y = Sub(t, b) }"
    result = rewrite.checked(model, target="tidl")
    assert [change.node for change in result.report.changes] == ["y"]
    assert rewrite(model, "decompose-sub", target="tidl").ops["Sub"] == 0


def test_a_cure_that_would_be_refused_too_is_declined(rewrite):
    target = profile(test="no-ops", ops=["Neg", "Mul"], cured_by=["replace-neg"])
    result = rewrite("g (float[4] a) => (float[4] y) { y = Neg(a) }", target=target, strict=True)
    assert "would refuse the Mul in its place" in result.reasons
    assert result.failure.kind == "strict-not-met"


def test_a_float_model_for_an_integer_npu_gets_one_statement(rewrite):
    (violation,) = rewrite.check(CASES / "gpu_rank5_inside.tflite", "ethos-u55").violations.before
    assert (violation.node, violation.ops) == (None, {"RESHAPE": 2, "ADD": 1})
    assert "Quantize" in violation.remedy


def test_a_dynamic_shape_names_the_option_that_cures_it(rewrite):
    case = CASES / "dynamic_dims.onnxtxt"
    (violation,) = rewrite.check(case, "qnn-htp").violations.before
    assert violation.remedy == "Pin 'x', 'm' with `input_shapes` or `dims`."
    assert rewrite.check(case, "qnn-htp", input_shapes={"x": [1, 2, 3, 4]}).violations.before == []


def test_check_rewrites_nothing_and_says_what_would_cure(rewrite):
    report = rewrite.check(CASES / "npu_broadcast_to.tflite", "ethos-u55")
    assert report.changes == []
    assert [violation.cured_by for violation in report.violations.after] == [["broadcast-to-tile"]]


def test_suggests_the_cut_before_refused_post_processing(rewrite):
    model = """g (float[1,4] x) => (int64[2,N] y) <float[4,2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
        t = MatMul(x, w) r = Relu(t) s = Softmax(r) y = NonZero(s) }"""
    assert rewrite.check(model, profile(test="no-ops", ops=["NonZero"])).violations.suggested_cut_at == ["s"]
    assert rewrite.check(model, profile(test="no-ops", ops=["MatMul"])).violations.suggested_cut_at == []


@pytest.mark.parametrize(("batch", "cut"), [("B", []), ("1", ["s"])])
def test_suggests_no_cut_for_what_pinning_cures(rewrite, batch, cut):
    model = f"""g (float[{batch},4] x) => (int64[2,N] y) <float[4,2] w = {{1, 2, 3, 4, 5, 6, 7, 8}}> {{
        t = MatMul(x, w) r = Relu(t) s = Softmax(r) y = NonZero(s) }}"""
    violations = rewrite.check(model, profile(test="static-shapes")).violations
    assert violations.after
    assert violations.suggested_cut_at == cut


def test_one_sided_broadcast_in_a_users_profile(rewrite):
    target = profile(test="one-sided-broadcast", cured_by=["one-sided-broadcast"])
    result = rewrite.checked(CASES / "sub_two_sided.onnxtxt", target=target, strict=True)
    assert (offenders(result.report), result.ops["Expand"]) == (["d"], 1)


def test_a_target_can_choose_broadcast_to(rewrite):
    target = profile(test="equal-shapes", cured_by=["explicit-broadcast"])
    target |= {"formats": ["tflite"], "preferred_ops": ["BROADCAST_TO"]}
    assert rewrite.checked(CASES / "mul_4d_by_1d.tflite", target=target).ops["TILE"] == 0


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("ethos-u56", "Did you mean 'ethos-u"),
        ("ethos-u55", "takes tflite, and the model is onnx"),
        (profile(test="max-rank"), "needs `limit`"),
        (profile(test="max-rank", limt=4), "Did you mean 'limit'"),
        (profile(test="equal-ranks", cured_by=["align-rank"]), "Did you mean 'align-ranks'"),
    ],
)
def test_a_bad_target_is_explained(rewrite, target, message):
    with pytest.raises(InvalidOptionsError, match=message):
        rewrite(CASES / "sub_self.onnxtxt", target=target)


def test_a_mean_is_not_reshaped_to_an_axis_that_is_too_long(rewrite):
    net, grid = Net(), (0.1, 0)
    inputs = [net.input("x", [2, 67, 67, 67], "int8", grid), net.constant("axes", [1, 2, 3], "int32")]
    result = rewrite(net.finish(net.op("MEAN", inputs, "y", [2], "int8", grid)), target="ethos-u55")
    assert (result.report.changes, len(result.report.violations.after)) == ([], 2)
    assert "at most 4096" in result.reasons
