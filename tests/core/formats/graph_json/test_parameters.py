"""A sum's `coeff`, and parameters that have no meaning here."""

import json

import numpy as np
import pytest

from core.base.files import ModelFiles
from core.engine.catalog import RULES
from core.formats.detect import read_model
from core.graph.session import Setup
from tests.support.graph_json import binary, edge, eltwise, layers, output, source
from tests.support.harness import WRONG

EVERY_PASS = [rule.name for rule in RULES]


def run(path, **feeds):
    model = read_model(ModelFiles(path, path.name))
    (result,) = model.open(model.main, Setup(model.runtimes()[0])).run(feeds).values()
    return result.tolist()


def constants(dtype="float32"):
    return source("a", [2], data=[1, 2], dtype=dtype), source("b", [2], data=[10, 30], dtype=dtype)


@pytest.mark.parametrize(
    ("coeff", "dtype", "total"),
    [([1, -1], "float32", [-9, -28]), ("2, 0.5", "float32", [7, 19]), ([3, -1], "int8", [-7, -24])],
)
def test_a_weighted_sum_is_folded_with_its_weights(rewrite, coeff, dtype, total):
    result = rewrite.checked(binary(*constants(dtype), "sum", coeff=coeff), "simplify")
    assert [layer["data"] for layer in result.json["layers"] if layer["type"] == "Const"] == [total]


def test_a_difference_that_is_written_as_a_sum_folds_to_zero(rewrite):
    result = rewrite.checked(WRONG / "coeff_fold.json", "simplify")
    assert run(result.path, x=np.ones(3, np.float32)) == [0, 0, 0]


def test_only_sums_with_the_same_weights_are_merged(rewrite):
    graph, feeds = json.loads((WRONG / "coeff_merge.json").read_text()), {"a": np.full((2, 3), 3), "b": np.ones((2, 3))}
    apart = rewrite.checked(graph, "simplify")
    assert (apart.ops["Eltwise(sum)"], run(apart.path, **feeds)) == (2, [[8] * 3] * 2)

    layers(graph)["z"]["params"]["coeff"] = "1,-1"
    merged = rewrite.checked(graph, "simplify")
    assert (merged.ops["Eltwise(sum)"], run(merged.path, **feeds)) == (1, [[4] * 3] * 2)


def test_a_weighted_sum_is_not_chained_but_is_broadcast(rewrite):
    graph = {
        "layers": [source("a", [2]), source("b", [1]), eltwise("op", "sum", coeff=[1, -2, 4]), output()],
        "edges": [edge("a", "op", 0), edge("b", "op", 1), edge("a", "op", 2), edge("op", "y")],
    }
    result = rewrite.checked(graph, "chain-variadic", "explicit-broadcast")
    assert result.ops == {"Eltwise(sum)": 1, "Broadcast": 1}
    assert "`coeff`" in result.reasons
    assert run(result.path, a=np.float32([1, 2]), b=np.float32([1])) == [3, 8]


@pytest.mark.parametrize(
    ("operation", "dtype", "params"),
    [
        ("sum", "float32", {"activation": "relu"}),
        ("sub", "float32", {"coeff": [1, 2]}),
        ("squared_diff", "float32", {"alpha": 0}),
        ("sum", "float32", {"coeff": [1]}),
        ("sum", "float32", {"coeff": [1, None]}),
        ("sum", "float32", {"coeff": {"a": 1}}),
        ("sum", "int32", {"coeff": [0.5, 1]}),
    ],
)
def test_a_layer_with_a_parameter_that_is_not_understood_comes_back_whole(rewrite, operation, dtype, params):
    graph = binary(*constants(dtype), operation, **params)
    result = rewrite.checked(graph, *EVERY_PASS, skip=["explicit-broadcast"])
    assert result.json == graph
    assert repr(next(iter(params))) in result.report.warnings[0]


def test_a_coeff_beside_params_is_not_taken_for_nothing(rewrite):
    graph = binary(*constants(), "sum")
    layers(graph)["op"]["coeff"] = [1, -1]
    assert rewrite.checked(graph, "simplify").json == graph


def test_an_idle_reshape_with_an_unknown_parameter_stays(rewrite):
    reshape = {"name": "r", "type": "Reshape", "params": {"shape": [2, 2], "order": "F"}}
    graph = {"layers": [source("x", [2, 2]), reshape, output()], "edges": [edge("x", "r"), edge("r", "y")]}
    assert rewrite.checked(graph, "simplify").json == graph


def test_a_constant_with_an_unknown_parameter_is_neither_merged_nor_rewritten(rewrite):
    scaled = source("b", [2], data=[1, 2], params={"scale": 0.5})
    result = rewrite.checked(binary(source("a", [2], data=[1, 2]), scaled, "div"), *EVERY_PASS)
    assert (result.ops, layers(result.json)["b"]) == ({"Eltwise(div)": 1}, scaled)

    stretched = rewrite.checked(binary([3, 2], scaled, "mul"), "explicit-broadcast")
    assert (stretched.ops["Broadcast"], layers(stretched.json)["b"]) == (1, scaled)
