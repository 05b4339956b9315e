"""OpenVINO's users give even a static model other input sizes, and must be able to do so with the result."""

import numpy as np
import pytest

from tests.support import openvino_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS, WRONG
from tests.support.openvino_oracle import constant, parameter


def assert_same_when_resized(result, *shapes):
    feeds, outputs = oracle.random_feeds(*shapes), []
    for path in (result.source, result.path):
        model = oracle.read(path)
        model.reshape(dict(enumerate(map(oracle.openvino().PartialShape, shapes))))
        outputs.append(oracle.run_on_cpu(model, feeds))
    for expected, actual in zip(*outputs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6, strict=True)


@pytest.mark.parametrize("passes", [["normalize"], ["explicit-broadcast"], ["simplify", *EVERY_BROADCAST_PASS]])
def test_new_axes_and_stretching_hold_no_sizes(rewrite, ops, passes):
    result = rewrite.checked(WRONG / "static_reshape.xml", *passes)
    assert result.report.changes and not result.ops["Reshape"]
    assert_same_when_resized(result, [2, 3, 2, 8])


@pytest.mark.parametrize("bias", [[4], [1, 4], [1, 1], [3, 1, 4]])
@pytest.mark.parametrize("is_constant", [True, False])
def test_a_bias_follows_a_batch_of_one_that_grows(rewrite, ops, save, bias, is_constant):
    x = parameter("x", [1, 4])
    other = constant(bias) if is_constant else ops.reduce_sum(x, np.int64([0]), keep_dims=len(bias) > 1)
    result = rewrite.checked(save([ops.add(x, other)], [x]), "explicit-broadcast")
    assert oracle.implicit_broadcasts(result.path) == []
    assert_same_when_resized(result, [5, 4])


def test_an_input_is_stretched_only_along_the_axes_of_the_constant_that_it_meets(rewrite, ops, save):
    x = parameter("x", [2, 1, 4])
    result = rewrite.checked(save([ops.add(x, constant([3, 1]))], [x]), "explicit-broadcast")
    assert_same_when_resized(result, [5, 1, 8])


def measured(ops, save):
    x = parameter("x", [2, 3])
    return save([ops.add(x, ops.broadcast(constant([]), ops.shape_of(x)))], [x])


def test_a_shape_is_not_folded(rewrite, ops, save):
    result = rewrite.checked(measured(ops, save), "simplify")
    assert "input_shapes" in result.reasons
    assert_same_when_resized(result, [4, 5])


def test_sizes_that_the_user_has_settled_are_folded_and_written_out(rewrite, ops, save):
    pinned = {"input_shapes": {"x": [2, 3]}}
    assert rewrite.checked(measured(ops, save), "simplify", **pinned).ops == {"Add": 1}
    x = parameter("x", [2, 3])
    assert rewrite.checked(save([ops.add(x, constant([3]))], [x]), "explicit-broadcast", **pinned).ops == {"Add": 1}


def test_reshapes_that_follow_the_sizes_stay_although_they_are_idle_today(rewrite, ops, save):
    x = parameter("x", [1, 6])
    y = ops.reshape(ops.reshape(ops.relu(x), [-1, 2], False), [1, -1], False)
    result = rewrite.checked(save([ops.exp(y)], [x]), "simplify")
    assert_same_when_resized(result, [2, 6])
