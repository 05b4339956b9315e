import re

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.engine.catalog import select_rules
from tests.support import onnx_oracle as oracle
from tests.support import openvino_oracle
from tests.support.graph_json import edge, output, source
from tests.support.harness import CASES, onnx_model, seeded
from tests.support.public_models import cannot_run, from_the_hub, shared_model, shared_models
from tests.support.simplifiable import BLOCKS, chain
from tests.support.tflite_models import Net

SAME = ("identical", "close")


def simplified(rewrite, model, *passes, **options):
    result = rewrite.checked(model, *(passes or ["simplify"]), verdicts=SAME, verify={"runs": 1}, **options)
    oracle.assert_same_results(model, result.onnx, rtol=1e-4)
    oracle.assert_report_is_complete(model, result.onnx, result.report)
    onnx.checker.check_model(result.onnx, full_check=True)
    return result


def test_the_random_graphs_have_a_block_for_every_rule():
    # These two need opset 23. Their examples test them.
    for_onnx = {rule.name for rule in select_rules(["simplify"], ["fuse-rms-norm", "share-attention-heads"], "onnx")}
    assert set(BLOCKS) == for_onnx


@pytest.mark.parametrize("name", BLOCKS)
def test_each_rule_fires_and_can_be_skipped(rewrite, name):
    model = chain([BLOCKS[name]])
    result = simplified(rewrite, model)
    assert result.changes(name)
    assert result.report.summary.nodes_after < result.report.summary.nodes_before or "constants" in name
    assert not rewrite.unverified(model, "simplify", skip=[name]).changes(name)


@seeded(60)
@given(
    st.lists(st.sampled_from(list(BLOCKS)), min_size=2, max_size=6),
    st.sets(st.integers(1, 2)),
    st.sampled_from([(), ("normalize",), ("normalize", "explicit-broadcast")]),
)
def test_random_graphs(rewrite, names, also_outputs, others):
    model = chain([BLOCKS[name] for name in names], also_outputs)
    result = simplified(rewrite, model, "simplify", *others)
    if others:
        assert result.ops["Sub"] == 0
        assert oracle.rank_mismatches(result.onnx, oracle.random_feeds(model)) == []


@pytest.mark.parametrize(
    ("block", "opset", "ops"),
    [
        (BLOCKS["fuse-hard-swish"], 13, {"HardSigmoid": 1, "Mul": 1}),
        (BLOCKS["fuse-hard-swish"], 14, {"HardSwish": 1}),
        (BLOCKS["fuse-gelu"], 19, {"Div": 1, "Erf": 1, "Add": 1, "Mul": 2}),
        (BLOCKS["fuse-layer-norm"], 18, {"LayerNormalization": 1}),
        (BLOCKS["fold-shapes"], 13, {"Reshape": 1, "Transpose": 1}),
        (BLOCKS["merge-slices"], 13, {"Slice": 1, "Sub": 1}),
        ("$a = Mul(X, @column) $b = Add($a, two) Y = Conv<group = 2>($b, @grouped)", 13, {"Conv": 1}),
        ("$b = Add(X, two) Y = Conv<pads = [1, 1]>($b, @kernel)", 13, {"Add": 1, "Conv": 1}),
        ("$c = Conv<pads = [1, 1]>(X, @kernel) Y = Add($c, @row)", 13, {"Conv": 1, "Add": 1}),
        ("$p = Pad(X, edges, one) Y = Conv($p, @kernel)", 13, {"Pad": 1, "Conv": 1}),
        ('$p = Pad<mode = "reflect">(X, edges) Y = Conv($p, @kernel)', 13, {"Pad": 1, "Conv": 1}),
        ("$b = Constant<value_float = 12582912.0>() $a = Add(X, $b) Y = Sub($a, $b)", 13, {"Add": 1, "Sub": 1}),
        ("$g = Gather<axis = 1>(X, i0) $u = Unsqueeze($g, a1) Y = Sub(X, $u)", 13, {"Gather": 1, "Sub": 1}),
        (
            """$r = Reshape(X, rows) $g = Gemm<transB = 1, alpha = 0.5, beta = 2.0>($r, @square, @row)
            $m = Mul($g, @row) Y = Reshape($m, whole)""",
            13,
            {"Reshape": 2, "Gemm": 1},
        ),
        (
            """$k = Constant<value_float = 0.044715>() $q = Constant<value_float = 0.7978846>() $c = Pow(X, three)
            $a = Mul($c, $k) $b = Add(X, $a) $d = Mul($b, $q) $t = Tanh($d) $g = Add($t, one) $h = Mul(X, half)
            Y = Mul($h, $g)""",
            20,
            {"Gelu": 1},
        ),
    ],
    ids=range(15),
)
def test_what_is_left(rewrite, block, opset, ops):
    assert simplified(rewrite, chain([block], opset=opset)).ops == ops


def test_folding_shapes_and_slicing_gathers_come_to_an_end(rewrite):
    model = onnx_model("""g (float[A,B] x) => (int64[2] y) <int64[2] swapped = {1, 0}> {
        s = Shape(x) y = Gather(s, swapped) }""")
    assert simplified(rewrite, model, "simplify", "gather-to-slice").ops == {"Shape": 1, "Slice": 2, "Concat": 1}


def test_a_folded_value_does_not_lend_its_name_to_another_shape(rewrite):
    model = onnx_model("g (float[2,3] x) => (float[2,3] y) <float[3] c = {1, 2, 3}> { n = Neg(c) y = Mul(x, n) }")
    (constant,) = simplified(rewrite, model, "fold", "align-ranks").onnx.graph.initializer
    assert (constant.name, constant.dims) == ("n/reshaped", [1, 3])


def test_raising_the_opset_first_lets_more_fuse(rewrite):
    assert simplified(rewrite, chain([BLOCKS["fuse-gelu"]], opset=13), opset=20).ops == {"Gelu": 1}


def test_a_branch_that_could_only_fail_is_dropped(rewrite):
    model = onnx_model("""g (float[N,3] x, float[3,3] w) => (float[N,3] y) <int64[1] a = {0}, float lots = {99}> {
        m = ReduceMax<keepdims = 0>(x) k = Greater(m, lots) t = If(k) <
        then_branch = p () => (u) { u = Unsqueeze(x, a) }, else_branch = q () => (v) { v = Relu(x) }>
        y = Gemm(t, w) }""")
    assert simplified(rewrite, model).ops == {"Relu": 1, "Gemm": 1}


def test_inlined_branches_that_use_one_name(rewrite):
    branches = "<then_branch = t () => (float[N,4,6] p) { p = Tanh(X) }, else_branch = e () => (q) { q = Neg(X) }>"
    assert simplified(rewrite, chain([f"Y = If(yes) {branches}"] * 2)).ops == {"Tanh": 2}


def test_keep_protects_a_node_from_being_fused_away(rewrite):
    assert simplified(rewrite, chain([BLOCKS["fuse-pad-into-conv"]]), keep=["b0_p"]).ops == {"Pad": 1, "Conv": 1}


def test_brings_in_no_violation(rewrite):
    target = {"name": "mine", "formats": ["onnx"]}
    target["constraints"] = [{"name": "ops", "test": "no-ops", "ops": ["Gemm"], "reason": "No Gemm"}]
    result = simplified(rewrite, chain([BLOCKS["fuse-gemm"]]), target=target)
    assert (result.report.violations.after, result.ops["MatMul"]) == ([], 1)


@pytest.mark.parametrize("case", sorted(p for p in CASES.iterdir() if p.suffix != ".bin"), ids=lambda path: path.name)
def test_every_case_is_unharmed(rewrite, case):
    proves_nothing = case.stem in ("custom_op", "legacy_eltwise_sub")
    result = rewrite.checked(case, "simplify", verdicts=["inconclusive"] if proves_nothing else SAME)
    assert result.report.summary.bytes_after < result.report.summary.bytes_before + 1000
    if case.suffix == ".onnxtxt":
        before, after = onnx.load(result.source), result.onnx
        assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)
        assert (after.metadata_props, after.doc_string) == (before.metadata_props, before.doc_string)
        for op, count in re.findall(r"keeps: (\w+) (\d+)", case.read_text()):
            assert result.ops[op] == int(count)


@pytest.mark.parametrize("name", [name for folder in ("onnx", "tflite", "openvino") for name in shared_models(folder)])
def test_shared_model(rewrite, name):
    verdicts = ["inconclusive"] if cannot_run(name) else SAME
    summary = rewrite.checked(shared_model(name), "simplify", verdicts=verdicts, verify={"runs": 1}).report.summary
    assert summary.nodes_after <= summary.nodes_before


@pytest.mark.parametrize(("name", "best_peer"), [("minilm", 454), ("piper", 2613)])
def test_large_model(rewrite, name, best_peer):
    result = rewrite.checked(from_the_hub(name), "simplify", verdicts=SAME, verify={"runs": 1})
    assert result.report.summary.nodes_after < 0.95 * best_peer


def test_a_model_that_amplifies_rounding_keeps_the_changes_that_do_not_matter(rewrite):
    """The sine of a large number depends on its last bit."""
    amplifier = "$big = Constant<value_float = 1e7>() $t = Abs(X) $a = Mul($t, $big) Y = Sin($a)"
    scaled = "$c = Conv<pads = [1, 1]>(X, @kernel) Y = Div($c, three)"
    model = chain([scaled, amplifier, scaled])
    result = rewrite(model, "simplify")
    assert (result.verdict, result.ops["Div"], len(result.changes("fuse-scale-and-bias"))) == ("close", 1, 1)
    (withdrawn,) = result.report.withdrawn
    assert "amplifies rounding" in withdrawn.reason
    assert rewrite(model, "simplify", skip=["fuse"]).verdict == "identical"


def test_clean_up_in_tflite(rewrite):
    net = Net()
    value = net.input("x", [2, 3])
    net.op("ABS", [value], "dead", [2, 3])
    for step, shape in enumerate([[6], [3, 2], [3, 2]]):
        value = net.op("RESHAPE", [value, net.constant(f"s{step}", shape, "int32")], f"r{step}", shape)
    for step, op in enumerate(["MUL", "ADD"]):
        value = net.op(op, [value, net.constant(f"c{step}", [1, 2])], f"t{step}", [3, 2])
    result = rewrite.checked(net.finish(value), "simplify")
    assert result.ops == {"RESHAPE": 1, "MUL": 1, "ADD": 1}
    assert result.changes("merge-duplicate-constants")


def test_clean_up_in_openvino(rewrite):
    ops = openvino_oracle.openvino().opset13
    x = openvino_oracle.parameter("x", [2, 3])
    y = ops.relu(ops.reshape(ops.reshape(ops.reshape(x, [6], False), [3, 2], False), [3, 2], False))
    path = openvino_oracle.save(rewrite.new_folder(), [y], [x])
    assert rewrite.checked(path, "simplify").ops == {"Reshape": 1, "ReLU": 1}


def test_clean_up_in_graph_json(rewrite):
    reshapes = [{"name": f"r{i}", "type": "Reshape", "params": {"shape": s}} for i, s in enumerate([[6], [3, 2], [6]])]
    graph = {
        "layers": [source("x", [2, 3]), source("unused", [1], data=[1]), *reshapes, output()],
        "edges": [edge("x", "r0"), edge("r0", "r1"), edge("r1", "y"), edge("x", "r2")],
    }
    assert [layer["name"] for layer in rewrite.checked(graph, "simplify").json["layers"]] == ["x", "r1", "y"]


@pytest.mark.parametrize("name", ["simplify", "replace-div-by-constant"])
def test_arithmetic_before_a_floor_is_not_regrouped(rewrite, name):
    """The number of frames in n samples."""
    model = onnx_model("""g (int64[N] n) => (int64[N] y) <float one = {1}, float hop = {100}> {
        f = Cast<to = 1>(n) a = Sub(f, one) b = Div(a, hop) c = Add(b, one) d = Floor(c) y = Cast<to = 7>(d) }""")
    result = rewrite.checked(model, name)
    assert "across a whole number" in result.reasons
    oracle.assert_same_results(model, result.onnx, {"n": np.arange(20_000)})


@pytest.mark.parametrize(
    "block",
    [
        "$s = Constant<value_float = 1e-30>() $a = Mul(X, $s) Y = Conv<pads = [1, 1]>($a, @kernel)",
        "$s = Constant<value_float = 1000.0>() $a = Add(X, $s) Y = Sub($a, $s)",
    ],
)
def test_constants_that_would_underflow_or_cancel_are_left(rewrite, block):
    assert sum(simplified(rewrite, chain([block])).ops.values()) == 2


def test_a_node_whose_attribute_its_callers_set_is_not_run_alone(rewrite):
    model = """<ir_version: 9, opset_import: ["" : 16, "local" : 1]>
        g (float[2,3,4] x) => (int64[2] y) { y = local.F<s = 1>(x) }
        <domain: "local", opset_import: ["" : 16]> F <s> (a) => (c) { b = Shape<start: int = @s>(a) c = Neg(b) }"""
    assert rewrite.checked(model, "simplify").changes("fold-constants")
