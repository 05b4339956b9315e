import numpy as np
import pytest

from core.checks.equivalence.compare import Agreement, compare
from core.options import VerifyOptions

f32 = np.float32


@pytest.mark.parametrize(
    ("expected", "actual", "agreement"),
    [
        (f32([np.nan, np.inf, 1]), f32([np.nan, np.inf, 1]), Agreement.IDENTICAL),
        (f32([1e6, 0]), f32([1e6, 1]), Agreement.CLOSE),
        (f32([1e-9, 0]), f32([2e-9, 0]), Agreement.DIFFERENT),
        (f32([np.inf, 1]), f32([np.inf, 2]), Agreement.DIFFERENT),
        (f32([1, 1]), f32([np.nan, 1]), Agreement.DIFFERENT),
        (f32([np.inf]), f32([-np.inf]), Agreement.DIFFERENT),
        (f32([1]), f32([[1]]), Agreement.DIFFERENT),
        (f32([1]), np.float64([1]), Agreement.DIFFERENT),
        (np.float16([1]), np.float16([1.001]), Agreement.CLOSE),
        (np.int64([2**62]), np.int64([2**62 + 1]), Agreement.DIFFERENT),
        ([{"cat": 0.25}], [{"cat": 0.25}], Agreement.IDENTICAL),
        ([{"cat": 0.25}], [{"dog": 0.25}], Agreement.DIFFERENT),
    ],
)
def test_tolerance_scales_with_magnitude(expected, actual, agreement):
    assert compare(expected, actual, VerifyOptions()).agreement is agreement


def test_the_users_tolerances_replace_ours():
    assert compare(f32([100]), f32([101]), VerifyOptions(rtol=0.02)).agreement is Agreement.CLOSE
    assert compare(np.int8([0]), np.int8([1]), VerifyOptions(atol=1)).agreement is Agreement.CLOSE
