"""The models of an exported folder, and how far other outputs are from theirs."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from bench.trained.devices.compiled import Tensors
from bench.trained.sessions import quiet_options, run_session


@dataclass(frozen=True)
class Model:
    path: Path
    targets: list[str]
    samples: list[Path]
    padding_mask: str | None

    def worst_agreement(self, results: list[Tensors]) -> tuple[float, float]:
        """The lowest cosine and the highest relative error of any output on any sample, against the CPU's."""
        cosines, errors = zip(*(_agreement(*pair) for pair in self._output_pairs(results)), strict=True)
        return min(cosines), max(errors)

    def _output_pairs(self, results: list[Tensors]) -> Iterator[tuple[Any, Any]]:
        samples = [dict(np.load(path)) for path in self.samples]
        originals = run_session(ort.InferenceSession(self.path, quiet_options()), samples)
        for sample, original, result in zip(samples, originals, results, strict=True):
            unpadded: Any = sample[self.padding_mask] != 0 if self.padding_mask else ...
            for name, wanted in original.items():
                yield wanted[unpadded], result[name].reshape(wanted.shape)[unpadded]


def _agreement(wanted: Any, got: Any) -> tuple[float, float]:
    wanted, got = wanted.ravel().astype(float), got.ravel().astype(float)
    if not np.isfinite(got).all():
        return 0.0, math.inf
    cosine = wanted @ got / max(np.linalg.norm(wanted) * np.linalg.norm(got), 1e-30)
    return float(cosine), float(np.abs(wanted - got).max() / np.abs(wanted).max())


def read_models(folder: Path) -> list[Model]:
    return [
        Model(folder / name, entry["targets"], [folder / sample for sample in entry["samples"]], entry["padding_mask"])
        for name, entry in json.loads((folder / "index.json").read_text()).items()
    ]
