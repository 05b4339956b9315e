"""`compare`, and what `inspect` counts."""

import numpy as np
import onnx
import pytest

from core.errors import InvalidModelError
from core.files import ModelFiles
from core.options import parse_options
from core.pipeline import compare, inspect
from core.report.html import render_comparison
from tests.support.graph_json import binary
from tests.support.harness import onnx_model
from tests.support.tflite_models import Net

CHAIN = """g (float[2,3] x) => (float[2,3] y) <float[3] w = {1, 2, 3}> {
    [first] a = Tanh(x)  [second] b = Add(a, w)  [third] y = Sin(b) }"""


def files(rewrite, model):
    return ModelFiles(rewrite.save(model), "<b>model")


def compared(rewrite, first, second, **options):
    return compare(files(rewrite, first), files(rewrite, second), parse_options(options))


def names(nodes):
    return {node.name: node.what for node in nodes}


def test_equal_models(rewrite):
    found = compared(rewrite, CHAIN, CHAIN)
    assert (found.verdict, found.differs, found.changed) == ("identical", False, [])
    assert [(pair.name, pair.max_abs_error) for pair in found.tensors] == [("a", 0), ("b", 0), ("y", 0)]
    assert found.tensors[0].cosine_similarity == pytest.approx(1)


@pytest.mark.parametrize(
    ("old", "new", "what"), [("Add", "Sub", "op"), ("2, 3}", "2, 3.5}", "weights"), ("(a, w)", "(x, w)", "inputs")]
)
def test_the_first_wrong_tensor_and_the_changed_node(rewrite, old, new, what):
    found = compared(rewrite, CHAIN, CHAIN.replace(old, new))
    assert (found.verdict, found.first_wrong, names(found.changed)) == ("different", "b", {"second": [what]})
    assert [pair.agrees for pair in found.tensors] == [True, False, False]
    assert what != "weights" or found.tensors[1].max_abs_error == pytest.approx(0.5)
    page = render_comparison(found)
    assert (page.count("<circle"), page.count('class="wrong"'), "<b>model" in page) == (3, 4, False)


def test_added_and_removed_nodes_and_the_tolerance(rewrite):
    other = CHAIN.replace("[third] y = Sin(b)", "[sine] c = Sin(b)  [copy] y = Identity(c)").replace(
        "2, 3}", "2, 3.001}"
    )
    found = compared(rewrite, CHAIN, other, verify={"rtol": 0.01})
    assert (found.verdict, list(names(found.added)), list(names(found.removed))) == (
        "close",
        ["sine", "copy"],
        ["third"],
    )


def test_a_quantized_model_is_compared_in_real_numbers(rewrite):
    def model(dtype, q_in, q_out):
        net = Net()
        return net.finish(net.op("TANH", [net.input("x", [4, 8], dtype, q_in)], "y", [4, 8], dtype, q_out))

    found = compared(rewrite, model("float32", None, None), model("int8", (0.04, 3), (1 / 128, 0)))
    assert (found.verdict, 0 < found.tensors[0].max_abs_error < 0.03) == ("close", True)


def test_models_that_cannot_be_compared(rewrite):
    with pytest.raises(InvalidModelError, match="Give two of one format"):
        compared(rewrite, CHAIN, binary([2], [2]))
    assert "second does not" in compared(rewrite, CHAIN, CHAIN.replace("[2,3]", "[4,3]")).reason
    header = '<ir_version: 8, opset_import: ["" : 13, "vendor" : 1]>'
    custom = header + CHAIN.replace("Tanh", "vendor.Op")
    assert [compared(rewrite, custom, other).differs for other in (custom, header + CHAIN)] == [False, True]


def test_inspect_counts_parameters_and_products(rewrite):
    model = onnx_model("""g (float[N,4,H,6] x) => (float[N,8,A,B] y) <int64[1] axis = {0}> {
        c = Conv<group = 2>(x, w)  t = ConvTranspose(c, u)  y = MatMul(t, m) }""")
    for name, shape in {"w": (6, 2, 3, 3), "u": (6, 8, 2, 2), "m": (5, 7)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    model.producer_name = "maker"
    found = inspect(files(rewrite, model))
    assert (found.opset, found.producer, found.parameters, found.uncounted_nodes) == (13, "maker", 108 + 192 + 35, 3)
    pinned = inspect(files(rewrite, model), parse_options({"dims": {"H": 6}}))
    assert (pinned.multiply_accumulates, pinned.uncounted_nodes) == (6 * 16 * 18 + 6 * 16 * 32 + 8 * 5 * 7 * 5, 0)


def test_inspect_tells_the_quantization(rewrite):
    net, q = Net(), (0.1, 0)
    operands = [
        net.input("x", [-1, 5], "int8", q),
        net.constant("w", np.ones((2, 5)), "int8", ([0.1, 0.2], [0, 0])),
        net.constant("b", np.zeros(2), "int32", ([0.01, 0.02], [0, 0])),
    ]
    found = inspect(files(rewrite, net.finish(net.op("FULLY_CONNECTED", operands, "y", [-1, 2], "int8", q))))
    assert found.quantization.model_dump() == {
        "weights": {"int8": 10, "int32": 2},
        "activations": {"int8": 1},
        "per_channel": True,
    }
    assert found.multiply_accumulates == 10
