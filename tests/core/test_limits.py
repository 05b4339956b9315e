"""Input past a limit is refused, and a tiny file cannot ask for a machine's memory."""

import numpy as np
import pytest

from core.base.errors import TooLargeError
from core.base.files import ModelFiles
from core.base.limits import Limits
from core.options import Options
from core.pipeline import optimize
from tests.support import tflite_models
from tests.support.graph_json import binary
from tests.support.harness import CASES
from tests.support.tflite_models import Net


def limited(rewrite, model, samples=None, **limits):
    path = rewrite.save(model)
    files = ModelFiles(path, path.name, limits=Limits(**limits))
    return optimize(files, Options(), rewrite.new_folder(), samples=samples)


@pytest.mark.parametrize(
    ("case", "nodes"),
    [
        ("if_outer_scope.onnxtxt", 4),
        ("gpu_rank5_inside.tflite", 3),
        ("subtract_small_first.xml", 4),
        ("center.graph.json", 6),
    ],
)
def test_node_count(rewrite, case, nodes):
    assert limited(rewrite, CASES / case, nodes=nodes).report.verification.verdict == "identical"
    with pytest.raises(TooLargeError, match="SHAPEWRIGHT_MAX_NODES"):
        limited(rewrite, CASES / case, nodes=nodes - 1)


def test_subgraph_depth(rewrite):
    assert limited(rewrite, CASES / "if_outer_scope.onnxtxt", subgraph_depth=1).files
    with pytest.raises(TooLargeError, match="nested subgraphs"):
        limited(rewrite, CASES / "if_outer_scope.onnxtxt", subgraph_depth=0)


def test_a_subgraph_that_calls_itself(rewrite):
    net = Net()
    inputs = [net.input("k", [1], "bool"), net.input("x", [1])]
    with pytest.raises(TooLargeError, match="nested subgraphs"):
        limited(rewrite, net.finish(net.op("IF", inputs, "y", [1], thenSubgraphIndex=0, elseSubgraphIndex=0)))


def test_functions_that_stand_for_millions_of_nodes(rewrite):
    header = '<domain: "f", opset_import: ["" : 13, "f" : 1]>'
    functions = [f"{header} F{i} (a) => (c) {{ b = f.F{i + 1}(a) c = f.F{i + 1}(b) }}" for i in range(22)]
    model = f"""<ir_version: 8, opset_import: ["" : 13, "f" : 1]> g (float[1] x) => (float[1] y) {{ y = f.F0(x) }}
        {" ".join(functions)} {header} F22 (a) => (c) {{ c = Neg(a) }}"""
    with pytest.raises(TooLargeError, match="number of nodes"):
        limited(rewrite, model, nodes=1000)


def test_json_size_and_nesting(rewrite):
    graph = binary([3], [3]) | {"note": ["[[[[[[ in text", [[['\\"[[[']]]]}
    assert limited(rewrite, graph, json_depth=5).files
    with pytest.raises(TooLargeError, match="MAX_JSON_DEPTH"):
        limited(rewrite, graph, json_depth=4)
    with pytest.raises(TooLargeError, match="MAX_JSON_DEPTH"):
        limited(rewrite, b'{"layers": ' + b"[" * 1_000_000)
    with pytest.raises(TooLargeError, match="MAX_JSON_BYTES"):
        limited(rewrite, graph, json_bytes=100)


def test_samples_count_by_their_unpacked_size(rewrite, tmp_path):
    np.savez_compressed(tmp_path / "zeros.npz", x=np.zeros(1 << 20))
    with pytest.raises(TooLargeError, match="MAX_SAMPLE_BYTES"):
        limited(rewrite, CASES / "sub_self.onnxtxt", {"zeros.npz": tmp_path / "zeros.npz"}, sample_bytes=1 << 20)


def test_a_huge_declared_tensor_is_neither_folded_nor_run(rewrite):
    model = """g (float x) => (float y) <int64[2] s = {1000000, 1000000}> {
        c = ConstantOfShape(s) t = Sub(c, x) y = ReduceSum<keepdims = 0>(t) }"""
    result = rewrite(model, "simplify", "normalize", "explicit-broadcast")
    assert (result.verdict, result.ops["ConstantOfShape"]) == ("inconclusive", 1)
    assert "4 GiB" in result.report.verification.reason
    assert result.report.summary.bytes_after < 2000


def test_scales_on_which_the_runtime_would_abort(rewrite):
    model = tflite_models.binary("SUB", [4], [4], "int8", q=((1.0, 0), (1.0, 0), (1e-9, 0)))
    assert "too far apart" in rewrite(model).report.verification.reason
