import numpy as np
import pytest

from core.formats.openvino.builder import OpenVinoBuilder
from tests.support import openvino_ir as ir
from tests.support import openvino_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS
from tests.support.openvino_oracle import constant, parameter

PDPD = CASES / "subtract_pdpd_axis1.xml"


def test_subtraction_keeps_its_operand_order_tensor_names_and_rt_info(rewrite, ops, save):
    a, b = parameter("a", [3]), parameter("b", [2, 3])
    sub = ops.subtract(a, b, name="sub")
    sub.output(0).set_names({"difference", "with,comma"})
    path = save([ops.relu(sub)], [a, b])
    note = '<rt_info><attribute name="fused_names" version="0" value="sub"/></rt_info>'
    rule = '<data auto_broadcast="numpy" />'
    result = rewrite.checked(ir.edited(path, rewrite.new_folder(), rule, rule + note))

    layers = ir.layers(result.path)
    assert result.ops == {"Unsqueeze": 1, "Multiply": 1, "Add": 1, "ReLU": 1}
    assert ir.dims(layers["Reshape_for:sub-0"], "output") == [[1, 3]]
    assert layers["sub/Add"].find("output/port").get("names") == r"difference,with\,comma"
    assert layers["sub/Add"].find("rt_info/attribute").get("value") == "sub"
    oracle.assert_same_results(result, oracle.random_feeds([3], [2, 3]))


def test_a_version_10_output_keeps_its_layers_name(rewrite):
    path = ir.edited(CASES / "subtract_small_first.xml", rewrite.new_folder(), 'version="11"', 'version="10"')
    assert oracle.interface(rewrite.checked(path).path) == oracle.interface(path)


def test_a_constant_stays_fp16_behind_its_convert(rewrite, ops, save):
    x = parameter("x", [2, 3])
    result = rewrite.checked(save([ops.subtract(x, ops.convert(constant([3], np.float16), "f32"))], [x]))

    assert result.ops == {"Convert": 1, "Add": 1}
    (data,) = (layer.find("data") for layer in ir.layers(result.path).values() if layer.get("type") == "Const")
    assert (data.get("element_type"), data.get("shape")) == ("f16", "1,3")
    assert list(ir.blob(result.path, data, np.float16)) == [-1, -2, -3]
    assert result.path.with_suffix(".bin").stat().st_size == 6


def test_an_unsigned_constant_is_negated_after_its_convert(rewrite, ops, save):
    x = parameter("x", [2, 3])
    result = rewrite.checked(save([ops.subtract(x, ops.convert(constant([3], np.uint8), "f32"))], [x]))
    assert result.ops == {"Convert": 1, "Multiply": 1, "Add": 1}


def test_constants_that_share_bytes_are_not_corrupted(rewrite, ops, save):
    x = parameter("x", [2, 3])
    path = save([ops.subtract(x, constant([3])), ops.multiply(x, constant([3]))], [x])
    assert path.with_suffix(".bin").stat().st_size == 12
    oracle.assert_same_results(rewrite.checked(path), oracle.random_feeds([2, 3]))


@pytest.mark.parametrize("packed", ["u8", "u4"])
def test_compressed_weights_keep_their_zero_point(rewrite, ops, save, packed):
    x, kind = parameter("x", [2, 4]), getattr(oracle.openvino().Type, packed)
    weights, zero = (ops.convert(ops.constant(np.full(shape, 3), kind), "f32") for shape in ([4, 4], [4]))
    result = rewrite.checked(save([ops.matmul(x, ops.subtract(weights, zero), False, True)], [x]))
    assert "compressed weights" in result.reasons
    assert result.ops == {"Convert": 2, "Subtract": 1, "MatMul": 1}
    assert bool(oracle.rank_mismatches(result.path)) == (packed == "u4")  # That would need a layer in between.


@pytest.mark.parametrize(("dtype", "reason"), [("uint8", "no -1"), ("int8", "saturate"), ("int32", ""), ("int64", "")])
def test_integers_are_subtracted_by_adding_only_where_that_is_exact(rewrite, ops, save, dtype, reason):
    a, b = parameter("a", [2, 3], np.dtype(dtype)), parameter("b", [3], np.dtype(dtype))
    result = rewrite.checked(save([ops.subtract(a, b)], [a, b]))
    assert result.ops["Subtract"] == bool(reason)
    assert reason in result.reasons


def test_bf16_is_rewritten_though_numpy_lacks_it(rewrite, ops, save):
    x, bf16 = parameter("x", [2, 3]), oracle.openvino().Type.bf16
    difference = ops.subtract(ops.convert(x, "bf16"), ops.constant(np.float32([1, 2, 3]), bf16))
    result = rewrite.checked(save([ops.convert(difference, "f32")], [x]))
    assert result.ops == {"Convert": 2, "Unsqueeze": 1, "Negative": 1, "Add": 1}


@pytest.mark.parametrize(
    ("data", "slope", "aligned"),
    [([2, 3, 4, 3], [3], [1, 3, 1, 1]), ([2, 3, 4], [4], [1, 1, 4]), ([2, 3, 3], [3, 1], [1, 3, 1])],
)
def test_prelu_follows_the_channel_rule(rewrite, ops, save, data, slope, aligned):
    x = parameter("x", data)
    result = rewrite.checked(save([ops.prelu(x, constant(slope), name="prelu")], [x]))
    assert ir.dims(ir.layers(result.path)["prelu"]) == [data, aligned]
    oracle.assert_same_results(result, oracle.random_feeds(data))


def test_prelu_is_left_when_its_channels_are_dynamic(rewrite, ops, save):
    x = parameter("x", [1, -1, 3])
    result = rewrite.unverified(save([ops.prelu(x, constant([3]))], [x]))
    assert result.report.changes == []
    assert "only at run time" in result.reasons


def test_a_slope_is_stretched_once_over_dynamic_data(rewrite, ops, save):
    x = parameter("x", [-1, 3, -1])
    result = rewrite.checked(save([ops.prelu(x, constant([3]))], [x]), "explicit-broadcast")
    assert result.ops == {"ShapeOf": 1, "Broadcast": 1, "PReLU": 1}


def test_select_stretches_three_dynamic_operands(rewrite, ops, save):
    a, b, c = parameter("a", [-1]), parameter("b", [-1, 1]), parameter("c", [-1, 1, -1])
    path = save([ops.select(ops.greater(a, ops.constant(np.float32(0))), b, c, name="pick")], [a, b, c])
    result = rewrite.checked(path, *EVERY_BROADCAST_PASS)
    assert ir.layers(result.path)["pick"].find("data").get("auto_broadcast") == "none"
    oracle.assert_same_results(result, oracle.random_feeds([5], [4, 1], [2, 1, 1]))
    oracle.assert_same_results(result, oracle.random_feeds([1], [4, 1], [2, 1, 6]))


def test_a_pdpd_select_with_a_small_condition_is_left(rewrite, ops, save):
    condition, a = parameter("condition", [2], bool), parameter("a", [2, 2])
    result = rewrite.unverified(save([ops.select(condition, a, constant([2, 2]), "pdpd")], [condition, a]))
    assert result.report.changes == []
    assert "pdpd" in result.reasons


@pytest.mark.parametrize(("axis", "aligned"), [(1, [1, 3, 1, 1]), (2, [1, 1, 3, 1]), (-1, [1, 1, 1, 3])])
def test_pdpd_places_the_operand_at_its_axis(rewrite, ops, axis, aligned):
    stated = 'auto_broadcast.auto_broadcast_axis="{}"'
    path = ir.edited(PDPD, rewrite.new_folder(), stated.format(1), stated.format(axis))
    assert ir.dims(ir.layers(rewrite.checked(path, "align-ranks").path)["sub"])[1] == aligned


def test_pdpd_without_an_axis_starts_at_0(rewrite, ops, save):
    x = parameter("x", [3, 3])
    path = save([ops.add(x, constant([3]), name="add")], [x])
    result = rewrite.checked(ir.edited(path, rewrite.new_folder(), '"numpy"', '"pdpd"'))
    assert ir.dims(ir.layers(result.path)["add"])[1] == [3, 1]


def test_a_pdpd_model_that_the_evaluator_cannot_run_is_checked_in_fragments(rewrite, ops, save):
    x = parameter("x", [1, 3, 3, 3])
    features = ops.convolution(x, constant([3, 3, 1, 1]), [1, 1], [0, 0], [0, 0], [1, 1])
    path = save([ops.add(features, constant([3]))], [x])
    path = ir.edited(path, rewrite.new_folder(), '"numpy"', '"pdpd" auto_broadcast.auto_broadcast_axis="1"')
    verification = rewrite.checked(path, verdicts=["inconclusive"]).report.verification
    assert "cannot compute Convolution" in verification.reason
    assert verification.changes_checked_alone == 2


def test_one_element_keeps_the_numpy_rule_that_the_cpu_plugin_needs(rewrite, ops, save):
    x = parameter("x", [1, 1, 1])
    result = rewrite.checked(save([ops.add(ops.exp(x), constant([]), name="add")], [x]), "explicit-broadcast")
    add = ir.layers(result.path)["add"]
    assert (ir.dims(add), add.find("data").get("auto_broadcast")) == ([[1, 1, 1]] * 2, "numpy")


def test_a_port_without_dimensions_is_a_scalar_only_if_its_rank_is_certain(rewrite, ops, save):
    x, target = parameter("x", [2, 3]), parameter("target", [-1], np.int64)
    unranked = ops.add(ops.relu(ops.reshape(x, target, False)), x, name="unranked")
    scalar = ops.add(ops.reduce_sum(x, np.int64([0, 1])), x, name="scalar")
    result = rewrite.unverified(save([unranked, scalar], [x, target]))
    assert [skipped.node for skipped in result.report.skipped] == ["unranked"]
    assert ir.dims(ir.layers(result.path)["scalar"]) == [[1, 1], [2, 3]]


def test_ports_are_not_trusted_once_an_inputs_shape_was_edited(rewrite, ops, save):
    x = parameter("x", [1, 3])
    path = ir.edited(save([ops.add(ops.relu(x), constant([3]))], [x]), rewrite.new_folder(), '"1,3"', '"4,3"')
    result = rewrite.checked(path, "explicit-broadcast")
    assert "differs from its port" in result.report.warnings[0]
    oracle.assert_same_results(result, oracle.random_feeds([4, 3]))


def test_layers_of_one_name_are_told_apart(rewrite, ops, save):
    x = parameter("x", [2, 3])
    path = save([ops.relu(ops.subtract(ops.subtract(x, constant([3]), name="one"), x, name="two"))], [x])
    result = rewrite.checked(ir.edited(path, rewrite.new_folder(), 'name="two"', 'name="one"'))
    assert result.report.verification.inner_tensors == 2


def test_each_run_of_a_stateful_model_starts_afresh(rewrite, ops, save):
    x = parameter("x", [2, 3])
    total = ops.subtract(ops.read_value(constant([3]), "state"), x)
    path = save([total], [x], [ops.assign(ops.reduce_sum(total, np.int64([0])), "state")])
    assert rewrite.checked(path).ops["Assign"] == 1


def test_changes_beside_a_custom_layer_are_checked_alone(rewrite, ops, save):
    x = parameter("x", [2, 3])
    path = save([ops.relu(ops.subtract(x, constant([3])))], [x])
    path = ir.edited(path, rewrite.new_folder(), 'type="ReLU" version="opset1"', 'type="Mine" version="extension"')
    result = rewrite.checked(path, verdicts=["inconclusive"])
    assert result.report.verification.changes_checked_alone == len(result.report.changes) == 3


def test_a_wrong_rewrite_is_caught(rewrite, ops, monkeypatch):
    monkeypatch.setattr(OpenVinoBuilder, "negate", lambda self, value, like, name: value)
    result = rewrite(PDPD)
    assert (result.verdict, result.withdrawn) == ("identical", {"decompose-sub"})


def test_sizes_that_the_plugin_refused_leave_nothing_behind_for_the_next_run(rewrite, ops, save):
    x, one = parameter("x", [1, 3, -1, -1]), parameter("one", [])
    path = save([ops.subtract(x, one), ops.maximum(x, constant([1, 3, 4])), ops.multiply(x, x)], [x, one])
    assert rewrite.checked(path).report.verification.runs == 3
