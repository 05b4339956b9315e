"""An inexact change is not made where a last bit can decide a result."""

import numpy as np
import pytest

from tests.support.harness import onnx_model

WEIGHTS = ", ".join(map(str, np.random.default_rng(0).standard_normal(16).astype(np.float32)))
CONSTANTS = f"""float k = {{41}}, float two = {{2}}, int64[1] first = {{0}}, int64 trips = {{2}}, bool go = {{1}},
    float[4,4] trained = {{{WEIGHTS}}}, float[4,4] ones = {{{", ".join("1" * 16)}}}"""
FUNCTIONS = """<domain: "local", opset_import: ["" : 18]> Plain (a) => (b) { b = Abs(a) }"""
HEADER = '<ir_version: 9, opset_import: ["" : 18, "local" : 1, "vendor" : 1]>'


def divided_and_then(rest, result="float[4,4]"):
    graph = f"g (float[4,4] x, bool c) => ({result} y) <{CONSTANTS}> {{ d = Div(x, k) {rest} }}"
    return onnx_model(f"{HEADER} {graph} {FUNCTIONS}")


def branch(then):
    return f"""r = If(c) <then_branch = t () => (float[4,4] p) {{ p = {then} }},
        else_branch = e () => (float[4,4] q) {{ q = Neg(x) }}>"""


def loop(body, start="d"):
    return f"""y = Loop(trips, go, {start}) <body = b (int64 i, bool m, float[4,4] v) => (bool n, float[4,4] w) {{
        n = Identity(m) {body} }}>"""


JUMPS = {
    "a floor after ops that move data": ("f = Flatten(d) t = Transpose(f) y = Floor(t)", "float[4,4]"),
    "a comparison after smooth ops": ("s = Sqrt(d) e = Exp(s) y = Less(e, two)", "bool[4,4]"),
    "an integer cast": ("y = Cast<to = 6>(d)", "int32[4,4]"),
    "an arg max": ("s = Softmax(d) y = ArgMax(s)", "int64[1,4]"),
    "a sum with round weights": ("s = MatMul(d, ones) y = Round(s)", "float[4,4]"),
    "an op that we do not know": ("y = vendor.Mystery(d)", "float[4,4]"),
    "a call": ("y = local.Plain(d)", "float[4,4]"),
    "inside a branch": (branch("Ceil(d)") + " y = Abs(r)", "float[4,4]"),
    "after a branch": (branch("Abs(d)") + " y = Ceil(r)", "float[4,4]"),
    "on a loop's state": (loop("w = Floor(v)"), "float[4,4]"),
    "on a loop's next trip": (loop("f = Floor(v) w = Add(f, d)", start="x"), "float[4,4]"),
    "far away": (
        " ".join(f"a{n + 1} = Abs({f'a{n}' if n else 'd'})" for n in range(200)) + " y = Sign(a200)",
        "float[4,4]",
    ),
}
NO_JUMPS = {
    "smooth ops": ("s = Tanh(d) y = MatMul(s, ones)", "float[4,4]"),
    "a shape": ("s = Shape(d) y = Equal(s, first)", "bool[2]"),
    "a smooth branch": (branch("Abs(d)") + " y = Abs(r)", "float[4,4]"),
    "a smooth loop": (loop("w = Tanh(v)"), "float[4,4]"),
}


@pytest.mark.parametrize("name", JUMPS)
def test_the_division_stays_before(rewrite, name):
    result = rewrite.unverified(divided_and_then(*JUMPS[name]), "replace-div-by-constant")
    assert result.ops["Div"] == 1
    assert "across a whole number" in result.reasons


@pytest.mark.parametrize("name", NO_JUMPS)
def test_the_division_goes_before(rewrite, name):
    model = divided_and_then(*NO_JUMPS[name])
    result = rewrite.checked(model, "replace-div-by-constant", verdicts=["close"])
    assert (result.ops["Div"], result.report.warnings) == (0, [])


def test_a_jump_behind_trained_weights_gets_a_warning(rewrite):
    model = divided_and_then("s = MatMul(d, trained) y = ArgMax(s)", "int64[1,4]")
    result = rewrite.unverified(model, "replace-div-by-constant")
    assert result.ops["Div"] == 0
    assert "ArgMax 'y'" in result.report.warnings[0]


def test_a_functions_result_counts_as_rounded(rewrite):
    function = """<domain: "local", opset_import: ["" : 18]> Share (a) => (b) {
        k = Constant<value_float = 41.0>() b = Div(a, k) }"""
    model = f"{HEADER} g (float[4] x) => (float[4] y) {{ d = local.Share(x) y = Floor(d) }} {function}"
    assert "whose callers may round it" in rewrite.checked(model, "replace-div-by-constant").reasons


def test_a_dead_jump_holds_nothing_back(rewrite):
    model = divided_and_then("dead = Floor(d) y = Abs(d)")
    passes = ("remove-dead-nodes", "replace-div-by-constant")
    assert rewrite.checked(model, *passes, verdicts=["close"]).ops["Div"] == 0
