"""`input_shapes`, `dims`, `cut_at` and `opset`."""

import numpy as np
import onnx
import pytest

from core.base.errors import InvalidOptionsError
from core.base.files import ModelFiles
from core.pipeline import inspect
from tests.support import onnx_oracle, openvino_oracle, tflite_oracle
from tests.support.graph_json import binary, edge, eltwise, layers
from tests.support.harness import CASES, onnx_model
from tests.support.tflite_models import Net

FLATTENS = """g (float[N,C,2] x, float[N,1] z) => (float[N,M] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}> {
    s = Shape(x) n = Slice(s, zero, one) t = Concat<axis = 0>(n, rest) r = Reshape(x, t) y = Add(r, z) }"""


def interface(result):
    described = inspect(ModelFiles(result.path, result.path.name))
    return [{tensor.name: tensor.shape for tensor in tensors} for tensors in (described.inputs, described.outputs)]


@pytest.mark.parametrize("pins", [{"input_shapes": {"x": [4, 3, 2]}}, {"dims": {"N": 4, "C": 3}}])
def test_pinning_onnx_makes_shape_arithmetic_vanish(rewrite, pins):
    result = rewrite.checked(FLATTENS, **pins)
    assert result.ops == {"Reshape": 1, "Add": 1}
    assert interface(result) == [{"x": [4, 3, 2], "z": [4, 1]}, {"y": [4, 6]}]
    assert [dim.dim_value for dim in result.onnx.graph.output[0].type.tensor_type.shape.dim] == [4, 6]
    onnx.checker.check_model(result.onnx, full_check=True)


def test_pinning_tflite(rewrite):
    net = Net()
    x = net.input("x", [-1, 6])
    flat = net.op("RESHAPE", [x, net.constant("rest", [-1], "int32")], "flat", [-1])
    sizes = net.op("SHAPE", [x], "sizes", [2], "int32", outType=2)
    back = net.op("RESHAPE", [flat, sizes], "y", [-1, -1])
    found = net.op("WHERE", [back], "found", [-1, 2], "int64")
    result = rewrite.checked(net.finish(back, found), input_shapes={"x": [3, 6]})
    assert "SHAPE" not in result.ops
    assert interface(result) == [{"x": [3, 6]}, {"y": [3, 6], "found": [None, 2]}]


def test_pinning_openvino(rewrite):
    ops = openvino_oracle.openvino().opset13
    x = openvino_oracle.parameter("x", [-1, 6])
    y = ops.reshape(ops.relu(ops.reshape(x, [-1], False)), ops.shape_of(x), False)
    result = rewrite.checked(openvino_oracle.save(rewrite.new_folder(), [y], [x]), input_shapes={"x": [3, 6]})
    assert "ShapeOf" not in result.ops
    assert list(interface(result)[1].values()) == [[3, 6]]


def test_pinning_graph_json(rewrite):
    graph = binary(["N", 3], ["M"])
    graph["edges"][1]["new_shape"] = [1, "M"]
    result = rewrite.checked(graph, "explicit-broadcast", dims={"N": 2, "M": 3})
    assert layers(result.json)["Broadcast_for:op-1"]["params"]["shape"] == [2, 3]


def test_cutting_onnx_drops_what_follows_and_the_inputs_it_needed(rewrite):
    result = rewrite.checked(FLATTENS, cut_at=["r"])
    assert [list(side) for side in interface(result)] == [["x"], ["r"]]
    assert result.changes("cut-at")[0].removed == ["y", "z"]
    onnx.checker.check_model(result.onnx, full_check=True)


def test_a_cut_before_a_custom_op_is_inconclusive_and_the_passes_are_still_verified(rewrite):
    model = """<ir_version: 8, opset_import: ["" : 13, "acme" : 1]>
        g (float[2,3] x, float[3] m) => (float[2,3] y) { t = Sub(x, m) y = acme.Plugin(t) }"""
    verification = rewrite.checked(model, cut_at=["t"], verdicts=["inconclusive"]).report.verification
    assert verification.runs == 3
    assert "beside the original as cut, its results are identical" in verification.reason


def test_cutting_tflite(rewrite):
    net = Net()
    x = net.input("x", [2, 3])
    inner = net.op("ABS", [x], "inner", [2, 3])
    result = rewrite.checked(net.finish(net.op("SQRT", [inner], "y", [2, 3]), signature="serve"), cut_at=["inner"])
    assert result.ops == {"ABS": 1}
    assert tflite_oracle.run(result.path, np.full((2, 3), -4, np.float32))[0].tolist() == [[4] * 3] * 2


def test_cutting_openvino(rewrite):
    ops = openvino_oracle.openvino().opset13
    x = openvino_oracle.parameter("x", [2, 3])
    path = openvino_oracle.save(rewrite.new_folder(), [ops.relu(ops.abs(x, name="inner"))], [x])
    assert rewrite.checked(path, cut_at=["inner"]).ops == {"Abs": 1}


def test_cutting_graph_json_at_a_tensor_that_is_still_read(rewrite):
    graph = binary([2, 3], [3])
    graph["layers"].append(eltwise("square", "mul"))
    graph["edges"] += [edge("op", "square", 0), edge("op", "square", 1)]
    result = rewrite.checked(graph, cut_at=["op", "square"])
    assert list(interface(result)[1]) == ["op/Output", "square/Output"]


@pytest.mark.parametrize("opset", [13, 18, 21])
def test_raising_the_opset_restates_what_changed(rewrite, opset):
    model = onnx_model(
        """g (float[N,3,4] x) => (float[1,N,3,1] y) <float[3] w = {1, 2, 3}> { s = Softmax<axis = 1>(x)
        c = Clip<min = 0.01, max = 0.2>(s) m = ReduceMean<axes = [2]>(c) y = Unsqueeze<axes = [0]>(m) }""",
        9,
        4,
    )
    result = rewrite.checked(model, opset=opset, passes=[])
    assert result.onnx.opset_import[0].version == opset
    onnx.checker.check_model(result.onnx, full_check=True)
    onnx_oracle.assert_same_results(model, result.onnx)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shapes": {"xx": [1, 1, 2]}}, "Did you mean 'x'"),
        ({"input_shapes": {"x": [1, 1, 3]}}, "Only dynamic dimensions"),
        ({"input_shapes": {"x": [1, 2]}}, r"the model takes \[N, C, 2\]"),
        ({"input_shapes": {"x": [1, 1, 2], "z": [2, 1]}}, "'N' is pinned to both 1 and 2"),
        ({"dims": {"batch": 1}}, "Known: N, C"),
        ({"dims": {"N": 0}}, "dims.N"),
        ({"cut_at": ["rr"]}, "Did you mean 'r'"),
        ({"opset": 9}, "can be lowered to is 11"),
        ({"opset": 999}, "newest opset"),
    ],
)
def test_says_what_is_wrong_with_an_option(rewrite, options, message):
    with pytest.raises(InvalidOptionsError, match=message):
        rewrite(FLATTENS, **options)


def test_opset_is_for_onnx(rewrite):
    with pytest.raises(InvalidOptionsError, match="no operator sets"):
        rewrite(CASES / "sub_int8.tflite", opset=13)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("g (float[N,4] x) => (y) <int64[2] s = {3, 4}> { y = Reshape(x, s) }", "elements would be both 8 and 12"),
        ("g (float[1,N] x, float[3,1] w) => (y) { y = MatMul(x, w) }", "inner dimension"),
        ("g (float[N] w) => (y) <float[3] w = {1, 2, 3}> { y = Relu(w) }", "its default is"),
    ],
)
def test_refuses_a_pin_with_which_the_model_cannot_run(rewrite, model, message):
    with pytest.raises(InvalidOptionsError, match=message):
        rewrite(model, dims={"N": 2})
