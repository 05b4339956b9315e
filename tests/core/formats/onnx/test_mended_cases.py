"""Models that were once rewritten wrongly, judged by onnxruntime alone."""

import numpy as np
import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES

SIMPLIFY = {"passes": ["simplify"]}
# The options, the inputs that showed the fault, and an op that tells how it is avoided, with its count.
SHOWN_BY = {
    "eps_lost": (SIMPLIFY, {"sum": np.float32([0, 2]), "n": np.float32([1, 3])}, ("Sub", 1)),
    "ceil_pool": (SIMPLIFY, {"x": np.ones((1, 1, 8), np.float32)}, ("Pad", 1)),
    "einsum_ellipsis": (SIMPLIFY, {"a": np.ones((1, 3), np.float32), "b": np.ones((4, 3), np.float32)}, ("Shape", 2)),
    "capture_loop_silent": (SIMPLIFY, {"x": np.float32([200, 2])}, ("Abs", 1)),
    "empty_flatten": (SIMPLIFY, {"x": np.ones((0, 3, 4), np.float32)}, ("Unsqueeze", 0)),
    "resize_07": (SIMPLIFY, None, ("Shape", 1)),
    "slice_rev_max": (SIMPLIFY, None, ("Shape", 1)),
    "gelu_f64": (SIMPLIFY, None, ("Gelu", 0)),
    "if_sequence": ({"passes": ["fold"]}, None, ("If", 0)),
    "pad_double_opset": ({"opset": 13}, None, ("Pad", 1)),
}


def rewritten_and_compared(rewrite, name):
    options, feeds, _ = SHOWN_BY[name]
    result = rewrite.unverified(CASES.parent / "wrong" / f"{name}.onnxtxt", **options)
    onnx.checker.check_model(result.onnx, full_check=name not in ("resize_07", "slice_rev_max"))
    oracle.assert_same_results(onnx.load(result.source), result.onnx, feeds)
    return result


@pytest.mark.parametrize("name", SHOWN_BY)
def test_comes_out_right(rewrite, name):
    op, count = SHOWN_BY[name][2]
    assert rewritten_and_compared(rewrite, name).ops[op] == count
