import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES
from tests.support.tflite_models import Net

FOLD = ("fold-constants", "remove-dead-nodes")


def test_computes_a_chain_of_constants(rewrite):
    model = """g (float[2,2] x) => (float[2,2] y) <float[4] c = {1, 4, 9, 16}, int64[2] s = {2, 2}> {
        r = Sqrt(c) m = Reshape(r, s) t = Transpose(m) y = Add(x, t) }"""
    result = rewrite.checked(model, *FOLD)
    assert result.ops == {"Add": 1}
    assert {name: array.tolist() for name, array in oracle.constants(result.onnx).items()} == {"t": [[1, 3], [2, 4]]}


def test_folds_the_static_part_of_a_dynamic_shape(rewrite):
    model = """g (float[N,4] x) => (float[N,4] y) <int64 one = {1}> {
        s = Shape(x) w = Gather(s, one) f = Cast<to = 1>(w) y = Div(x, f) }"""
    assert rewrite.checked(model, *FOLD).ops == {"Div": 1}


@pytest.mark.parametrize("case", ["fold_blowup", "quantized_weights", "random_stays", "initializer_is_input"])
def test_leaves_what_is_no_constant_or_should_stay_small(rewrite, case):
    assert rewrite.checked(CASES / f"{case}.onnxtxt", *FOLD).report.changes == []


def test_says_why_it_did_not_fold(rewrite):
    assert "16,777,200 bytes" in rewrite.unverified(CASES / "fold_blowup.onnxtxt", *FOLD).reasons


def test_half_precision_weights_stay_so(rewrite):
    net = Net()
    weights = net.op("DEQUANTIZE", [net.constant("w", [1, 2, 3], "float16")], "wide", [3])
    model = net.finish(net.op("ADD", [net.input("x", [3]), weights], "y", [3]))
    assert rewrite.checked(model, *FOLD).report.changes == []


def test_removes_dead_nodes_and_weights_but_no_unknown_op(rewrite):
    model = """<ir_version: 8, opset_import: ["" : 13, "acme" : 1]>
        g (float[3] x) => (float[3] y) <float[3] c = {1, 2, 3}, float unused = {1}> {
        t = Add(x, c) dead = Relu(t) logged = acme.Log(x) y = Neg(x) }"""
    result = rewrite.unverified(model, "remove-dead-nodes")
    assert (result.ops, list(result.onnx.graph.initializer)) == ({"Neg": 1, "acme.Log": 1}, [])
