"""What the plugins need of a model besides its meaning: patterns that they fuse, scopes, and hints."""

import numpy as np
import pytest
from lxml import etree

from tests.support import openvino_ir as ir
from tests.support import openvino_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS, WRONG
from tests.support.openvino_oracle import constant, parameter

HINT = '<rt_info><attribute name="DisablePrecisionConversion" version="0" value="dynamic:f16" /></rt_info>'


def hinted(path):
    return {name for name, layer in ir.layers(path).items() if layer.find("rt_info/attribute") is not None}


@pytest.mark.parametrize("passes", [["normalize"], ["explicit-broadcast"], ["simplify", *EVERY_BROADCAST_PASS]])
@pytest.mark.parametrize(
    ("case", "shape"), [("u4_wrong", [1, 64]), ("qdq_conv", [1, 8, 8, 8]), ("qdq_chain", [1, 16, 32, 32])]
)
def test_quantized_layers_keep_their_kernels(rewrite, ops, case, shape, passes):
    path = WRONG / f"{case}.xml"
    result = rewrite.checked(path, *passes)
    assert "dequantizes" in result.reasons
    assert oracle.weighted_kernels(result.path) == oracle.weighted_kernels(path) != []
    oracle.assert_same_results(result, oracle.random_feeds(shape))


def test_a_tensor_that_is_subtracted_from_stored_bytes_is_no_zero_point(rewrite, ops):
    result = rewrite.checked(WRONG / "sub_from_const.xml")
    assert (result.ops["Subtract"], result.report.skipped) == (0, [])
    oracle.assert_same_results(result, oracle.random_feeds([1, 3, 8, 8]))


@pytest.mark.parametrize(("weights", "is_left"), [(np.float32, False), (np.int8, True)])
def test_pixels_are_quantized_only_where_they_meet_narrow_weights(rewrite, ops, save, weights, is_left):
    x = parameter("x", [2, 4], np.uint8)
    scaled = ops.multiply(ops.subtract(ops.convert(x, "f32"), constant([1, 1])), constant([1, 1]))
    matrix = ops.multiply(ops.convert(constant([4, 4], weights), "f32"), constant([1, 1]))
    result = rewrite.checked(save([ops.matmul(scaled, matrix, False, True)], [x]), verdicts=["identical", "close"])
    assert result.ops["Subtract"] == is_left


def test_a_stretched_attention_bias_still_compiles(rewrite, ops):
    result = rewrite.checked(WRONG / "attention_bias.xml", "explicit-broadcast", verdicts=["identical", "close"])
    assert result.ops["Broadcast"] == 1
    feeds = oracle.random_feeds(*[[2, 2, 49, 16]] * 3)
    np.testing.assert_allclose(*(oracle.run_on_cpu(path, feeds) for path in (result.path, result.source)), atol=1e-4)


def test_a_slope_is_not_stretched_over_data_that_may_be_smaller(rewrite, ops):
    result = rewrite.checked(WRONG / "prelu_dynamic.xml", "explicit-broadcast")
    assert (result.ops, "may be smaller" in result.reasons) == ({"PReLU": 1}, True)
    oracle.assert_same_results(result, oracle.random_feeds([2, 1]))


@pytest.mark.parametrize("case", ["if_same_const", "if_same_const_outer"])
@pytest.mark.parametrize("condition", [True, False])
def test_each_body_keeps_its_own_constants(rewrite, ops, case, condition):
    result = rewrite.checked(WRONG / f"{case}.xml", "simplify")
    assert ir.types(result.path)["Const"] == ir.types(result.source)["Const"]
    oracle.assert_same_results(result, [np.array(condition), *oracle.random_feeds([2, 4])])


def test_a_layer_in_a_body_is_not_merged_with_its_twin_outside(rewrite, ops, save):
    def shifted(value):
        return ops.add(value, ops.convert(constant([4], np.float16), "f32"))

    condition, x = parameter("condition", [], bool), parameter("x", [2, 4])
    choice, inner = ops.if_op(condition), [parameter(name, [2, 4]) for name in "ab"]
    results = [ops.result(shifted(value)) for value in inner]
    choice.set_then_body(oracle.openvino().Model(results[:1], inner[:1]))
    choice.set_else_body(oracle.openvino().Model(results[1:], inner[1:]))
    choice.set_input(shifted(x).output(0), *inner)
    result = rewrite.checked(save([choice.set_output(*results)], [condition, x]), "simplify")
    assert result.ops["Convert"] == 3
    oracle.assert_same_results(result, [np.array(True), *oracle.random_feeds([2, 4])])


@pytest.mark.parametrize("passes", [["normalize"], EVERY_BROADCAST_PASS])
def test_every_new_layer_has_the_hints_of_the_one_that_it_is_made_for(rewrite, ops, passes):
    result = rewrite.checked(WRONG / "rt_info.xml", *passes)
    layers = ir.layers(result.path)
    new = {name for name in layers.keys() - ir.layers(result.source) if layers[name].get("type") != "Const"}
    assert hinted(result.path) == new >= {"s/Power", "s/Add"}
    oracle.assert_same_results(result, oracle.random_feeds([1, 3, 4, 4], [4]))


def with_hint(path, name):
    document = etree.parse(path)
    document.find(f".//layer[@name='{name}']").append(etree.fromstring(HINT))
    document.write(path)
    return path


def test_readers_with_other_hints_share_no_new_layer(rewrite, ops, save):
    x, z = parameter("x", [2, 3]), parameter("z", [3])
    path = save([ops.add(x, z, name="plain"), ops.multiply(x, z, name="precise")], [x, z])
    assert rewrite.checked(path).ops["Unsqueeze"] == 1
    assert hinted(rewrite.checked(with_hint(path, "precise")).path) == {"precise", "Reshape_for:precise-1"}


def test_a_constant_keeps_its_hints_in_copies_and_is_not_merged_away(rewrite, ops, save):
    x, precise = parameter("x", [2, 3]), ops.constant(np.float32([1, 2, 3]), name="precise")
    outputs = [ops.add(x, constant([3])), ops.multiply(x, precise), ops.subtract(x, precise)]
    result = rewrite.checked(with_hint(save(outputs, [x]), "precise"), "simplify", "normalize")
    assert (ir.types(result.path)["Const"], len(hinted(result.path))) == (3, 2)
