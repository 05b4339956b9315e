"""`batch`, judged by running both models here, row by row."""

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

from core.base.errors import InvalidOptionsError
from core.formats.onnx.dialect import OnnxDialect
from core.graph.parallel_axes import every_axis
from tests.core.checks.test_growth import TARGET, magnified
from tests.core.test_interface import interface
from tests.support import openvino_oracle
from tests.support.harness import EDITS
from tests.support.tflite_models import Net

MODELS = {
    "a flatten": "g (float[B,2,3] x) => (float[B,6] y) <int64[2] s = {B, -1}> { y = Reshape(x, s) }",
    "heads merged with the batch": """g (float[B,4,6] x) => (float[B,4,6] y)
        <int64[4] split = {B, 4, 2, 3}, int64[3] merged = {-1, 4, 3},
        int64[4] apart = {B, 2, 4, 3}, int64[3] s = {B, 4, 6}> {
        a = Reshape(x, split)  b = Transpose<perm = [0, 2, 1, 3]>(a)  q = Reshape(b, merged)
        k = Transpose<perm = [0, 2, 1]>(q)  w = MatMul(q, k)  p = Softmax(w)  v = MatMul(p, q)
        c = Reshape(v, apart)  d = Transpose<perm = [0, 2, 1, 3]>(c)  y = Reshape(d, s) }""",
    "the sequence first": """g (float[B,4,2] x) => (float[B,4,2] y)
        <int64[2] flat = {-1, 2}, int64[3] s = {4, B, 2}, float[2,2] w = {1, 2, 3, 4}> {
        t = Transpose<perm = [1, 0, 2]>(x)  f = Reshape(t, flat)  g = Gemm(f, w)  r = Reshape(g, s)
        y = Transpose<perm = [1, 0, 2]>(r) }""",
    "a class token": """g (float[B,2,2] x) => (float[B,3,2] y) <float[1,1,2] token = {5, 7}, int64[3] s = {B, 1, 2}> {
        t = Expand(token, s)  y = Concat<axis = 1>(t, x) }""",
    "a slice and a resize": """g (float[B,1,4,2] x) => (float[B,1,4,4] y)
        <int64[2] from = {0, 0}, int64[2] to = {B, 2}, int64[2] axes = {0, 2}, int64[4] sizes = {B, 1, 4, 4}> {
        s = Slice(x, from, to, axes)  y = Resize<mode = "nearest">(s, "", "", sizes) }""",
    "a length that is merged with it": """g (float[B,T,2] x) => (float[B,T,2] y) <int64[2] flat = {-1, 2}> {
        f = Reshape(x, flat)  p = Softmax(f)  s = Shape(x)  y = Reshape(p, s) }""",
    "its size as a number": """g (float[B,T] x) => (float[B,T] y) {
        s = Shape(x)  n = ReduceProd(s)  count = Cast<to = 1>(n)  y = Div(x, count) }""",
    "its size in a branch": """g (float[B,T] x) => (float[B,T] y) <int64 two = {2}> {
        s = Shape(x)  n = ReduceProd<keepdims = 0>(s)  many = Greater(n, two)
        count = If(many) <then_branch = a () => (float t) { m = ReduceSum<keepdims = 0>(s)  t = Cast<to = 1>(m) },
                          else_branch = b () => (float e) { e = Cast<to = 1>(n) }>
        y = Div(x, count) }""",
    "a loop's first state": """g (float[B,3,2] x) => (float[B,2] y) <int64[2] s = {B, 2}> {
        zeros = ConstantOfShape(s)
        y = Scan<num_scan_inputs = 1, scan_input_axes = [1], body = b (float[B,2] h, float[B,2] v) => (float[B,2] n) {
            a = Add(h, v)  n = Tanh(a) }>(zeros, x) }""",
    "a dynamic length": """g (float[B,T,4] x) => (float[B,T,2,2] y)
        <int64[1] b = {B}, int64[2] rest = {2, 2}, int64[1] one = {1}> {
        s = Shape(x)  t = Gather(s, one)  target = Concat<axis = 0>(b, t, rest)  y = Reshape(x, target) }""",
}


def run_onnx(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


@pytest.mark.parametrize(("old", "new"), [(1, 4), (1, "N"), (2, 3), (2, "N")])
@pytest.mark.parametrize("name", MODELS)
def test_onnx(rewrite, name, old, new):
    result = rewrite(MODELS[name].replace("B", str(old)), batch=new, skip=["normalize"], strict=True)
    [[given], [made]] = (list(shapes.values()) for shapes in interface(result))
    assert (result.failure, given[0], made[0]) == (None, new, new)

    size = new if isinstance(new, int) else 7
    rows = np.random.default_rng(0).standard_normal(
        (size, *(5 if dim == "T" else dim for dim in given[1:])), np.float32
    )
    expected = [run_onnx(result.source, np.stack([row] * old))[0] for row in rows]
    np.testing.assert_allclose(run_onnx(result.path, rows), expected, 1e-4, 1e-6)
    onnx.checker.check_model(result.onnx, full_check=True)


@pytest.mark.parametrize("batch", [3, "N"])
@pytest.mark.parametrize(("dtype", "q"), [("float32", None), ("int8", (0.1, 3))])
def test_tflite(rewrite, batch, dtype, q):
    net = Net()
    ints = lambda name, data: net.constant(name, data, "int32")  # noqa: E731
    x = net.input("x", [1, 4, 2], dtype, q)
    cut = net.op("SLICE", [x, ints("begin", [0, 1, 0]), ints("size", [1, 2, 2])], "cut", [1, 2, 2], dtype, q)
    token = net.constant("token", [[[5, 7]]], dtype, q)
    both = net.op("CONCATENATION", [token, cut], "both", [1, 3, 2], dtype, q, axis=1)
    result = rewrite(net.finish(net.op("RESHAPE", [both, ints("flat", [1, 6])], "y", [1, 6], dtype, q)), batch=batch)
    assert result.verdict == "identical"

    rows, interpreter = np.arange(24).reshape(3, 4, 2).astype(dtype), Interpreter(str(result.path))
    [given], [made] = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.resize_tensor_input(given["index"], rows.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], rows)
    interpreter.invoke()
    assert interpreter.get_tensor(made["index"]).tolist() == [[5, 7, *row[1:3].flat] for row in rows]


@pytest.mark.parametrize("batch", [3, "N"])
def test_openvino(rewrite, batch):
    ops = openvino_oracle.openvino().opset13
    x = openvino_oracle.parameter("x", [1, 2, 3])
    y = ops.reshape(ops.concat([ops.constant(np.ones((1, 1, 3), np.float32)), x], 1), [1, 9], False)
    result = rewrite(openvino_oracle.save(rewrite.new_folder(), [y], [x]), batch=batch)
    assert (result.verdict, list(interface(result)[1].values())) == ("identical", [[3 if batch == 3 else None, 9]])


def test_graph_json(rewrite):
    graph = {
        "layers": [
            {"name": "x", "type": "Input", "shape": [1, 2, 3]},
            {"name": "flat", "type": "Reshape", "params": {"shape": [1, 6]}},
        ],
        "edges": [{"from_layer": "x", "to_layer": "flat", "to_port": 0}],
    }
    result = rewrite(graph, batch=4)
    assert (result.verdict, interface(result)) == ("identical", [{"x": [4, 2, 3]}, {"flat": [4, 6]}])


@pytest.mark.parametrize("node", ["Softmax<axis = 0>(x)", "ReduceMax<axes = [0]>(x)", "CumSum(x, zero)"])
def test_a_node_that_mixes_rows_is_named_and_can_be_cut_off(rewrite, node):
    model = f"g (float[1,3] a) => (float[1,3] y) <int64 zero = {{0}}> {{ x = Tanh(a)  [mixer] y = {node} }}"
    with pytest.raises(InvalidOptionsError, match=r"'mixer': its result mixes.*`cut_at`"):
        rewrite(model, batch=2)
    assert interface(rewrite(model, batch=2, cut_at=["x"]))[1] == {"x": [2, 3]}


def test_a_pin_that_a_reshape_contradicts_suggests_it(rewrite):
    path = EDITS / "batch_baked_in_reshape.onnxtxt"
    with pytest.raises(InvalidOptionsError, match="set `batch` to 4"):
        rewrite(path, dims={"N": 4})
    assert interface(rewrite(path, batch=4, input_shapes={"x": [4, 6, 4, 4]}))[1] == {"y": [4, 2, 3, 4, 4]}


@pytest.mark.parametrize("rows", [1, 3])
def test_samples_may_have_the_old_batch_or_the_new(rewrite, rows):
    sample = {"x": np.random.default_rng(0).standard_normal((rows, 6, 4, 4))}
    assert rewrite(EDITS / "batch_fixed_at_one.onnxtxt", batch=3, samples=[sample]).verdict == "identical"


@pytest.mark.parametrize(
    ("case", "op"),
    [("topk2", "Gather"), ("mvn", "MeanVarianceNormalization"), ("one_sample", "Gather"), ("if_then", "ReduceMax")],
)
def test_rows_that_mix_on_some_inputs_are_refused(rewrite, case, op):
    with pytest.raises(InvalidOptionsError, match=f"through {op} .*mixes the rows"):
        rewrite(EDITS / f"batch_{case}.onnxtxt", batch=2)


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        ("q, scale, zero = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, scale, zero)", "Linear .*not known"),
        ("y = RandomNormalLike(x)", "RandomNormalLike .*not known"),
    ],
)
def test_what_cannot_be_proved_is_refused_by_name(rewrite, nodes, why):
    with pytest.raises(InvalidOptionsError, match=why):
        rewrite(f"g (float[1,3] x) => (float[1,3] y) {{ {nodes} }}", batch=2)


def test_a_table_is_repeated_within_steps_that_are_merged_with_the_batch(rewrite):
    model = """g (float[1,2,2] x) => (float[1,2,2] y)
        <int64[2] flat = {-1, 2}, int64[3] s = {2, 1, 2}, float[2,2] table = {1, 2, 3, 4}> {
        t = Transpose<perm = [1, 0, 2]>(x)  f = Reshape(t, flat)  a = Add(f, table)  r = Reshape(a, s)
        y = Transpose<perm = [1, 0, 2]>(r) }"""
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    assert run_onnx(rewrite(model, batch=3).path, x).tolist() == (x + np.array([[1, 2], [3, 4]])).tolist()


def test_a_later_input_may_be_pinned_to_the_new_batch(rewrite):
    model = "g (float[N,2] x, float[M,2] z) => (float[?,2] y) { y = Add(x, z) }"
    result = rewrite(model, batch=4, input_shapes={"x": [3, 2], "z": [4, 2]})
    assert interface(result)[0] == {"x": [4, 2], "z": [4, 2]}


def test_an_output_may_not_go_on_giving_the_old_batch(rewrite):
    with pytest.raises(InvalidOptionsError, match="the output 'sizes' is computed from a tensor's shape"):
        rewrite("g (float[N,3] x) => (float[N,3] y, int64[2] sizes) { y = Relu(x)  sizes = Shape(y) }", batch=4)


def test_a_row_may_not_pick_the_branch_for_all(rewrite):
    model = """g (float[1] x) => (float[1] y) <float limit = {1e6}> { over = Greater(x, limit)
        y = If(over) <then_branch = a () => (float[1] t) { t = Neg(x) },
                      else_branch = b () => (float[1] e) { e = Relu(x) }> }"""
    with pytest.raises(InvalidOptionsError, match="whether its body runs depends on the rows"):
        rewrite(model, batch=2)


@pytest.mark.parametrize("batch", [2, "N"])
def test_both_branches_are_mended(rewrite, batch):
    model = """g (float[1,2,2] x, bool flag) => (float[1,4] y) <int64[2] s = {1, 4}> {
        y = If(flag) <then_branch = a () => (float[1,4] t) { n = Neg(x)  t = Reshape(n, s) },
                      else_branch = b () => (float[1,4] e) { e = Reshape(x, s) }> }"""
    session = onnxruntime.InferenceSession(rewrite(model, batch=batch, strict=True).path)
    x = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    for flag, sign in ((True, -1), (False, 1)):
        assert session.run(None, {"x": x, "flag": np.array(flag)})[0].tolist() == (sign * x.reshape(2, 4)).tolist()


@pytest.mark.parametrize("mixes", [False, True])
def test_both_branches_are_followed_in_ir(rewrite, mixes):
    ov = openvino_oracle.openvino()
    ops, x = ov.opset13, openvino_oracle.parameter("x", [1, 3])
    flag, (a, b) = ops.parameter([], bool, name="flag"), (ops.parameter([1, 3], np.float32) for _ in range(2))
    results = ops.result(ops.softmax(a, 0 if mixes else 1)), ops.result(ops.relu(b))
    branch = ops.if_op(flag.output(0))
    branch.set_then_body(ov.Model([results[0]], [a]))
    branch.set_else_body(ov.Model([results[1]], [b]))
    branch.set_input(x.output(0), a, b)
    path = openvino_oracle.save(rewrite.new_folder(), [branch.set_output(*results)], [x, flag])
    if mixes:
        with pytest.raises(InvalidOptionsError, match=r"(?i)through softmax .*mixes the rows"):
            rewrite(path, batch=2)
    else:
        assert list(interface(rewrite(path, batch=2, strict=True))[1].values()) == [[2, 3]]


def test_a_state_gets_the_batch_where_its_output_has_it(rewrite):
    result = rewrite(EDITS / "batch_state.onnxtxt", batch=4, strict=True)
    assert interface(result) == [{"x": [4, 3], "state": [2, 4, 2]}, {"y": [4, 2], "state_out": [2, 4, 2]}]
    assert "The input 'state' has its batch in axis 1." in result.report.warnings

    random = np.random.default_rng(0)
    x, state = random.standard_normal((4, 3), np.float32), random.standard_normal((2, 4, 2), np.float32)
    [found] = onnxruntime.InferenceSession(result.path).run(["state_out"], {"x": x, "state": state})
    np.testing.assert_allclose(found, np.tanh(state + x @ np.arange(1, 7).reshape(3, 2)), atol=1e-5)


def test_a_state_that_would_come_out_in_another_shape_is_refused(rewrite):
    model = """g (float[1,1,2] x, float[1,1,2] state) => (float[1,1,2] state_out) {
        s = Add(x, state)  state_out = Transpose<perm = [1, 0, 2]>(s) }"""
    with pytest.raises(InvalidOptionsError, match="the input 'state' and the output 'state_out' have one shape"):
        rewrite(model, batch=2)


@pytest.mark.parametrize("options", [{}, {"samples": [{"x": np.array([[1.0, 2, 4]])}]}, {"verify": {"enabled": False}}])
def test_the_run_catches_what_a_wrong_proof_lets_through(rewrite, monkeypatch, options):
    monkeypatch.setattr(OnnxDialect, "parallel_axes", lambda self, node: every_axis(node))
    model = "g (float[1,3] x) => (float[1,3] y) { y = MeanVarianceNormalization<axes = [0, 1]>(x) }"
    result = rewrite(model, batch=4, **options)
    assert (result.failure.kind, result.path) == ("results-differ", None)


def test_indices_get_no_tolerance_in_the_run(rewrite, monkeypatch):
    monkeypatch.setattr(OnnxDialect, "parallel_axes", lambda self, node: every_axis(node))
    model = """g (float[1,3] x) => (int64[1,3] y) <int64 zero = {0}, int64 first = {100000}> {
        s = Sign(x)  a = Abs(s)  ones = Cast<to = 7>(a)  row = CumSum(ones, zero)  y = Add(row, first) }"""
    assert rewrite(model, batch=4).failure.kind == "results-differ"


def test_an_exact_edit_does_not_hide_that_the_passes_are_approximate(rewrite):
    result = rewrite(magnified(50), batch=32, target=TARGET, accuracy="approximate")
    assert (result.verdict, interface(result)[1]) == ("approximate", {"y": [32, 64]})
