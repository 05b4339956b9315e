"""A seeded slice of the differential fuzzer's edits."""

import pytest

from bench.differential.edits.runner import fuzz_edits
from bench.differential.runner import Tally


@pytest.mark.parametrize("format_name", ["onnx", "tflite"])
def test_edited_models_give_what_the_original_gives(format_name):
    tally = Tally.of(fuzz_edits(format_name, range(120)))
    assert tally.faults == []
    assert tally.fired["batch"] > 25
    assert set(tally.fired) == {"batch", "cut_at", "start_at", "input_values", "input_shapes"}
