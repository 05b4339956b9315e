"""The cases, and the public models."""

import numpy as np
import pytest

from tests.support import openvino_ir as ir
from tests.support import openvino_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS
from tests.support.public_models import shared_model, shared_models

OLD_IR = ("legacy_eltwise_sub", "vehicle_attr_0039_v4_eltwise")
MODELS = [*sorted(CASES.glob("*.xml")), *map(shared_model, shared_models("openvino"))]
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)


@each_model
@pytest.mark.parametrize("passes", [["normalize"], ["explicit-broadcast"], EVERY_BROADCAST_PASS], ids="+".join)
def test_comes_through_unharmed(rewrite, path, passes):
    oracle.openvino()
    verdicts = ["inconclusive"] if path.stem in OLD_IR else ["identical", "close"]
    result = rewrite.checked(path, *passes, verdicts=verdicts, verify={"runs": 1})

    assert result.report.skipped == []
    if "normalize" in passes:
        assert result.ops["Subtract"] == result.ops["Eltwise(sub)"] == 0
    if path.stem in OLD_IR:
        assert result.report.verification.changes_checked_alone == len(result.report.changes)
        return
    assert oracle.interface(result.path) == oracle.interface(path)
    assert oracle.rank_mismatches(result.path) == []
    if "explicit-broadcast" in passes:
        assert oracle.implicit_broadcasts(result.path) == []


@each_model
def test_comes_back_equal_when_no_pass_runs(rewrite, path):
    result = rewrite.unverified(path, skip=["normalize"])
    assert ir.fields(result.path) == ir.fields(path)
    if path.with_suffix(".bin").exists():
        assert result.path.with_suffix(".bin").read_bytes() == path.with_suffix(".bin").read_bytes()


def test_cures_the_pdpd_axis_that_the_cpu_plugin_ignores(rewrite):
    path = CASES / "subtract_pdpd_axis1.xml"
    (x,) = oracle.random_feeds([2, 3, 3, 3])
    right = x - np.fromfile(path.with_suffix(".bin"), np.float32).reshape(1, 3, 1, 1)
    assert not np.allclose(oracle.run_on_cpu(path, [x])[0], right)

    result = rewrite.checked(path)

    np.testing.assert_array_equal(oracle.run_on_cpu(result.path, [x])[0], right)
    assert "reference evaluator" in result.report.verification.runtime
