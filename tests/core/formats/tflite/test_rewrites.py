import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from core.formats.tflite.builder import TfliteBuilder
from core.formats.tflite.dialect import TfliteDialect
from core.formats.tflite.nodes import operator
from tests.support import tflite_oracle as oracle
from tests.support.harness import EVERY_BROADCAST_PASS
from tests.support.tflite_models import Net, binary


def ramp(*shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape) - 3


def versions(result):
    return {op: version for op, version, *_ in oracle.operators(oracle.load(result.path))}


@pytest.mark.parametrize(
    ("dtype", "q", "expected"),
    [
        ("float32", None, {"RESHAPE": 1, "MUL": 1, "TILE": 1, "ADD": 1}),
        ("int64", None, {"RESHAPE": 1, "MUL": 5, "TILE": 1, "ADD": 4}),
        ("int8", (0.1, 3), {"RESHAPE": 1, "MUL": 2, "TILE": 3, "ADD": 2}),
    ],
)
def test_new_operators_have_the_lowest_version(rewrite, dtype, q, expected):
    result = rewrite.checked(binary("SUB", [2, 3], [3], dtype, [q] * 3), *EVERY_BROADCAST_PASS)
    assert versions(result) == expected
    assert len(oracle.load(result.path).operatorCodes) == len(expected)


def test_target_can_prefer_broadcast_to(rewrite):
    target = {"name": "mine", "formats": ["tflite"], "preferred_ops": ["BROADCAST_TO"]}
    result = rewrite.checked(binary("MUL", [2, 3], [3]), "explicit-broadcast", target=target)
    assert versions(result) == {"BROADCAST_TO": 2, "MUL": 1}


@pytest.mark.parametrize(("b", "ops"), [([-1, 3], {"RESHAPE": 1}), ([-1, -1], {"EXPAND_DIMS": 2})])
def test_dynamic_operand_is_aligned_for_every_size(rewrite, b, ops):
    model = binary("DIV", [2, 2, -1, 3], b)
    result = rewrite.checked(model)

    assert result.ops == {"DIV": 1, **ops}
    assert oracle.operand_shapes(oracle.load(result.path))["y"][1] == (1, 1, *b)
    for rows in (1, 5):
        oracle.assert_same_results(model, result.path, ramp(2, 2, 5, 3), ramp(rows, 3))


def test_dynamic_axis_that_both_operands_share_is_tiled_once(rewrite):
    net = Net()
    x = net.input("x", [-1, 3])
    mean = net.op(
        "MEAN", [x, net.constant("axes", [1], "int32")], "m", [-1, 1], options="ReducerOptions", keepDims=True
    )
    model = net.finish(net.op("MUL", [x, mean], "y", [-1, 3]))
    result = rewrite.checked(model, "explicit-broadcast")

    assert (result.ops["TILE"], result.reasons) == (1, "")
    oracle.assert_same_results(model, result.path, ramp(7, 3))


@pytest.mark.parametrize("b", [[3], [-1, 3]])
def test_stretch_along_a_dynamic_axis_is_declined(rewrite, b):
    result = rewrite.checked(binary("ADD", [-1, 3], b), "explicit-broadcast")
    assert result.ops == {"ADD": 1}
    assert "only at run time" in result.reasons


def test_unknown_rank_is_not_taken_for_a_scalar(rewrite):
    net = Net()
    x = net.input("x", [2, 3])
    model = net.finish(net.op("ADD", [x, net.op("Mystery", [x], "unknown", None)], "y", None))
    result = rewrite.checked(model, verdicts=["inconclusive"])

    assert result.report.changes == []
    assert "rank of operand 1" in result.reasons


def test_scalar_of_an_old_file_is_recognized(rewrite):
    net = Net()
    x = net.input("x", [2, 3])
    total = net.op("SUM", [x, net.constant("axes", [0, 1], "int32")], "total", None, options="ReducerOptions")
    result = rewrite.checked(net.finish(net.op("MUL", [x, total], "y", [2, 3])))
    assert oracle.operand_shapes(oracle.load(result.path))["y"] == [(2, 3), (1, 1)]


def test_bodies_are_rewritten_and_checked_alone(rewrite):
    net = Net()
    branches = [net.subgraph(), net.subgraph()]
    for branch, op in zip(branches, ("SUB", "MUL"), strict=True):
        branch.outputs(branch.op(op, [branch.input("x", [2, 3]), branch.constant("c", ramp(3))], "y", [2, 3]))
    inputs = [net.input("which", [1], "bool"), net.input("x", [2, 3])]
    model = net.finish(net.op("IF", inputs, "y", [2, 3], thenSubgraphIndex=1, elseSubgraphIndex=2))
    result = rewrite.checked(model)

    assert result.ops == {"IF": 1, "ADD": 1, "MUL": 1}
    assert result.report.verification.changes_checked_alone == len(result.report.changes) == 5
    for which in (True, False):
        oracle.assert_same_results(model, result.path, np.array([which]), ramp(2, 3))


def test_loop_body_is_rewritten(rewrite):
    net = Net()
    condition, body = net.subgraph(), net.subgraph()
    left, _ = condition.input("left", [], "int32"), condition.input("x", [2, 3])
    condition.outputs(condition.op("GREATER", [left, condition.constant("zero", 0, "int32")], "go", [], "bool"))
    left, x = body.input("left", [], "int32"), body.input("x", [2, 3])
    fewer = body.op("SUB", [left, body.constant("one", 1, "int32")], "fewer", [], "int32")
    body.outputs(fewer, body.op("SUB", [body.constant("c", ramp(3)), x], "next", [2, 3]))
    outputs = [net.tensor("done", [], "int32"), net.tensor("y", [2, 3])]
    inputs = [net.constant("turns", 3, "int32"), net.input("x", [2, 3])]
    net.operator("WHILE", inputs, outputs, condSubgraphIndex=1, bodySubgraphIndex=2)

    assert rewrite.checked(net.finish(outputs[1])).ops == {"WHILE": 1, "GREATER": 1, "ADD": 2, "MUL": 1}


def two_signatures():
    net = Net()
    for graph, op in ((net, "MUL"), (net.subgraph(), "SUB")):
        y = graph.op(op, [graph.input("x", [2, 3]), graph.constant("c", ramp(3))], "y", [2, 3])
        model = graph.finish(y, signature=op.lower())
    return model


def behind_a_custom_op():
    net = Net()
    made = net.op("Mystery", [net.input("x", [2, 3])], "made", [2, 3])
    return net.finish(net.op("SUB", [made, net.constant("c", ramp(3))], "y", [2, 3]))


def test_every_signature_is_run(rewrite):
    outputs = rewrite.checked(two_signatures()).report.verification.outputs
    assert [output.name for output in outputs] == ["main: y", "sub: y"]


@pytest.mark.parametrize("model", [two_signatures, behind_a_custom_op])
def test_wrong_rewrite_is_caught(rewrite, monkeypatch, model):
    monkeypatch.setattr(TfliteBuilder, "negate", lambda self, value, like, name: value)
    result = rewrite(model())
    assert (result.withdrawn, result.ops["ADD"]) == ({"decompose-sub"}, 0)


def test_stateful_model_starts_afresh_on_each_run(rewrite):
    net = Net()
    start = net.subgraph()
    for graph in (start, net):
        handle = graph.op("VAR_HANDLE", [], "handle", [], "resource", container="", sharedName="state")
        if graph is start:
            start.operator("ASSIGN_VARIABLE", [handle, start.constant("first", ramp(2, 3))], [])
    net.operator("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    y = net.op("SUB", [net.op("READ_VARIABLE", [handle], "old", [2, 3]), net.input("x", [3])], "y", [2, 3])
    net.operator("ASSIGN_VARIABLE", [handle, y], [])
    result = rewrite.checked(net.finish(y))

    order = [op for op, *_ in oracle.operators(oracle.load(result.path))]
    assert order[:7] == ["VAR_HANDLE", "CALL_ONCE", "READ_VARIABLE", "RESHAPE", "MUL", "ADD", "ASSIGN_VARIABLE"]


def test_variable_tensor_is_no_constant(rewrite):
    net = Net()
    state = net.tensor("state", [3], isVariable=True)
    x = net.input("x", [2, 3])
    result = rewrite.checked(net.finish(net.op("ADD", [x, state], "y", [2, 3]), net.op("MUL", [x, state], "z", [2, 3])))

    assert result.ops["RESHAPE"] == 2
    assert oracle.tensors(oracle.load(result.path))["state"].isVariable


def test_builder_makes_any_builtin():
    build = TfliteBuilder(TfliteDialect())
    x = build.constant(np.zeros((1, 4, 4, 1)), np.int8, "x")
    node = operator("MAX_POOL_2D", [x], "pool", (1, 2, 2, 1), x, strideW=2).producer

    assert node.source.operator.builtinOptionsType == schema.BuiltinOptions.Pool2DOptions
    assert (node.attrs["strideW"], node.source.code.version, node.output.dtype) == (2, 2, np.int8)
