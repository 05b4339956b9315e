"""The small TFLite cases, and public models from real converters."""

import zipfile

import pytest

from tests.support import tflite_oracle as oracle
from tests.support.harness import CASES, EVERY_BROADCAST_PASS
from tests.support.public_models import shared_model, shared_models


@pytest.fixture(params=[*sorted(path.name for path in CASES.glob("*.tflite")), *shared_models("tflite")])
def path(request):
    return shared_model(request.param) if "/" in request.param else CASES / request.param


@pytest.mark.parametrize("passes", [["normalize"], ["explicit-broadcast"], EVERY_BROADCAST_PASS], ids="+".join)
def test_comes_through_unharmed(rewrite, path, passes):
    is_custom = any(op == "CUSTOM" for op, *_ in oracle.operators(oracle.load(path)))
    result = rewrite.checked(
        path,
        *passes,
        verdicts=["inconclusive" if is_custom and "selfie" not in path.name else "identical"],
        verify={"runs": 1},
    )
    after = oracle.load(result.path)

    if is_custom:
        assert result.report.verification.changes_checked_alone == len(result.report.changes)
    if "normalize" in passes:
        assert oracle.rank_mismatches(after) == set()
        assert sum(op == "SUB" for op, *_ in oracle.operators(after)) == result.reasons.count("-32768")
    if "explicit-broadcast" in passes:
        assert len(oracle.implicit_broadcasts(after)) == result.reasons.count("only at run time")


def test_comes_back_equal_when_no_pass_runs(rewrite, path):
    result = rewrite.unverified(path, passes=[])

    assert oracle.contents(result.path) == oracle.contents(path)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as before, zipfile.ZipFile(result.path) as after:
            assert {n: after.read(n) for n in after.namelist()} == {n: before.read(n) for n in before.namelist()}
