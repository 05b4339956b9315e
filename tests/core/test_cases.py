"""The small models that trip rewriters. The comments in a case say what may be expected of it."""

import re

import onnx
import pytest

from tests.support import onnx_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS

ONNX_CASES = sorted([*CASES.glob("*.onnxtxt"), *CASES.glob("*.onnx")])
INCONCLUSIVE = {"custom_op"}
each_case = pytest.mark.parametrize("case", ONNX_CASES, ids=lambda path: path.stem)


@each_case
@pytest.mark.parametrize("passes", [["normalize"], ["explicit-broadcast"], EVERY_BROADCAST_PASS], ids="+".join)
def test_comes_through_unharmed(rewrite, case, passes):
    notes = case.read_text() if case.suffix == ".onnxtxt" else ""
    result = rewrite.checked(case, *passes, verdicts=["inconclusive" if case.stem in INCONCLUSIVE else "identical"])
    before, after = onnx.load(result.source), result.onnx

    oracle.assert_report_is_complete(before, after, result.report)
    for op, count in re.findall(r"keeps: (\w+) (\d+)", notes):
        assert result.ops[op] == int(count)
    if "normalize" in passes:
        assert result.ops["Sub"] == len(result.report.skipped) <= ("may-keep: Sub" in notes)
    if "no-run" in notes or case.suffix == ".onnx":
        return
    onnx.checker.check_model(after, full_check=True)
    feeds = oracle.random_feeds(before)
    assert oracle.rank_mismatches(after, feeds) == []
    if "explicit-broadcast" in passes:
        assert oracle.implicit_broadcasts(after, feeds) == []
    if before.opset_import[0].version > 6:
        oracle.assert_same_results(before, after, feeds)


@each_case
def test_comes_back_equal_when_no_pass_runs(rewrite, case):
    result = rewrite.unverified(case, skip=["normalize"])
    assert result.onnx == onnx.load(result.source)
