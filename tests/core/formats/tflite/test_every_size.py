"""A stated shape is used only if it holds for every size that the inputs allow."""

import numpy as np
import pytest

from tests.support import tflite_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS, WRONG
from tests.support.tflite_models import Net

EVERYTHING = ["simplify", "gather-to-slice", *EVERY_BROADCAST_PASS]


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_squeeze_without_axes_has_no_rank_while_a_size_is_dynamic(rewrite, batch):
    result = rewrite.checked(WRONG / "squeeze_batch1.tflite")
    assert "SQUEEZE" in result.reasons
    oracle.assert_same_results(result.source, result.path, ramp(batch, 1, 4))


def test_it_has_one_once_the_sizes_are_pinned(rewrite):
    result = rewrite.checked(WRONG / "squeeze_batch1.tflite", input_shapes={"x": [2, 1, 4]})
    assert (result.report.skipped, oracle.rank_mismatches(oracle.load(result.path))) == ([], set())


def test_the_doubt_reaches_later_operators(rewrite):
    net = Net()
    squeezed = net.op("SQUEEZE", [net.input("x", [-1, 1, 4])], "s", [-1, 4])
    doubled = net.op("CONCATENATION", [squeezed, squeezed], "d", [-1, 8], axis=-1)
    result = rewrite.checked(net.finish(net.op("MUL", [doubled, net.constant("c", ramp(8))], "y", [-1, 8])))
    oracle.assert_same_results(result.source, result.path, ramp(1, 1, 4))


@pytest.mark.parametrize("batch", [1, 3])
def test_inner_shapes_are_stale_where_only_the_input_was_made_dynamic(rewrite, batch):
    net = Net()
    x = net.input("x", [-1, 2])
    doubled = net.op("CONCATENATION", [x, x], "d", [1, 4], axis=1)
    picked = net.op("GATHER", [doubled, net.constant("i", [1, 2], "int32")], "g", [1, 2], axis=1)
    sizes = net.op("SHAPE", [picked], "sizes", [2], "int32", outType=2)
    result = rewrite.checked(net.finish(picked, sizes), *EVERYTHING)
    assert result.ops["SHAPE"] == 1
    oracle.assert_same_results(result.source, result.path, ramp(batch, 2))


@pytest.mark.parametrize("condition", [True, False])
def test_a_branch_may_give_another_shape_than_the_if_states(rewrite, condition):
    net = Net()
    inputs = [net.input("c", [1], "bool"), net.input("x", [2])]
    same, longer = net.subgraph(), net.subgraph()
    same.outputs(same.op("ABS", [same.input("a", [2])], "same", [2]))
    longer.outputs(longer.op("CONCATENATION", [longer.input("b", [2])] * 2, "longer", [4]))
    chosen = net.op("IF", inputs, "chosen", [2], thenSubgraphIndex=same.index, elseSubgraphIndex=longer.index)
    result = rewrite.checked(net.finish(net.op("ADD", [chosen, net.constant("k", [1])], "y", [2])), *EVERYTHING)
    oracle.assert_same_results(result.source, result.path, np.array([condition]), ramp(2))


def test_a_loop_may_outgrow_what_its_body_states(rewrite):
    net = Net()
    test, body = net.subgraph(), net.subgraph()
    sizes = test.op("SHAPE", [test.input("v", [2])], "sizes", [1], "int32", outType=2)
    test.outputs(test.op("LESS", [sizes, test.constant("most", [8], "int32")], "go", [1], "bool"))
    shifted = body.op("SUB", [body.input("w", [2]), body.constant("k", [1])], "shifted", [2])
    body.outputs(body.op("CONCATENATION", [shifted, shifted], "longer", [4]))
    y = net.op("WHILE", [net.input("x", [2])], "y", [8], condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    result = rewrite.unverified(net.finish(y), *EVERYTHING)
    assert (result.ops["SHAPE"], result.ops["SUB"]) == (1, 0)
    oracle.assert_same_results(result.source, result.path, ramp(2))


def test_the_doubt_reaches_a_reshape_through_its_computed_target(rewrite):
    net = Net()
    squeezed = net.op("SQUEEZE", [net.input("x", [-1, 1, 4])], "s", [-1, 4])
    sizes = net.op("SHAPE", [squeezed], "sizes", [2], "int32", outType=2)
    shaped = net.op("RESHAPE", [net.input("z", [-1]), sizes], "r", [-1, 4])
    result = rewrite.unverified(net.finish(net.op("MUL", [shaped, net.constant("c", ramp(4))], "y", [-1, 4])))
    oracle.assert_same_results(result.source, result.path, ramp(1, 1, 4), ramp(4))


def test_the_mean_of_an_empty_tensor_is_left(rewrite):
    net = Net()
    inputs = [net.input("x", [2, 0, 3]), net.constant("axes", [0, 1], "int32")]
    result = rewrite.unverified(net.finish(net.op("MEAN", inputs, "y", [3], options="ReducerOptions")), "reshape-mean")
    assert (result.report.changes, result.reasons) == ([], "its operand or its result is empty")


def test_a_model_is_pinned_although_a_tensor_in_it_is_then_empty(rewrite):
    net = Net()
    squeezed = net.op("SQUEEZE", [net.input("x", [-1, 1])], "s", [-1])
    sizes = net.op("SHAPE", [squeezed], "sizes", [1], "int32", outType=2)
    model = net.finish(net.op("RESHAPE", [net.op("ABS", [squeezed], "a", [-1]), sizes], "y", [-1]))
    result = rewrite.checked(model, input_shapes={"x": [1, 1]})
    oracle.assert_same_results(model, result.path, ramp(1, 1))
