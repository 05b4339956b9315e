import onnx
import pytest

from core.base.errors import InvalidOptionsError
from tests.support.harness import CASES, REFUSALS, onnx_model

TWO_SUBS = """g (float[2,3] x, float[3] m) => (float[2,3] y) { ["head/sub[0]"] t = Sub(x, m) ["tail"] y = Sub(t, m) }"""


@pytest.mark.parametrize("glob", ["head/*", "head/sub[0]"])
def test_keep_leaves_a_node_untouched_and_reports_it(rewrite, glob):
    result = rewrite.checked(TWO_SUBS, keep=[glob])
    assert result.onnx.graph.node[0] == onnx.load(result.source).graph.node[0]
    assert result.ops["Sub"] == 1
    assert {(skip.node, skip.reason) for skip in result.report.skipped} == {("head/sub[0]", "`keep` names it")}


def test_warns_of_a_keep_that_matches_nothing(rewrite):
    assert any("'haed/*'" in warning for warning in rewrite(TWO_SUBS, keep=["haed/*"]).report.warnings)


def test_the_order_of_passes_does_not_matter(rewrite):
    one = rewrite(TWO_SUBS, "decompose-sub", "explicit-broadcast", "align-ranks")
    other = rewrite(TWO_SUBS, "align-ranks", "explicit-broadcast", "decompose-sub")
    assert one.path.read_bytes() == other.path.read_bytes()


def test_skip_takes_a_pass_out_of_a_group(rewrite):
    assert rewrite(TWO_SUBS, skip=["decompose-sub"]).report.passes == ["mark-new-shapes", "apply-new-shapes"]


def test_new_names_avoid_those_that_are_taken(rewrite):
    nodes = rewrite.checked(CASES / "name_collision.onnxtxt").onnx.graph.node
    assert len({node.name for node in nodes}) == len({node.output[0] for node in nodes}) == len(nodes)


def test_a_deep_chain_hits_no_recursion_limit(rewrite):
    model = onnx_model("g (float[2,3] t0, float[3] m) => (float[2,3] t5000) { }")
    model.graph.node.extend(onnx.helper.make_node("Sub", [f"t{i}", "m"], [f"t{i + 1}"]) for i in reversed(range(5000)))
    assert rewrite.unverified(model).ops == {"Reshape": 1, "Mul": 5000, "Add": 5000}


@pytest.mark.parametrize(
    ("options", "offered"),
    [({"pases": []}, "'passes'"), ({"skip": ["decompose_sub"]}, "'decompose-sub'"), ({"verify": {"run": 1}}, "'runs'")],
)
def test_a_misspelt_option_offers_the_nearest_name(rewrite, options, offered):
    with pytest.raises(InvalidOptionsError, match=f"Did you mean {offered}"):
        rewrite(TWO_SUBS, **options)


def test_a_malformed_node_is_left_alone(rewrite):
    model = (CASES / "qdq_per_axis.onnxtxt").read_text().replace("axis = 0", "axis = 7")
    assert "not as the rule expects" in rewrite.unverified(model, "align-ranks").reasons


def test_says_why_nothing_fused_when_weights_are_inputs_too(rewrite):
    (warning,) = rewrite(REFUSALS / "weights_listed_as_inputs.onnxtxt", "simplify").report.warnings
    assert "also listed as inputs" in warning


def test_warns_of_a_named_pass_that_does_not_serve_the_format(rewrite):
    warnings = rewrite(TWO_SUBS, "fuse-activation", "simplify").report.warnings
    assert warnings == ["`fuse-activation` does not rewrite onnx models."]
