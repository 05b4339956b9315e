"""Public models, which are never part of the repository."""

import numpy as np
import pytest

from bench.corpus import SHARED_MODELS, download, manifest
from tests.needs import missing


def from_the_hub(name):
    try:
        return download(name)
    except Exception as error:  # The client's errors share no narrower base.
        missing(f"{name} cannot be downloaded from Hugging Face: {error}")


def shared_model(name):
    """The path of an optional model in the folder `shared/models` beside the checkout."""
    if name not in manifest():
        pytest.skip(f"shared/models/{name} is not beside the checkout")
    return SHARED_MODELS / name


def shared_models(folder):
    return [name for name in manifest() if name.startswith(f"{folder}/")]


def working_inputs(name):
    random = np.random.default_rng(0)
    return {
        key: np.asarray(spec["value"] if "value" in spec else random.random(spec["shape"]), spec["dtype"])
        for key, spec in manifest()[name]["inputs"].items()
    }


def cannot_run(name):
    """Whether no runtime that we use can run it."""
    runs = manifest()[name]["runs"]
    return runs.startswith("no") and "onnx.reference" not in runs
