"""If, Loop and Scan bodies, and local functions."""

import onnx

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS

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


def test_a_function_whose_callers_differ(rewrite):
    model = f"""{WITH_FUNCTIONS} g (float[2,3] x, float[3] m, int64[3] k) => (float[2,3] y, int64[3] w) {{
        y = local.Minus(x, m) w = local.Minus(k, k) }}
        {FUNCTION} Minus (a, b) => (c) {{ c = Sub(a, b) }}"""
    result = rewrite.checked(model)
    assert result.report.changes == []
    assert {skip.pass_name for skip in result.report.skipped} == {"mark-new-shapes", "decompose-sub"}
