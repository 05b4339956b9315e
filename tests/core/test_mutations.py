"""A short run of the fuzzer."""

from bench.fuzz import FINE, fuzz


def test_every_mutant_gives_a_result_or_a_clear_refusal():
    trials = list(fuzz(range(400), workers=1))
    assert [trial for trial in trials if trial.outcome not in FINE] == []
    for ending in (".onnx", ".tflite", ".xml", ".json"):
        assert {"result", "refusal"} <= {trial.outcome for trial in trials if trial.source.suffix == ending}
