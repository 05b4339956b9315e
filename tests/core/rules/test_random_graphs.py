"""Random elementwise graphs, judged by running them outside the product."""

import numpy as np
import onnx
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from tests.support import onnx_oracle as oracle
from tests.support.graph_json import edge, eltwise, output, source
from tests.support.harness import seeded

SIZES = {"N": 2, "M": 3}
OPERATIONS = {"Add": "sum", "Sub": "sub", "Mul": "mul", "Max": "max", "Min": "min"}
PASSES = st.sets(st.sampled_from(["align-ranks", "decompose-sub", "explicit-broadcast"]), min_size=1).map(sorted)


@st.composite
def programs(draw):
    """Leaves whose shapes all broadcast to one full shape, and steps that read leaves and earlier steps."""
    full = draw(st.lists(st.sampled_from([1, 2, 3, "N", "M"]), max_size=6))
    dtype = np.dtype(draw(st.sampled_from(["float32", "float64", "int32", "int64"])))
    leaves = {}
    for number in range(draw(st.integers(2, 5))):
        shape = [dim if draw(st.booleans()) else 1 for dim in full[draw(st.integers(0, len(full))) :]]
        data = None
        if number and draw(st.booleans()):
            shape = [1 if isinstance(dim, str) else dim for dim in shape]
            data = np.random.default_rng(number).integers(-9, 10, shape).astype(dtype)
        leaves[f"leaf{number}"] = shape, data
    steps = {}
    for number in range(draw(st.integers(1, 6))):
        op = draw(st.sampled_from(["Sub", *OPERATIONS, "Where"]))
        count = 3 if op == "Where" else draw(st.integers(2, 3)) if op in ("Max", "Min") else 2
        steps[f"step{number}"] = op, [draw(st.sampled_from([*leaves, *steps])) for _ in range(count)]
    return dtype, leaves, steps


def as_onnx(program, opset, constant_nodes):
    dtype, leaves, steps = program
    element = helper.np_dtype_to_tensor_dtype(dtype)
    graph = onnx.GraphProto(name="random")
    for name, (shape, data) in leaves.items():
        if data is None:
            graph.input.append(helper.make_tensor_value_info(name, element, shape))
        elif constant_nodes:
            graph.node.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(data)))
        else:
            graph.initializer.append(numpy_helper.from_array(data, name))
    for name, (op, inputs) in steps.items():
        if op == "Where":
            graph.node.append(helper.make_node("Less", inputs[:2], [f"{name}?"]))
            inputs = [f"{name}?", *inputs[1:]]
        graph.node.append(helper.make_node(op, inputs, [name]))
        graph.output.append(helper.make_tensor_value_info(name, element, None))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


@seeded(100)
@given(programs(), PASSES, st.sampled_from([12, 13, 18]), st.booleans())
def test_onnx(rewrite, program, passes, opset, constant_nodes):
    before = as_onnx(program, opset, constant_nodes)
    result = rewrite.checked(before, *passes, verify={"runs": 1})
    after, feeds = result.onnx, oracle.random_feeds(before, **SIZES)

    oracle.assert_same_results(before, after, feeds)
    oracle.assert_report_is_complete(before, after, result.report)
    assert result.report.skipped == []
    assert "decompose-sub" not in passes or result.ops["Sub"] == 0
    assert "align-ranks" not in passes or oracle.rank_mismatches(after, feeds) == []
    assert "explicit-broadcast" not in passes or oracle.implicit_broadcasts(after, feeds) == []


@seeded(100)
@given(programs(), PASSES)
def test_graph_json(rewrite, program, passes):
    dtype, leaves, steps = program
    graph = {"layers": [], "edges": []}
    for name, (shape, data) in leaves.items():
        graph["layers"].append(
            source(name, shape, dtype=dtype.name, **({} if data is None else {"data": data.tolist()}))
        )
    for name, (op, inputs) in steps.items():
        graph["layers"] += [eltwise(name, OPERATIONS.get(op, "sum")), output(f"{name} out")]
        graph["edges"] += [*(edge(read, name, port) for port, read in enumerate(inputs)), edge(name, f"{name} out")]

    result = rewrite.checked(graph, *passes)

    params = [layer["params"] for layer in result.json["layers"] if layer["type"] == "Eltwise"]
    assert result.report.skipped == []
    assert "decompose-sub" not in passes or all(given["operation"] != "sub" for given in params)
    assert "explicit-broadcast" not in passes or all(given["auto_broadcast"] == "none" for given in params)
