"""Compiles a model once and runs it: `python -m bench.trained.devices TARGET MODEL SAMPLE.npz...`.

Into the working folder it writes the placement, and then the outputs for each sample under that sample's file name.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from bench.trained.devices.compiled import PLACEMENT_FILE


def main(target: str, model: Path, samples: list[Path]) -> None:
    compiled = import_module(f"bench.trained.devices.{target.replace('-', '_')}").compile_model(model)
    Path(PLACEMENT_FILE).write_text(json.dumps({"is_whole": compiled.is_whole, "on_cpu": compiled.on_cpu}))
    for sample, outputs in zip(samples, compiled.run([dict(np.load(sample)) for sample in samples]), strict=True):
        np.savez(sample.name, **outputs)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
