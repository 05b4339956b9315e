"""Verification can fail: wrong rules are caught, named and taken back."""

import random

import onnx
import pytest

from tests.core.checks.wrong_rules import IN_OPENVINO, WRONG_RULES
from tests.support.harness import CASES
from tests.support.openvino_oracle import openvino
from tests.support.public_models import shared_model


def as_op(op):
    return lambda node, ctx: ctx.build.op(op, node.inputs, "mistake")


def assert_blamed(result, node):
    assert [(change.pass_name, change.node) for change in result.report.withdrawn] == [("wrong", node)]
    assert result.changes("wrong") == []
    assert result.verdict != "different"
    assert result.path.exists()


def test_names_the_wrong_rule_among_right_ones_on_the_same_node(rewrite, sabotage):
    sabotage("y/Add", as_op("Mul"))
    assert_blamed(rewrite(CASES / "sub_small_first.onnxtxt", "normalize", "wrong"), "y/Add")


@pytest.mark.parametrize("name", WRONG_RULES)
def test_a_wrong_rule_is_withdrawn(rewrite, sabotage, name):
    if name in IN_OPENVINO:
        openvino()
    wrong = WRONG_RULES[name]
    sabotage(wrong.node, wrong.build, wrong.bound)
    result = rewrite(wrong.model, "wrong", accuracy="approximate")
    assert_blamed(result, wrong.node)
    assert result.report.changes == []


def test_a_fault_that_no_output_shows(rewrite, sabotage):
    sabotage("t", as_op("Sub"))
    model = "g (float[8] a, float[8] b) => (int64[1] y) { t = Add(a, b) y = Shape(t) }"
    assert_blamed(rewrite(model, "wrong"), "t")


def test_a_fault_that_only_negative_inputs_show(rewrite, sabotage):
    sabotage("y", as_op("Identity"))
    assert_blamed(rewrite("g (float a) => (float y) { y = Abs(a) }", "wrong"), "y")


def test_a_fault_in_a_branch_that_is_never_taken(rewrite, sabotage):
    sabotage("q", as_op("Sub"))
    model = """g (float[3] a, float[3] b) => (float[3] y) <bool k = {1}> { y = If(k) <
        then_branch = t () => (float[3] p) { p = Mul(a, b) }, else_branch = e () => (float[3] q) { q = Add(a, b) }> }"""
    assert_blamed(rewrite(model, "wrong"), "q")


def test_a_fault_in_a_model_that_cannot_run(rewrite, sabotage):
    sabotage("y", as_op("Add"))
    assert_blamed(rewrite(CASES / "custom_op.onnxtxt", "align-ranks", "wrong"), "y")


def test_a_result_that_does_not_load(rewrite, sabotage):
    sabotage("y/Add", lambda node, ctx: ctx.build.op("MatMul", node.inputs[:1] * 2, "mistake"))
    assert_blamed(rewrite(CASES / "sub_self.onnxtxt", "normalize", "wrong"), "y/Add")


@pytest.mark.parametrize("seed", range(20))
def test_one_add_turned_into_sub_in_a_text_detector(rewrite, sabotage, seed):
    """On made-up inputs this model's output is nearly 0 everywhere, whatever happens inside."""
    path = shared_model("onnx/ppocr4_det_paddle_op12.onnx")
    adds = [node.name for node in onnx.load(path).graph.node if node.op_type == "Add"]
    chosen = random.Random(0).sample(adds, 20)[seed]
    sabotage(chosen, as_op("Sub"))
    assert_blamed(rewrite(path, "normalize", "wrong", verify={"runs": 1}), chosen)
