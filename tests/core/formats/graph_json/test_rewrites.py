import json

import pytest

from tests.support.graph_json import binary, edge, eltwise, inputs_of, layers, output, source
from tests.support.harness import CASES

CENTER = CASES / "center.graph.json"


def new_shapes(graph):
    return {(e["to_layer"], e["to_port"]): e["new_shape"] for e in graph["edges"] if e.get("new_shape") is not None}


def test_marks_edges_and_applies_them_later(rewrite):
    marked = rewrite.checked(CENTER, "mark-new-shapes")
    assert new_shapes(marked.json) == {("center", 1): [1, 1, 1, 3], ("scale", 0): [1, 1, 1, 1]}

    graph = rewrite.checked(marked.path, "apply-new-shapes").json
    assert new_shapes(graph) == {}
    assert layers(graph)["mean"] == {"name": "mean", "type": "Const", "shape": [1, 1, 1, 3], "data": [1, 2, 3]}
    assert layers(graph)["Reshape_for:scale-0"]["params"] == {"shape": [1, 1, 1, 1]}
    assert inputs_of(graph, "scale") == ["Reshape_for:scale-0", "center"]


def test_sub_becomes_power_and_sum_for_all_its_readers(rewrite):
    graph = binary([2, 3], [2, 3])
    graph["layers"] += [eltwise("square", "mul"), output("z")]
    graph["edges"] += [edge("op", "square", 0), edge("op", "square", 1), edge("square", "z")]

    after = rewrite.checked(graph, "decompose-sub").json

    assert layers(after)["op/Power"]["params"] == {"power": 1, "scale": -1, "shift": 0}
    assert layers(after)["op/Add"]["params"] == {"operation": "sum"}
    readers = [inputs_of(after, name) for name in ("op/Power", "op/Add", "square", "y")]
    assert readers == [["b"], ["a", "op/Power"], ["op/Add"] * 2, ["op/Add"]]


@pytest.mark.parametrize(
    ("shape", "axis", "placed"),
    [([3, 4], 1, [1, 3, 4, 1]), ([3, 1], 1, [1, 3, 1, 1]), ([4, 1], -1, [1, 1, 4, 1]), ([3, 4, 1, 1], 1, [1, 3, 4, 1])],
)
def test_pdpd_places_the_operand_at_its_axis(rewrite, shape, axis, placed):
    graph = binary([2, 3, 4, 5], shape, auto_broadcast="pdpd", axis=axis)
    assert new_shapes(rewrite.checked(graph, "mark-new-shapes").json) == {("op", 1): placed}
    explicit = rewrite.checked(graph, "explicit-broadcast").json
    assert layers(explicit)["op"]["params"] == {"operation": "sub", "auto_broadcast": "none"}
    assert layers(rewrite.checked(graph, "decompose-sub").json)["op/Add"]["params"]["axis"] == axis


@pytest.mark.parametrize("passes", ["normalize", "decompose-sub", "apply-new-shapes", "explicit-broadcast"])
def test_a_users_own_new_shape_is_part_of_the_meaning(rewrite, passes):
    graph = binary([2, 3, 3], source("b", [3], data=[1, 2, 3]))
    graph["edges"][1]["new_shape"] = [-1, 1]
    assert rewrite.checked(graph, passes).report.changes


def test_dynamic_dimensions(rewrite):
    named = rewrite.checked(binary(["B", "S", None], ["S", None]), "mark-new-shapes")
    assert new_shapes(named.json) == {("op", 1): [1, "S", -1]}
    assert "give its dynamic dimensions names" in rewrite.checked(binary([2, None, None], [None, None])).reasons
    assert "only at run time" in rewrite.checked(binary(["N"], ["M"]), "explicit-broadcast").reasons


def test_a_graph_without_output_layers_is_verified_on_what_nobody_reads(rewrite):
    graph = binary([2, 3], [3])
    del graph["layers"][-1], graph["edges"][-1]
    assert [found.name for found in rewrite.checked(graph).report.verification.outputs] == ["op"]


def test_unknown_types_and_extra_fields_pass_through(rewrite):
    split = {"name": "split", "type": "Split", "output_shapes": [[2, 3], [3]], "vendor": {"x": [1.5, "größe"]}}
    graph = {
        "notes": "mine",
        "layers": [source("x", [9]), split, eltwise("op", "sub") | {"colour": "red"}, output()],
        "edges": [edge("x", "split"), edge("split", "op"), edge("split", "op", 1, from_port=1), edge("op", "y", tag=7)],
    }
    assert rewrite.unverified(graph, passes=[]).json == graph

    result = rewrite.checked(graph, verdicts=["inconclusive"])
    assert (result.json["notes"], layers(result.json)["split"]) == ("mine", split)
    assert layers(result.json)["op/Add"]["colour"] == "red"
    assert edge("op/Add", "y", tag=7) in result.json["edges"]
    assert result.report.verification.changes_checked_alone == 3


def test_numbers_that_are_not_finite_are_strings(rewrite):
    result = rewrite.checked(binary([2, 3], source("b", [3], data=["-Infinity", float("nan"), 1])))
    assert layers(result.json)["b"]["data"] == ["-Infinity", "NaN", 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_reads_text_as_editors_save_it(rewrite, encoding):
    saved = CENTER.read_text().replace("\n", "\r\n").encode(encoding)
    assert rewrite(saved).json == rewrite(CENTER).json


def test_case_does_not_matter(rewrite):
    shouted = json.loads(CENTER.read_text().replace('"sub"', '"SUB"').replace("Eltwise", "ELTWISE"))
    assert rewrite.checked(shouted).ops == rewrite(CENTER).ops


def test_a_stated_shape_lends_no_name_that_the_operands_lack(rewrite):
    graph = binary([None, 3], [3])
    graph["layers"][2]["shape"] = ["batch", 3]
    assert "only at run time" in rewrite.checked(graph, "explicit-broadcast").reasons


@pytest.mark.parametrize("params", [{"autobroadcast": "pdpd"}, {"axis": 1}])
def test_warns_of_a_broadcast_setting_that_has_no_effect(rewrite, params):
    (warning,) = rewrite(binary([2, 3, 3], [3], "mul", **params)).report.warnings
    assert f"{next(iter(params))!r}, which has no effect" in warning


def test_warns_of_a_type_that_is_nearly_a_known_one(rewrite):
    graph = binary([2, 3], [3])
    graph["layers"][2]["type"] = "Eltwize"
    assert "Is it Eltwise?" in rewrite(graph).report.warnings[0]
