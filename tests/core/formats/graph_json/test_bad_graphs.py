import pytest

from core.base.errors import InvalidModelError
from tests.support.graph_json import binary, edge, source


def with_edges(*edges):
    return binary([2, 3], [3]) | {"edges": list(edges)}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (with_edges(edge("a", "op"), edge("op", "op", 1), edge("op", "y")), "cycle: 'op' -> 'op'"),
        (with_edges(edge("a", "opp")), "dangles. Unknown layer 'opp'. Did you mean 'op'"),
        (with_edges(edge("a", "op"), edge("b", "op")), "Two edges go into port 0 of 'op'"),
        (with_edges(edge("a", "op"), edge("op", "y")), r"'op' needs edges into the ports \[0, 1\]"),
        (with_edges(edge("a", "b")), "reads nothing"),
        (with_edges(edge("a", "op", from_port=1)), "no such output"),
        (with_edges(edge("a", "op"), edge("b", "op", 1, new_shape=[4]), edge("op", "y")), r"cannot hold .* \[3\]"),
        (binary(source("x", [1]), source("x", [1])), "'x' is used 2 times"),
        (binary([2, 3], [4]), r"'op': shapes \[2, 3\] and \[4\]"),
        (binary([2, 3], [3], auto_broadcast="none"), "under the rule 'none'"),
        (binary([1, 3], [2, 3], auto_broadcast="pdpd"), "under the rule 'pdpd'"),
        (binary([2, 3], [3], auto_broadcast="numpi"), "Unknown broadcast rule 'numpi'. Did you mean 'numpy'"),
        (binary([3], [3], "subb"), "Did you mean 'sub'"),
        (binary([3], source("b", [3], dtype="int32")), "mixes float32 and int32"),
        (binary([3], source("b", [3], data=[1, 2])), r"'b' has the shape \[3\], but its data is \[2\]"),
        (binary([3], source("b", [3], data=[1, 2.5, 3], dtype="int32")), "cannot hold"),
        (binary([3], source("b", [3], data=[[1], [2, 3]])), "ragged"),
        (binary([3], [3]) | {"version": 2}, "version"),
        (b'{"layers": [], "layers": []}', "'layers' stands twice"),
        (b'{"layers": [,]}', "not valid JSON: .* line 1"),
    ],
)
def test_names_the_cause(rewrite, graph, message):
    with pytest.raises(InvalidModelError, match=message):
        rewrite(graph)
