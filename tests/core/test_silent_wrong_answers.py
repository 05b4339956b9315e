"""A model that a device takes without complaint, and miscomputes."""

from tests.support.compilers import ask
from tests.support.harness import CASES


def test_aligning_ranks_cures_the_litert_gpu(rewrite):
    case = CASES / "gpu_silently_wrong.tflite"
    before = ask("litert-gpu", case)
    assert (before.error, before.refusals) == (None, ())
    assert before.relative_error > 0.5

    assert ask("litert-gpu", rewrite.checked(case, "align-ranks").path).status == "whole"
