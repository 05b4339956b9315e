"""lower-rank through each kind of op, and what the compilers make of it."""

import pytest

from bench.examples import models
from core.engine.rule import Example
from tests.core.rules.test_examples import float_islands, read
from tests.support.compilers import ask
from tests.support.harness import REFUSALS
from tests.support.high_ranks import STEPS, Chain
from tests.support.tflite_models import Net

SAME = ("identical", "close")
KINDS = [("onnx", False), ("onnx", True), ("tflite", False), ("tflite", True)]


def highest_rank(path):
    return max(value.rank or 0 for node in read(path).nodes() for value in (*node.operands, *node.outputs))


def lowered(rewrite, model):
    result = rewrite(model, "lower-rank", verify={"runs": 1})
    assert (result.verdict in SAME, result.report.withdrawn, result.reasons) == (True, [], "")
    assert highest_rank(result.path) <= 4
    return result


@pytest.mark.parametrize(("format_name", "is_quantized"), KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_random_chains(rewrite, seed, format_name, is_quantized):
    steps = STEPS[seed::2] if seed < 2 else None
    text = Chain(seed, format_name == "onnx").text(steps)
    result = lowered(rewrite, models.content_of(Example(text), format_name, is_quantized))
    if is_quantized and format_name == "onnx":
        assert float_islands(result.path) == []


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (11, "u = Softmax<axis = 2>(t)"),
        (9, "u = Pad<pads = [0, 1, 0, 0, 1, 1, 0, 1, 1, 0], value = 2.0>(t)"),
        (18, "p = Constant<value_ints = [1, 0, 0, 2]>() a = Constant<value_ints = [-1, 1]>() u = Pad(t, p, , a)"),
        (13, "a, b = Split<axis = -2>(t) u = Sub(a, b)"),
        (13, "i = ArgMax<axis = 1>(t) u = GatherElements<axis = 1>(t, i)"),
        (13, "u = ReduceMax<axes = [0, 2, 4], keepdims = 0>(t)"),
        (13, "u = ReduceSum(t)"),
        (13, "a = Constant<value_int = 3>() u = CumSum<reverse = 1>(t, a)"),
        (17, "s = Constant<value_floats = [1.0, 2.0]>() u = LayerNormalization<axis = 4>(t, s)"),
        (13, "s = Constant<value_floats = [1.0, 2.0]>() a = MatMul(t, s) b = MatMul(s, t) u = Add(a, b)"),
        (13, "i = Constant<value = int64[2,5] {1,2,0,1,0, 0,-1,1,0,1}>() u = GatherND(t, i)"),
        (13, "i = Constant<value = int64[1,4] {1,2,0,1}>() g = GatherND(t, i) n = Neg(g) u = ScatterND(t, i, n)"),
        (13, "i = Constant<value_ints = [-1, 0]>() u = Gather<axis = 1>(t, i)"),
        (13, "m = Constant<value_ints = [-1]>() e = Constant<value_ints = [-9]>() u = Slice(t, m, e, m, m)"),
    ],
)
def test_onnx_ops(rewrite, opset, body):
    lowered(
        rewrite,
        f"""<ir_version: 8, opset_import: ["" : {opset}]>
        g (float[48] x) => (float[n] y) <int64[5] high = {{2, 3, 2, 2, 2}}, int64[1] flat = {{-1}}> {{
            t = Reshape(x, high) {body} y = Reshape(u, flat) }}""",
    )


def test_packing_and_unpacking(rewrite):
    net, shape, q = Net(), [2, 3, 2, 4], (0.1, 3)
    inputs = [net.input(name, shape, "int8", q) for name in "ab"]
    packed = net.op("PACK", inputs, "packed", [2, 3, 2, 2, 4], "int8", q, valuesCount=2, axis=-2)
    pieces = [net.tensor(f"y{port}", [2, 2, 2, 4], "int8", q) for port in range(3)]
    net.operator("UNPACK", [packed], pieces, num=3, axis=1)
    assert lowered(rewrite, net.finish(*pieces)).verdict == "identical"


def test_the_ends_of_a_run_share_its_nodes(rewrite):
    text = "t = exp(cut(reshape(x[48], [2, 3, 2, 2, 2]), 1, 0, 2)); reshape(-t, [32]) + reshape(tanh(t), [32])"
    ops = lowered(rewrite, models.content_of(Example(text), "onnx")).ops
    assert (ops["Slice"], ops["Exp"]) == (1, 1)


def test_a_run_with_a_sum_is_not_exact(rewrite):
    model = models.content_of(Example("reshape(mean(reshape(x[48], [2, 3, 2, 2, 2]), [1]), [16])"), "onnx")
    assert "`accuracy` is exact" in rewrite.unverified(model, "lower-rank", accuracy="exact").reasons


def test_a_quantized_op_that_keeps_its_rank_keeps_its_rounding(rewrite):
    model = models.content_of(Example("reshape(Conv(x[1, 2, 2, 2, 2], w[3, 2, 1, 1, 1]), [24])"), "onnx", True)
    assert rewrite(model, "lower-rank").report.changes == []


def test_a_refused_node_amid_accepted_ones_is_lowered(rewrite):
    model = models.content_of(Example("reshape(tanh(reshape(x[48], [2, 3, 2, 2, 2])) * 2, [48])"), "onnx")
    assert rewrite(model, target="qnn-htp").report.violations.after == []


@pytest.mark.parametrize(
    ("target", "case"),
    [
        ("litert-gpu", "gpu_repeat_rank5.tflite"),
        ("ethos-u55", "u55_vela_segfault.tflite"),
        ("qnn-htp", "rank6_slice_gather.onnx"),
    ],
)
def test_the_compiler_takes_the_cured_case_whole(rewrite, target, case):
    assert ask(target, rewrite.checked(REFUSALS / case, target=target).path).status == "whole"
