"""What happens once a change has failed, and what the user is told."""

import pytest

from core.base.sandbox import FORKED
from core.formats.onnx.model import OnnxModel
from core.formats.onnx.run import OrtSession
from core.graph.accuracy import Bound
from core.report.html import render_html
from tests.core.checks.wrong_rules import A, op
from tests.support.harness import CASES
from tests.support.tflite_models import binary

HALVES = " ".join(f"t{n} = Div(s, k) y{n} = Identity(t{n})" for n in range(6))
SIX_HALVES = f"""g (float[N] x) => ({", ".join(f"int64[1] y{n}" for n in range(6))}) <int64[1] k = {{2}}> {{
    s = Shape(x) {HALVES} }}"""
SIGMOID = "g (float[8] x, float[2,8] z) => (float[2,8] y) { t = Sigmoid(x) y = Sub(z, t) }"


def test_the_other_changes_stay(rewrite, sabotage):
    sabotage("t", op("Tanh", A))
    result = rewrite(SIGMOID, "normalize", "wrong", strict=True)
    assert (result.verdict, result.withdrawn) == ("identical", {"wrong"})
    assert result.path.read_bytes() == rewrite(SIGMOID, "normalize").path.read_bytes()
    assert result.report.skipped == []
    assert '<ul id="withdrawn">' in render_html(result.report)
    assert [path.name for path in result.path.parent.iterdir()] == [result.path.name]


def test_a_pass_that_keeps_failing_goes_as_a_whole(rewrite, sabotage):
    sabotage([f"t{n}" for n in range(6)], op("Identity", A))
    result = rewrite(SIX_HALVES, "wrong")
    assert (result.verdict, len(result.report.withdrawn), result.report.changes) == ("identical", 6, [])
    assert "failed at 3 nodes" in result.report.withdrawn[-1].reason


def test_an_invalid_result_is_withdrawn_without_verification_too(rewrite, sabotage):
    sabotage("t", op("Cast", op("Sigmoid", A), to=11))
    result = rewrite.unverified(SIGMOID, "wrong")
    assert (result.verdict, result.withdrawn) == ("skipped", {"wrong"})
    assert "onnx.checker" in result.report.withdrawn[0].reason


def test_a_fault_in_writing_cannot_be_taken_back(rewrite, monkeypatch):
    write = OnnxModel.write

    def write_wrongly(self, folder, name, rename_companions):
        files = write(self, folder, name, rename_companions)
        (folder / name).write_bytes((folder / name).read_bytes().replace(b"Sub", b"Add"))
        return files

    monkeypatch.setattr(OnnxModel, "write", write_wrongly)
    result = rewrite(SIGMOID, "align-ranks")
    assert (result.verdict, result.failure.kind, result.path) == ("different", "results-differ", None)
    assert "even with no pass run" in result.failure.detail


def test_what_only_the_runtimes_optimizer_gets_wrong_is_withdrawn(rewrite, sabotage, monkeypatch):
    load = OrtSession.__init__

    def miscompile(self, runnable):
        model = runnable.model.replace(b"Relu", b"Tanh") if runnable.is_optimized else runnable.model
        load(self, type(runnable)(**vars(runnable) | {"model": model}))

    monkeypatch.setattr(OrtSession, "__init__", miscompile)
    FORKED.close()
    sabotage("t", op("Relu", op("Sigmoid", A)))
    try:
        (withdrawn,) = rewrite(SIGMOID, "wrong").report.withdrawn
    finally:
        FORKED.close()
    assert "optimizations on" in withdrawn.reason


@pytest.mark.parametrize(("accuracy", "changes"), [("exact", 0), ("rounding", 0), ("approximate", 1)])
def test_an_approximation_is_made_only_if_asked_for(rewrite, sabotage, accuracy, changes):
    sabotage("t", op("Add", op("Sigmoid", A), 1e-5), Bound(error=2e-5))
    result = rewrite(SIGMOID, "wrong", accuracy=accuracy)
    assert (len(result.changes("wrong")), result.withdrawn) == (changes, set())
    assert (f"`accuracy` is {accuracy}" in result.reasons) == (not changes)


def test_exact_keeps_the_exact_changes_and_every_bit(rewrite):
    model = """g (float[8] x) => (float[8] y) <float a = {3}, float b = {7}> {
        i = Identity(x) m = Mul(i, a) y = Div(m, b) }"""
    assert rewrite.checked(model, "simplify", verdicts=["close"]).ops.total() == 1
    assert rewrite.checked(model, "simplify", accuracy="exact").ops == {"Mul": 1, "Div": 1}


@pytest.mark.parametrize(
    ("model", "samples_help"),
    [
        (CASES / "custom_op.onnxtxt", False),
        (binary("SQUARED_DIFFERENCE", [2, 3], [3], "int16", [(0.1, 0)] * 3), False),
        ("g (float[100000,100000] x) => (float[100000,100000] y) { y = Sub(x, x) }", False),
        ("g () => (float y) <float z = {0}> { d = Sub(z, z) y = Div(d, z) }", False),
        ("g (float[N] x) => (float[7,11] y) <int64[2] s = {7, 11}> { r = Reshape(x, s) y = Sub(r, r) }", True),
    ],
    ids=["custom op", "no kernel", "too large", "no inputs", "no size runs"],
)
def test_an_inconclusive_reason_says_whether_to_use_the_model_and_what_to_do(rewrite, model, samples_help):
    verification = rewrite(model).report.verification
    assert verification.verdict == "inconclusive"
    assert "can be used" in verification.reason or "Use the model with care" in verification.reason
    assert ("Supply `samples`" if samples_help else "on your own data") in verification.reason
    assert ("samples" in verification.reason) == samples_help


def test_a_right_change_to_what_a_constant_gives_is_not_withdrawn(rewrite):
    model = """g (float[2,3] x) => (float[2,3] y) <float[3] k = {1, 2, 3}, int64[2] a = {3, 1}, int64[1] b = {3}> {
        column = Reshape(k, a) row = Reshape(column, b) y = Add(x, row) }"""
    assert rewrite.checked(model, "merge-reshapes").ops == {"Add": 1}
