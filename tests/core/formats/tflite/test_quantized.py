import numpy as np
import pytest

from tests.support import tflite_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS
from tests.support.tflite_models import Net, binary


def every(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("activation", range(4))
def test_8_bit_sub_is_exact_on_every_pair(rewrite, dtype, constant, activation):
    random, values = np.random.default_rng(activation), every(dtype)
    for zero_point in (values[0], values[-1], *random.choice(values, 6)):
        q = list(zip(10 ** random.uniform(-2.5, -0.5, 3), random.choice(values, 3), strict=True))
        q[1] = (q[1][0], zero_point)
        model = binary("SUB", [256, 1], values if constant else [256], dtype, q, fusedActivationFunction=activation)
        result = rewrite.unverified(model)

        assert result.ops == ({"ADD": 1} if constant else {"RESHAPE": 1, "MUL": 1, "ADD": 1})
        oracle.assert_same_results(model, result.path, values[:, None], *([] if constant else [values]))


@pytest.mark.parametrize("general", [False, True])
def test_int16_constant_is_negated(rewrite, general):
    values, q = every("int16"), [(0.003, 0), (0.0007, 0), (0.004, 0)]
    model = binary("SUB", [7, 1], values[1:], "int16", q, potScaleInt16=not general)
    result = rewrite.checked(model)

    assert [found[:2] for found in oracle.operators(oracle.load(result.path))] == [("ADD", 3 if general else 1)]
    oracle.assert_same_results(model, result.path, values[::10922, None].copy())


@pytest.mark.parametrize("b", [[2], np.array([5, -32768])])
def test_int16_that_may_hold_the_lowest_value_stays(rewrite, b):
    result = rewrite.checked(binary("SUB", [2], b, "int16", [(0.3, 0)] * 3))
    assert result.ops == {"SUB": 1}
    assert "-32768" in result.reasons


def test_int16_with_power_of_two_scales_needs_equal_shapes(rewrite):
    model = binary("SUB", [4, 3], np.array([-32767, 2, 32767]), "int16", [(0.25, 0), (0.0625, 0), (0.25, 0)])

    assert "cannot broadcast" in rewrite.checked(model).reasons
    assert rewrite.checked(model, *EVERY_BROADCAST_PASS).ops == {"ADD": 1}


def test_sub_without_quantization_stays_and_is_not_run(rewrite):
    result = rewrite.checked(binary("SUB", [2], [2], "int8"), verdicts=["inconclusive"])
    assert result.ops == {"SUB": 1}
    assert "no mirror" in result.reasons


def test_channel_axis_moves_with_the_rank(rewrite):
    q = [(0.1, 0), ([0.1, 0.2, 0.3], [0, 0, 0], 0), (0.1, 0)]
    result = rewrite.unverified(binary("SUB", [2, 4, 3], np.array([1, 2, 3]), "int8", q))
    b = oracle.tensors(oracle.load(result.path))["b"]

    assert (list(b.shape), b.quantization.quantizedDimension) == ([1, 1, 3], 2)
    assert result.ops == {"SUB": 1}


@pytest.mark.parametrize(("dtype", "q"), [("float16", None), ("int8", ([0.1, 0.2, 0.3], [0, 0, 0], 0))])
def test_dequantized_constant_is_reshaped_on_its_data(rewrite, dtype, q):
    net = Net()
    slope = net.op("DEQUANTIZE", [net.constant("stored", [1, 2, 3], dtype, q)], "slope", [3], version=3)
    result = rewrite.checked(net.finish(net.op("PRELU", [net.input("x", [1, 2, 2, 3]), slope], "y", [1, 2, 2, 3])))

    assert result.ops == {"DEQUANTIZE": 1, "PRELU": 1}
    assert oracle.data_of(oracle.load(result.path), "stored", dtype).tolist() == [[[[1, 2, 3]]]]


def test_float16_constant_is_negated_on_its_data(rewrite):
    net = Net()
    mean = net.op("DEQUANTIZE", [net.constant("stored", [1, 2, 3], "float16")], "mean", [3], version=3)
    result = rewrite.checked(net.finish(net.op("SUB", [net.input("x", [2, 3]), mean], "y", [2, 3])))
    assert result.ops == {"DEQUANTIZE": 1, "ADD": 1}
