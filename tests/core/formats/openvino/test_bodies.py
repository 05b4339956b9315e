import numpy as np
import pytest

from core.formats.openvino.builder import OpenVinoBuilder
from tests.support import openvino_ir as ir
from tests.support import openvino_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS
from tests.support.openvino_oracle import constant, parameter


def body(ops, shape):
    inner = parameter("inner", shape)
    return inner, ops.result(ops.subtract(constant([3]), inner, name="sub"))


def with_if(ops, x):
    node = ops.if_op(ops.greater(ops.reduce_sum(x, np.int64([0, 1])), np.float32(0)).output(0))
    (a, then), (b, otherwise) = body(ops, [2, 3]), body(ops, [2, 3])
    node.set_then_body(oracle.openvino().Model([then], [a]))
    node.set_else_body(oracle.openvino().Model([otherwise], [b]))
    node.set_input(x.output(0), a, b)
    return node.set_output(then, otherwise)


def with_loop(ops, x):
    node = ops.loop(ops.constant(np.int64(3)).output(0), ops.constant(True).output(0))
    inner, result = body(ops, [2, 3])
    node.set_function(oracle.openvino().Model([result, ops.result(ops.constant(True))], [inner]))
    node.set_special_body_ports([-1, 1])
    node.set_merged_input(inner, x.output(0), result.output(0))
    return node.get_iter_value(result.output(0), -1)


def with_tensor_iterator(ops, x):
    node = ops.tensor_iterator()
    inner, result = body(ops, [1, 3])
    node.set_body(oracle.openvino().Model([result], [inner]))
    node.set_sliced_input(inner, x.output(0), 0, 1, 1, -1, 0)
    return node.get_concatenated_slices(result.output(0), 0, 1, 1, -1, 0)


@pytest.fixture(params=[with_if, with_loop, with_tensor_iterator])
def path(request, ops, save):
    x = parameter("x", [2, 3])
    output = request.param(ops, x)
    output.get_node().validate_and_infer_types()
    return save([output], [x])


def test_bodies_are_rewritten_and_each_change_is_checked_alone(rewrite, path):
    result = rewrite.checked(path, *EVERY_BROADCAST_PASS)
    inside = [change for change in result.report.changes if change.graph != "main"]
    assert ir.types(result.path)["Subtract"] == 0
    assert result.report.verification.changes_checked_alone == len(inside) > 0
    (x,) = oracle.random_feeds([2, 3])
    oracle.assert_same_results(result, [x])
    oracle.assert_same_results(result, [-x])


def test_bodies_come_back_equal_when_no_pass_runs(rewrite, path):
    assert ir.fields(rewrite.unverified(path, skip=["normalize"]).path) == ir.fields(path)


def test_a_wrong_rewrite_in_a_body_is_caught(rewrite, path, monkeypatch):
    monkeypatch.setattr(OpenVinoBuilder, "negate", lambda self, value, like, name: value)
    assert rewrite(path).withdrawn == {"decompose-sub"}
