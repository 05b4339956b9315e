"""Rules follow LiteRT's kernels: their options, their types, and the scales at which they overflow."""

import numpy as np
import pytest

from core.engine.catalog import RULES
from core.formats.tflite import dialect
from tests.support import tflite_oracle as oracle
from tests.support.harness import WRONG
from tests.support.tflite_models import Net, binary

EVERY_BYTE = np.arange(-128, 128).astype(np.int8)


def strided_slice(shape, result, *bounds, **options):
    net = Net()
    inputs = [net.input("x", shape), *(net.constant(f"b{i}", given, "int32") for i, given in enumerate(bounds))]
    return net.finish(net.op("STRIDED_SLICE", inputs, "y", result, **options))


def unary(op, shape, dtype):
    net = Net()
    return net.finish(net.op(op, [net.input("x", shape, dtype)], "y", shape, dtype))


def cast_and_quantize(shape, q, scale=2.0):
    net = Net()
    real = net.op("CAST", [net.input("x", shape, "uint8", q)], "real", shape)
    return net.finish(net.op("QUANTIZE", [real], "y", shape, "int8", (scale, -128)))


def division(divisor, result_scale):
    return binary("DIV", [256], np.int8([127]), "int8", q=((0.1, 3), (divisor / 255, -128), (result_scale, 5)))


@pytest.mark.parametrize(
    "model",
    [
        WRONG / "slice_offset.tflite",
        strided_slice([3, 6], [2], [1, -2], [1, 2], [1, 1], shrinkAxisMask=1, offset=True),
        strided_slice([3, 6], [2], [1, -9], [1, 4], [1, 2], shrinkAxisMask=1, offset=True),
    ],
)
def test_an_offset_counts_from_where_the_slice_starts(rewrite, model):
    result = rewrite.checked(model, "split-shrinking-slice")
    assert result.ops["RESHAPE"] == 1
    oracle.assert_same_results(result.source, result.path, np.arange(18, dtype=np.float32).reshape(3, 6))


DECLINED = {
    "stored integers": ("replace-neg", WRONG / "qneg.tflite"),
    "no MUL for int8 without quantization": ("replace-neg", unary("NEG", [4], "int8")),
    "int32 power overflows": ("replace-square", binary("POW", [4], np.int32([2]), "int32")),
    "DIV miscomputes": ("replace-div-by-constant", division(8, 0.1)),
    "MUL can overflow": ("replace-div-by-constant", division(0.001, 0.1)),
    "too far apart": ("decompose-sub", binary("SUB", [2], np.int16([1, 2]), "int16", ((1, 0), (1, 0), (3e-6, 0)))),
    "no TRANSPOSE for rank 0": ("requantize-directly", cast_and_quantize([], None)),
    "QUANTIZE would overflow": ("requantize-directly", cast_and_quantize([4], None, scale=1e-7)),
    "kernels overflow": ("explicit-broadcast", binary("MUL", [2, 16], [16], "int8", ((1, 0), (1, 0), (0.1, 0)))),
    "XNNPACK": ("requantize-directly", cast_and_quantize([4], (0.5, 3))),
    "end of an axis": (
        "split-shrinking-slice",
        strided_slice([3, 6], [2], [1, 4], [1, 5], [1, 1], shrinkAxisMask=1, offset=True),
    ),
    "stands for no axis": (
        "split-shrinking-slice",
        strided_slice([2, 3], [], [1, 0, 1], [2, 0, 2], [1, 1, 1], shrinkAxisMask=5, ellipsisMask=2),
    ),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_what_the_runtime_would_compute_differently_is_left(rewrite, reason):
    pass_name, model = DECLINED[reason]
    result = rewrite.unverified(model, pass_name)
    assert result.report.changes == []
    assert reason in result.reasons


@pytest.mark.parametrize("divisor", [0.3, 3, 8, 255])
def test_a_division_with_a_calibrated_scale_is_within_a_step_on_every_value(rewrite, divisor):
    result = rewrite.unverified(division(divisor, 0.1 / divisor), "replace-div-by-constant")
    assert result.ops == {"MUL": 1}
    (before,), (after,) = (oracle.run(path, EVERY_BYTE) for path in (result.source, result.path))
    assert np.abs(before.astype(int) - after).max() <= 1


def test_a_copy_of_a_variable_is_no_idle_reshape(rewrite):
    net = Net()
    state = net.tensor("state", [2], isVariable=True)
    copy = net.op("RESHAPE", [state, net.constant("shape", [2], "int32")], "copy", [2])
    model = net.finish(net.op("ADD", [net.input("x", [2]), copy], "y", [2]))
    assert rewrite.unverified(model, "simplify").ops["RESHAPE"] == 1


def test_lowering_a_dequantized_constant_comes_to_an_end(rewrite):
    net = Net()
    widened = net.op("DEQUANTIZE", [net.constant("c", np.ones([2, 1, 1, 3, 1]), "float16")], "w", [2, 1, 1, 3, 1])
    y = net.op("ADD", [net.input("x", [1, -1, 4, 3, 2]), widened], "y", [2, -1, 4, 3, 2])
    result = rewrite.checked(net.finish(y), "lower-rank")
    oracle.assert_same_results(result.source, result.path, np.ones([1, 2, 4, 3, 2], np.float32))


def mean_over_a_missing_axis():
    net = Net()
    inputs = [net.input("x", [2, 3]), net.constant("axes", [7], "int32")]
    return net.finish(net.op("MEAN", inputs, "y", [2], options="ReducerOptions"))


def test_a_malformed_operator_is_left_and_named(rewrite):
    result = rewrite.unverified(mean_over_a_missing_axis(), *(rule.name for rule in RULES))
    assert "MEAN 'y' names an axis that [2, 3] lacks" in result.reasons


def test_the_same_error_on_a_well_formed_operator_is_a_bug(rewrite, monkeypatch):
    monkeypatch.setattr(dialect, "why_malformed", lambda node: None)
    with pytest.raises(IndexError):
        rewrite.unverified(mean_over_a_missing_axis(), "reshape-mean")


def test_the_options_of_another_operator_are_passed_over(rewrite):
    model = binary("SUB", [3], [3], options="AddOptions", fusedActivationFunction=1)
    result = rewrite.checked(model)
    assert result.ops["ADD"] == 1
    oracle.assert_same_results(model, result.path, np.float32([1, 2, 3]), np.float32([3, 2, 1]))


def test_a_single_channel_leaves_its_axis_behind(rewrite):
    net = Net()
    stored = net.constant("c", np.ones([2, 1, 1, 3, 1]), "int8", (0.5, 0, 4))
    widened = net.op("DEQUANTIZE", [stored], "w", [2, 1, 1, 3, 1])
    y = net.op("ADD", [net.input("x", [2, 1, 1, 3, 1]), widened], "y", [2, 1, 1, 3, 1])
    result = rewrite.checked(net.finish(y), "lower-rank")
    assert result.changes("lower-rank")
    oracle.assert_same_results(result.source, result.path, np.ones([2, 1, 1, 3, 1], np.float32))


@pytest.mark.parametrize(
    ("dtype", "activation", "is_split"),
    [("int32", 1, False), ("int32", 2, False), ("int32", 3, False), ("int16", 2, False), ("int16", 3, True)],
)
def test_an_activation_is_split_off_only_where_it_has_a_kernel(rewrite, dtype, activation, is_split):
    q = ((1 / 64, 0) if dtype == "int16" else None,) * 3
    model = binary("DIV", [256], np.array([40], dtype), dtype, q=q, fusedActivationFunction=activation)
    result = rewrite.unverified(model, "split-activation")
    assert (result.ops.total() == 2) is is_split
    assert ("LiteRT has no RELU" in result.reasons) is not is_split
    oracle.assert_same_results(model, result.path, EVERY_BYTE.astype(dtype) * 8)


@pytest.mark.parametrize(("shape", "other"), [([2, 1, 3, 2, 3], [6, 6]), ([6, 6], [2, 1, 3, 2, 3])])
@pytest.mark.parametrize("op", ["QUANTIZE", "DEQUANTIZE"])
def test_lowering_a_rank_and_moving_a_rounding_do_not_take_turns(rewrite, op, shape, other):
    net, integers, floats = Net(), ("int8", (0.1, 3)), ("float32", None)
    before, after = (floats, integers) if op == "QUANTIZE" else (integers, floats)
    rounded = net.op(op, [net.input("x", shape, *before)], "rounded", shape, *after)
    model = net.finish(net.op("RESHAPE", [rounded, net.constant("sizes", other, "int32")], "y", other, *after))
    result = rewrite(model, "lower-rank", "dequantize-later", "quantize-earlier")
    assert len(result.report.changes) <= 3 and result.ops[op] == 1
    oracle.assert_same_results(model, result.path, EVERY_BYTE[110:146].reshape(shape).astype(before[0]))
