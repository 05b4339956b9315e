"""`python -m bench.unseen.from_litert_torch BATCH FOLDER`, with litert-torch, timm and transformers."""

import json
import sys
from importlib import import_module
from pathlib import Path

import litert_torch
import torch


def main(batch: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for name, build in import_module(f"bench.unseen.torch_batch_{batch}").MODELS.items():
        torch.manual_seed(0)
        model, example = build()
        if not (path := folder / f"pt_{name}_f32.tflite").exists():
            try:
                litert_torch.convert(model.eval(), (example,)).export(str(path))
            except Exception as error:  # The converter fails in many ways, and takes far from every model.
                print(f"{name} does not convert: {str(error)[:200]}")
                continue
        index[path.name] = {"targets": ["litert-gpu"]}
    (folder / "index.json").write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
