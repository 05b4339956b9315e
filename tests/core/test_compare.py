"""`compare`, and what `inspect` counts."""

import numpy as np
import onnx
import pytest

from core.base.errors import InvalidModelError
from core.base.files import ModelFiles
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
    header = '<ir_version: 8, opset_import: ["" : 13, "vendor" : 1]>'
    custom = header + CHAIN.replace("Tanh", "vendor.Op")
    assert [compared(rewrite, custom, other).differs for other in (custom, header + CHAIN)] == [False, True]


def test_inputs_of_other_shapes_are_the_reason(rewrite):
    found = compared(rewrite, CHAIN, CHAIN.replace("[2,3]", "[4,3]"))
    assert (found.verdict, found.reason) == (
        "different",
        "The input 'x' is [2, 3] in the first model and [4, 3] in the second.",
    )


def test_a_dynamic_model_is_compared_at_the_size_of_a_pinned_one(rewrite):
    found = compared(rewrite, CHAIN.replace("[2,3]", "[N,3]"), CHAIN.replace("[2,3]", "[11,3]"))
    assert (found.verdict, "only on [11, 3]" in found.warnings[0]) == ("identical", True)


@pytest.mark.parametrize(("factor", "verdict"), [(100000, "different"), (100, "close")])
def test_a_narrower_type_hides_no_overflow(rewrite, factor, verdict):
    start = f"<float c = {{{factor}}}> {{ s = Sigmoid(x)  t = Mul(s, c)"
    single = f"g (float[4] x) => (float[4] y) {start}  y = Add(t, c) }}"
    half = f"g (float[4] x) => (float16[4] y) {start}  u = Add(t, c)  y = Cast<to = 10>(u) }}"
    assert compared(rewrite, single, half).verdict == verdict
    assert compared(rewrite, half, single).differs == (verdict == "different")


@pytest.mark.parametrize(("dtype", "code"), [("int64", 7), ("float", 1)])
def test_classes_get_no_tolerance(rewrite, dtype, code):
    model = f"""g (float[1,4] x) => ({dtype}[1,1] y) <float s = {{0.05}}, int8 z = {{0}}, {dtype}[1] k = {{900}}> {{
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  i = ArgMax<axis = 1>(d)
        c = Cast<to = {code}>(i)  y = Add(c, k) }}"""
    found = compared(rewrite, model, model.replace("900", "901"))
    assert (found.verdict, found.first_wrong, found.tensors[-1].max_abs_error) == ("different", "y", 1)


@pytest.mark.parametrize(("steps", "verdict"), [(2, "close"), (4, "different")])
def test_an_output_on_one_grid_may_be_two_steps_off(rewrite, steps, verdict):
    model = """g (float[64] x) => (float[64] y) <float s = {0.01}, int8 z = {0}, float k = {0.0}> {
        t = Tanh(x)  a = Add(t, k)  q = QuantizeLinear(a, s, z)  y = DequantizeLinear(q, s, z) }"""
    found = compared(rewrite, model, model.replace("{0.0}", f"{{{steps / 100}}}"))
    assert found.verdict == verdict


BRANCH = """If(big) <then_branch = a () => (float[4] u) { u = Div(x, c) },
    else_branch = b () => (float[4] e) { e = Identity(x) }>"""
NESTED = f"""If(big) <then_branch = outer () => (float[4] v) {{ v = {BRANCH} }},
    else_branch = other () => (float[4] w) {{ w = Identity(x) }}>"""


@pytest.mark.parametrize(
    ("branch", "verdict"), [(BRANCH, "different"), (NESTED, "inconclusive")], ids=["top", "nested"]
)
def test_a_change_in_a_branch_that_no_input_takes(rewrite, branch, verdict):
    model = f"""g (float[4] x) => (float[4] y) <float t = {{2}}, float c = {{255}}> {{
        s = Sin(x)  m = ReduceMax<keepdims = 0>(s)  big = Greater(m, t)  y = {branch} }}"""
    found = compared(rewrite, model, model.replace("255", "1"))
    assert (found.verdict, found.differs) == (verdict, True)
    assert verdict != "different" or found.tensors[-1].differs_only == "with the other branch of 'y'"
    assert compared(rewrite, model, model).verdict == "identical"


def test_a_change_that_only_large_values_show(rewrite):
    model = "g (float[8] x) => (float[8] y) <float low = {0}, float high = {60}> { y = Clip(x, low, high) }"
    assert compared(rewrite, model, model.replace("Clip(x, low, high)", "Relu(x)")).verdict == "different"


def test_every_signature_is_compared_with_its_namesake(rewrite):
    def model(**ops):
        first = Net()
        for place, (signature, op) in enumerate(ops.items()):
            net = first.subgraph() if place else first
            made = net.finish(net.op(op, [net.input("x", [4])], "y", [4]), signature=signature)
        return made

    original = model(encode="TANH", decode="SIN")
    found = compared(rewrite, original, model(encode="TANH", decode="COS"))
    assert (found.verdict, found.first_wrong) == ("different", "decode: y")
    assert compared(rewrite, original, model(decode="SIN", encode="TANH")).verdict == "identical"
    assert compared(rewrite, original, model(encode="TANH")).reason == "The second model lacks the signature 'decode'."


def test_no_tensor_of_a_long_model_is_skipped(rewrite):
    nodes = "  ".join(f"t{n + 1} = Neg(t{n})" for n in range(5002))
    model = f"g (float[2] t0) => (float[2] t5002) {{ {nodes} }}"
    found = compared(rewrite, model, model.replace("Neg(t1)", "Abs(t1)"), verify={"runs": 1})
    assert (len(found.tensors), found.unpaired_tensors) == (5002, 0)


def test_a_float_input_is_made_up_within_the_quantized_ones_range(rewrite):
    def model(dtype, q):
        net = Net()
        inner = net.op("RELU", [net.input("x", [256], dtype, q)], f"renamed for {dtype}", [256], dtype, q)
        return net.finish(net.op("RELU6", [inner], "y", [256], dtype, q))

    found = compared(rewrite, model("float32", None), model("int8", (1 / 255, -128)))
    assert (found.verdict, [pair.name for pair in found.tensors]) == ("close", ["renamed for float32", "y"])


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
