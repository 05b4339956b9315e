"""Public models, which are never part of the repository."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.needs import missing

SHARED_MODELS = Path(__file__).parents[3] / "shared" / "models"
_ON_THE_HUB = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def from_the_hub(name):
    try:
        return Path(hf_hub_download(*_ON_THE_HUB[name]))
    except Exception as error:  # The client's errors share no narrower base.
        missing(f"{name} cannot be downloaded from Hugging Face: {error}")


def _manifest():
    path = SHARED_MODELS / "manifest.json"
    return json.loads(path.read_text()) if path.exists() else {}


def shared_model(name):
    """The path of an optional model in the folder `shared/models` beside the checkout."""
    if name not in _manifest():
        pytest.skip(f"shared/models/{name} is not beside the checkout")
    return SHARED_MODELS / name


def shared_models(folder):
    return [name for name in _manifest() if name.startswith(f"{folder}/")]


def working_inputs(name):
    random = np.random.default_rng(0)
    return {
        key: np.asarray(spec["value"] if "value" in spec else random.random(spec["shape"]), spec["dtype"])
        for key, spec in _manifest()[name]["inputs"].items()
    }


def cannot_run(name):
    """Whether no runtime that we use can run it."""
    runs = _manifest()[name]["runs"]
    return runs.startswith("no") and "onnx.reference" not in runs
