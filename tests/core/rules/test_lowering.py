"""The rules that targets use, each named by itself."""

import math

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import onnx_oracle as oracle
from tests.support import tflite_oracle
from tests.support.harness import CASES, onnx_model, seeded
from tests.support.tflite_models import Net, binary

SAME = ("identical", "close")


def lowered(rewrite, text, name, opset=13):
    model = onnx_model(text, opset)
    result = rewrite.checked(model, name, verdicts=SAME)
    oracle.assert_same_results(model, result.onnx, rtol=1e-6)
    onnx.checker.check_model(result.onnx, full_check=True)
    return result


@pytest.mark.parametrize(
    ("name", "body", "ops"),
    [
        ("replace-neg", "y = Neg(a)", {"Mul": 1}),
        ("replace-reciprocal", "y = Reciprocal(a)", {"Div": 1}),
        ("replace-square", "y = Pow(a, two)", {"Mul": 1}),
        ("replace-square", "y = Pow(a, c)", {"Pow": 1}),
        ("replace-div-by-constant", "y = Div(a, c)", {"Mul": 1}),
        ("replace-div-by-constant", "y = Div(c, a)", {"Div": 1}),
        ("chain-variadic", "y = Sum(a, b, c, a)", {"Add": 3}),
        ("chain-variadic", "y = Mean(a, b, c)", {"Add": 2, "Div": 1}),
        ("chain-variadic", "y = Max(b, c, a)", {"Max": 2}),
        ("chain-variadic", "y = Min(a, b)", {"Min": 1}),
    ],
)
def test_arithmetic(rewrite, name, body, ops):
    header = "g (float[2,3] a, float[2,1] b) => (float[2,3] y) <float two = {2}, float[3] c = {2, 3, 4}>"
    assert lowered(rewrite, f"{header} {{ {body} }}", name).ops == ops


@pytest.mark.parametrize(("kind", "divisor", "reason"), [("int32", 3, "no reciprocals"), ("float", 0, "overflow")])
def test_a_division_that_no_multiplication_equals_is_left(rewrite, kind, divisor, reason):
    model = f"g ({kind}[4] a) => ({kind}[4] y) <{kind} c = {{{divisor}}}> {{ y = Div(a, c) }}"
    assert reason in rewrite.unverified(model, "replace-div-by-constant").reasons


@pytest.mark.parametrize(
    ("name", "model", "ops"),
    [
        ("replace-squared-difference", binary("SQUARED_DIFFERENCE", [2, 3], [3]), {"SUB": 1, "MUL": 1}),
        (
            "replace-div-by-constant",
            binary("DIV", [2, 3], np.float32([2, 3, 7]), fusedActivationFunction=1),
            {"MUL": 1},
        ),
        ("replace-square", binary("POW", [2, 3], np.float32(2)), {"MUL": 1}),
        ("broadcast-to-tile", CASES / "npu_broadcast_to.tflite", {"TILE": 1, "ADD": 1}),
        ("gather-to-slice", CASES / "npu_gather_one_index.tflite", {"SLICE": 1}),
        ("reshape-mean", CASES / "npu_mean_batch2.tflite", {"RESHAPE": 2, "MEAN": 1}),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_tflite(rewrite, name, model, ops):
    assert rewrite.checked(model, name, verdicts=SAME).ops == ops


def test_a_quantized_division_by_one_number(rewrite):
    model = binary("DIV", [256], np.uint8([131]), "uint8", q=((0.1, 128), (1.0, 128), (0.04, 128)))
    result = rewrite.checked(model, "replace-div-by-constant", verdicts=SAME)
    before, after = (tflite_oracle.run(m, np.arange(256, dtype=np.uint8))[0].astype(int) for m in (model, result.path))
    assert result.ops == {"MUL": 1}
    assert np.abs(before - after).max() <= 1


def test_add_n_becomes_a_chain(rewrite):
    net = Net()
    total = net.op("ADD_N", [net.input(name, [2, 3]) for name in "abc"], "y", [2, 3])
    assert rewrite.checked(net.finish(total), "chain-variadic", verdicts=SAME).ops == {"ADD": 2}


def test_pixels_are_quantized_without_floats(rewrite):
    net = Net()
    floats = net.op("CAST", [net.input("x", [1, 256], "uint8")], "floats", [1, 256])
    model = net.finish(net.op("QUANTIZE", [floats], "y", [1, 256], "int8", q=(1.0, -128)))
    result = rewrite.checked(model, "requantize-directly")
    assert "CAST" not in result.ops
    tflite_oracle.assert_same_results(model, result.path, np.arange(256, dtype=np.uint8)[None])


@pytest.mark.parametrize(
    ("bounds", "masks", "index"),
    [
        (([0, 1, 0], [0, 2, 0], [1, 1, 1]), {"beginMask": 5, "endMask": 5, "shrinkAxisMask": 2}, np.s_[:, 1]),
        (([-1, 0, 1], [0, 3, 6], [1, 2, 2]), {"shrinkAxisMask": 1}, np.s_[-1, 0:3:2, 1:6:2]),
        (([0, 2], [0, 3], [1, 1]), {"ellipsisMask": 1, "shrinkAxisMask": 2}, np.s_[..., 2]),
    ],
)
def test_a_slice_that_drops_axes(rewrite, bounds, masks, index):
    data = np.arange(48, dtype=np.float32).reshape(2, 4, 6)
    net = Net()
    inputs = [net.input("x", [2, 4, 6]), *(net.constant(f"b{i}", given, "int32") for i, given in enumerate(bounds))]
    model = net.finish(net.op("STRIDED_SLICE", inputs, "y", list(data[index].shape), **masks))
    result = rewrite.checked(model, "split-shrinking-slice")
    assert result.ops["RESHAPE"] == 1
    np.testing.assert_array_equal(tflite_oracle.run(result.path, data)[0], data[index], strict=True)


@pytest.mark.parametrize(
    ("op", "indices", "shape", "ops"),
    [
        ("Gather<axis = 1>", "int64 i = {-1}", "N,4", {"Slice": 1, "Squeeze": 1}),
        ("Gather<axis = -1>", "int64[3] i = {1, 2, 3}", "N,5,3", {"Slice": 1}),
        ("Gather<axis = 1>", "int64[3] i = {4, 0, 1}", "N,3,4", {"Slice": 2, "Concat": 1}),
    ],
)
def test_gather_of_constant_indices(rewrite, op, indices, shape, ops):
    model = f"g (float[N,5,4] x) => (float[{shape}] y) <{indices}> {{ y = {op}(x, i) }}"
    assert lowered(rewrite, model, "gather-to-slice").ops == ops


def test_gather_nd_of_constant_indices(rewrite):
    model = "g (float[3,3,2] x) => (float[2,2] y) <int64[2,2] i = {0, 0, 2, -1}> { y = GatherND(x, i) }"
    assert lowered(rewrite, model, "gather-to-slice").ops == {"Reshape": 1, "Slice": 2, "Concat": 1}


@pytest.mark.parametrize(
    "product",
    ["p = Mul(x, g) y = Mul(p, half)", "p = Mul(half, g) y = Mul(x, p)", "p = Mul(x, half) y = Mul(g, p)"],
)
def test_the_erf_pattern_becomes_gelu_at_opset_20(rewrite, product):
    model = f"""g (float[2,9] x) => (float[2,9] y)
        <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}> {{
        d = Div(x, root) e = Erf(d) g = Add(e, one) {product} }}"""
    result = lowered(rewrite, model, "erf-to-gelu")
    assert (result.ops, result.onnx.opset_import[0].version) == ({"Gelu": 1}, 20)
    assert rewrite(model.replace("1.4142135", "1.41"), "erf-to-gelu").report.changes == []


@seeded(40)
@given(st.data())
def test_any_run_of_high_rank_is_lowered(rewrite, data):
    shape = data.draw(st.lists(st.integers(1, 3), min_size=5, max_size=7))
    size = math.prod(shape)
    model = onnx_model(f"g (float[{size}] x) => (float[{size}] y) {{ t0 = Reshape(x, high) }}")
    arrays = {"high": np.int64(shape), "flat": np.int64([size])}
    for step in range(steps := data.draw(st.integers(1, 4))):
        op, inputs, attrs = data.draw(st.sampled_from(["Transpose", "Relu", "Sub"])), [f"t{step}"], {}
        if op == "Transpose":
            attrs["perm"] = data.draw(st.permutations(range(len(shape))))
            shape = [shape[axis] for axis in attrs["perm"]]
        elif op == "Sub":
            first = data.draw(st.integers(0, len(shape) - 1))
            dims = shape[first : first + 2] + [1] * len(shape[first + 2 :])
            arrays[f"c{step}"] = np.random.default_rng(step).random(dims, np.float32)
            inputs.insert(data.draw(st.integers(0, 1)), f"c{step}")
        model.graph.node.append(onnx.helper.make_node(op, inputs, [f"t{step + 1}"], **attrs))
    model.graph.node.append(onnx.helper.make_node("Reshape", [f"t{steps}", "flat"], ["y"]))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())

    after = rewrite.checked(model, "lower-rank", verify={"runs": 1}).onnx

    oracle.assert_same_results(model, after)
    tensors = oracle.run(after, oracle.random_feeds(after), [node.output[0] for node in after.graph.node])
    assert max(array.ndim for array in tensors.values()) <= 4


def test_a_weight_that_must_be_dequantized_at_a_high_rank_is_left(rewrite):
    model = """g (float[N,1,1,1,2] x) => (float[N,1,1,1,2] y) <int8[1,1,1,1,2] w = {1, 2}, float s = {0.1}> {
        d = DequantizeLinear(w, s) y = Add(x, d) }"""
    assert "dequantized at this rank" in rewrite.checked(model, "lower-rank").reasons
