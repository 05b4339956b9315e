"""A seeded slice of the differential fuzzer, and of ONNX's own node tests."""

import pytest

from bench.differential.onnx.examples import example_cases
from bench.differential.runner import INVALID, WRONG, Tally, fuzz, try_cases
from bench.node_tests import WAYS, node_tests, sweep

_SEEDS = range(1000)


def test_generated_models_come_out_right_and_reach_every_rule():
    tally = Tally.of([*fuzz("onnx", _SEEDS), *try_cases("onnx", example_cases())])
    assert tally.faults == []
    assert tally.outcomes[INVALID] < 150
    assert tally.never_fired("onnx") == []


@pytest.mark.parametrize(
    "guard",
    [
        "core.rules.fusion.merge_constant_arithmetic.check_same_cancellations",
        "core.formats.onnx.reshapes.can_leave_open",
    ],
)
def test_the_fuzzer_notices_a_guard_that_allows_everything(monkeypatch, guard):
    monkeypatch.setattr(guard, lambda *arguments: True)
    assert any(trial.outcome == WRONG for trial in fuzz("onnx", _SEEDS))


def test_node_tests_come_out_right_with_nothing_withdrawn():
    tests = node_tests()
    for first, way in enumerate(WAYS):
        tally = Tally.of(sweep(tests[first::45], way, verify=True))
        assert tally.faults == []
        assert tally.verdicts["identical"] > 15
