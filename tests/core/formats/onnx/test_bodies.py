"""If, Loop and Scan bodies, and local functions."""

import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS, onnx_model

WITH_FUNCTIONS = '<ir_version: 9, opset_import: ["" : 16, "local" : 1]>\n'
FUNCTION = '<domain: "local", opset_import: ["" : 16]>\n'


def test_both_branches_of_an_if(rewrite):
    result = rewrite.checked(CASES / "if_outer_scope.onnxtxt")
    assert {change.graph for change in result.report.changes} == {"main/y/then_branch", "main/y/else_branch"}
    assert result.report.verification.changes_checked_alone == len(result.report.changes)
    assert oracle.constants(result.onnx)["c"].tolist() == [1, 2, 3]


def test_a_loop_body_that_declares_no_shapes(rewrite):
    model = """g (float[2,3] x, float[3] m) => (float[2,3] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool more, state) => (again, next) {
            again = Identity(more) next = Sub(state, m) }> }"""
    result = rewrite.checked(model, *EVERY_BROADCAST_PASS)
    assert result.ops["Sub"] == 0
    assert [edge.new_shape for edge in result.changes("apply-new-shapes")[0].edges] == [[1, 3]]


def test_a_carried_value_whose_rank_grows_is_not_guessed(rewrite):
    model = """g (float[3] x, float[2,3] m) => (float[2,3] y) <int64 n = {2}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool more, state) => (again, next) {
            again = Identity(more) next = Add(state, m) }> }"""
    result = rewrite.checked(model)
    assert result.report.changes == []
    assert "'state'" in result.reasons


def test_a_carried_value_whose_size_grows_is_dynamic(rewrite):
    model = """g (float[1,3] x, float[3] m) => (float[N,3] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool more, state) => (again, next) {
            again = Identity(more) moved = Add(state, m) next = Concat<axis = 0>(state, moved) }> }"""
    assert rewrite.checked(model, "explicit-broadcast").ops["Expand"] == 1


def test_a_scan_body(rewrite):
    model = """g (float[3] start, float[5,2,3] rows) => (float[3] last, float[5,2,3] y) {
        last, y = Scan(start, rows) <num_scan_inputs = 1, body = b (state, row) => (next, out) {
            next = Neg(state) out = Sub(row, state) }> }"""
    result = rewrite.checked(model)
    assert (result.ops["Sub"], result.ops["Reshape"], result.report.skipped) == (0, 1, [])


def test_a_function_whose_callers_agree(rewrite):
    model = f"""{WITH_FUNCTIONS} g (float[2,3] x, float[4,3] z, float[3] m) => (float[2,3] y, float[4,3] w) {{
        y = local.Centre<by = 2.0>(x, m) w = local.Centre<by = 3.0>(z, m) }}
        {FUNCTION} Centre <by> (a, b) => (c) {{
            k = Constant<value_float: float = @by>() t = Mul(b, k) c = Sub(a, t) }}"""
    result = rewrite.checked(model, *EVERY_BROADCAST_PASS)
    assert (result.ops["Sub"], result.report.skipped) == (0, [])
    assert {change.graph for change in result.report.changes} == {"local::Centre"}
    onnx.checker.check_model(result.onnx, full_check=True)


TWO_KINDS = f"""{WITH_FUNCTIONS} g (float[2,3] x, float[3] m, int64[3] k) => (float[2,3] y, int64[3] w, float[2,3] v) {{
    y = local.Minus(x, m) w = local.Minus(k, k) v = local.Minus(y, m) }}
    {FUNCTION} Minus (a, b) => (c) {{ d = Sub(a, b) c = Identity(d) }}"""


def test_a_function_whose_callers_differ(rewrite):
    result = rewrite.checked(TWO_KINDS)
    assert (result.ops["Sub"], result.ops["Reshape"], result.report.skipped) == (0, 1, [])
    assert [node.op_type for node in result.onnx.graph.node] == ["Minus", "Minus_2", "Minus"]
    assert result.report.summary.nodes_before == 5
    assert any("'local::Minus_2'" in warning for warning in result.report.warnings)
    onnx.checker.check_model(result.onnx, full_check=True)
    oracle.assert_same_results(onnx_model(TWO_KINDS), result.onnx)


def test_a_function_is_copied_only_where_a_rule_gains_by_it(rewrite):
    assert rewrite.checked(TWO_KINDS, "fold").onnx == onnx_model(TWO_KINDS)
    result = rewrite.checked(TWO_KINDS, "clean-up")
    assert [[node.op_type for node in function.node] for function in result.onnx.functions] == [["Sub"]]
    assert result.report.summary.nodes_after == 4


def test_callers_that_differ_through_another_function(rewrite):
    model = onnx_model(f"""{WITH_FUNCTIONS}
        g (float[2,3] x, float[4,2,3] z, float[3] m) => (float[2,3] y, float[4,2,3] w) {{
        y = local.Outer(x, m) w = local.Outer(z, m) }}
        {FUNCTION} Plus (a, b) => (c) {{ c = Add(a, b) }}
        <domain: "local", opset_import: ["local" : 1]> Outer (a, b) => (c) {{ c = local.Plus(a, b) }}""")
    result = rewrite.checked(model)
    assert (len(result.onnx.functions), result.ops["Reshape"], result.report.skipped) == (4, 2, [])
    oracle.assert_same_results(model, result.onnx)


@pytest.mark.parametrize(("dims", "test"), [("None,None", "Equal(rows, columns)"), ("N,3", "Greater(rows, zero)")])
def test_a_branch_is_not_chosen_on_a_guess_about_sizes(rewrite, dims, test):
    model = f"""g (float[{dims}] x, float[3] m) => (y) <int64 zero = {{0}}, int64 one = {{1}}, int64[1] a = {{0}}> {{
        s = Shape(x) rows = Gather(s, zero) columns = Gather(s, one) k = {test}
        t = If(k) <then_branch = p () => (u) {{ u = Unsqueeze(m, a) }}, else_branch = q () => (v) {{ v = Neg(m) }}>
        y = Add(t, m) }}"""
    assert rewrite.checked(model).report.changes == []


def test_a_body_in_a_model_that_lists_its_initializers(rewrite):
    model = """g (bool k, float[2,3] x, float[3] m) => (float[2,3] y) { y = If(k) <
        then_branch = t () => (float[2,3] a) { a = Sub(x, m) },
        else_branch = e () => (float[2,3] b) { b = Neg(x) }> }"""
    onnx.checker.check_model(rewrite.checked(onnx_model(model, 8, 3)).onnx, full_check=True)


@pytest.mark.parametrize(("models", "functions"), [(7, 7), (15, 14)])
def test_a_function_of_an_older_opset(rewrite, models, functions):
    model = f"""<ir_version: 8, opset_import: ["" : {models}, "local" : 1]>
        g (float[N,3] x, float[3] m) => (float[N,3] y) {{ y = local.Minus(x, m) }}
        <domain: "local", opset_import: ["" : {functions}]> Minus (a, b) => (c) {{ c = Sub(a, b) }}"""
    onnx.checker.check_model(rewrite.checked(model, *EVERY_BROADCAST_PASS).onnx, full_check=True)


def test_a_quantized_pattern_in_a_body_is_checked_from_its_integers(rewrite):
    model = """g (bool k, int8[2,3] a, int8[3] b) => (float[2,3] y) <float s = {0.1}, int8 z = {3}> {
        p = DequantizeLinear(a, s, z) q = DequantizeLinear(b, s, z) y = If(k) <
        then_branch = t () => (float[2,3] u) { u = Sub(p, q) },
        else_branch = e () => (float[2,3] v) { v = Neg(p) }> }"""
    assert rewrite.checked(model).report.verification.changes_checked_alone == 3


def test_a_branchs_untyped_output_that_becomes_a_constant_gets_its_type(rewrite):
    model = """g (float[2] x, bool c) => (float[2] y) <float[2] k = {1, 2}> { y = If(c) <
        then_branch = t () => (p) { p = Neg(k) }, else_branch = e () => (q) { q = Abs(x) }> }"""
    assert rewrite.checked(model, "fold").ops == {"If": 1, "Abs": 1}
