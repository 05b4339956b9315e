"""A seeded slice of the differential fuzzer."""

import pytest

from bench.differential.runner import INVALID, WRONG, Tally, fuzz
from tests.support.reverted_formats import REVERTED


def test_generated_models_come_out_right_and_reach_every_rule():
    tally = Tally.of(fuzz("tflite", range(600)))
    assert tally.faults == []
    assert tally.outcomes[INVALID] < 60
    assert tally.never_fired("tflite") == []


@pytest.mark.parametrize("case", ["qneg", "squeeze_batch1"])
def test_the_fuzzer_finds_a_fault_that_is_put_back(monkeypatch, case):
    REVERTED[f"{case}.tflite"](monkeypatch)
    assert any(trial.outcome == WRONG for trial in fuzz("tflite", range(3000)))
