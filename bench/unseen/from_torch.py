"""`python -m bench.unseen.from_torch BATCH FOLDER`, with torch, timm, transformers and onnxscript."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import torch


def _export(model: Any, example: Any, folder: Path, name: str, is_dynamo: bool) -> str:
    path = folder / f"{name}_{'dy' if is_dynamo else 'ts'}.onnx"
    details = {"opset_version": 18, "external_data": False} if is_dynamo else {"opset_version": 17}
    if not path.exists():
        torch.onnx.export(model.eval(), (example,), path, input_names=["x"], dynamo=is_dynamo, **details)
    return path.name


def main(batch: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for number, (name, build) in enumerate(import_module(f"bench.unseen.torch_batch_{batch}").MODELS.items()):
        torch.manual_seed(0)
        model, example = build()
        try:
            file_name = _export(model, example, folder, name, is_dynamo=number % 2 == 1)  # They take turns.
        except (torch.onnx.errors.UnsupportedOperatorError, TypeError):
            file_name = _export(model, example, folder, name, is_dynamo=True)
        index[file_name] = {"targets": ["qnn-htp", "rknn"], "input_shapes": {"x": list(example.shape)}}
    (folder / "index.json").write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
