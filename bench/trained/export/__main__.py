"""Exports trained models from Hugging Face: `python -m bench.trained.export FOLDER [NAME...]`.

It needs torch, transformers, timm, torchvision, onnxscript, scikit-image and espeakng-loader. Each model gets
NAME.onnx, its real inputs as NAME.0.npz and so on, and an entry in index.json. Without names, it exports the models
that FOLDER lacks.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from bench.trained.export import decoders, speech, text, vision
from bench.trained.export.recipe import Recipe


@dataclass(frozen=True)
class Source:
    repository: str
    load: Callable[[str], Recipe]
    exporter: str = "dynamo"


SOURCES = {
    "t5_encoder": Source("google-t5/t5-small", text.t5_encoder),
    "smollm2": Source("HuggingFaceTB/SmolLM2-135M-Instruct", decoders.language_model),
    "minilm": Source("sentence-transformers/all-MiniLM-L6-v2", text.encoder),
    "detr": Source("facebook/detr-resnet-50", vision.detector),
    "flan_t5_encoder": Source("google/flan-t5-small", text.t5_encoder),
    "e5": Source("intfloat/e5-small-v2", partial(text.encoder, prefix="query: "), "torchscript"),
    "distilbert": Source("distilbert/distilbert-base-uncased", text.encoder),
    "mpnet": Source("sentence-transformers/all-mpnet-base-v2", text.encoder),
    "cross_encoder": Source("cross-encoder/ms-marco-MiniLM-L6-v2", text.cross_encoder),
    "distilgpt2": Source("distilbert/distilgpt2", decoders.language_model),
    "whisper_decoder": Source("openai/whisper-tiny", speech.whisper_decoder),
    "resnet18": Source("timm/resnet18.a1_in1k", vision.timm_classifier, "torchscript"),
    "dinov2": Source("facebook/dinov2-small", vision.backbone),
    "vit": Source("google/vit-base-patch16-224", vision.classifier, "torchscript"),
    "wav2vec2": Source("facebook/wav2vec2-base-960h", speech.ctc_recognizer, "torchscript"),
    "whisper_encoder": Source("openai/whisper-tiny", speech.whisper_encoder),
}


class FlatModule(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns plain tensors, as the exporters need."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.recipe = recipe.model, recipe

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        return tuple(self.recipe.outputs(dict(zip(self.recipe.samples[0], tensors, strict=True))))


def export(source: Source, path: Path) -> dict[str, Any]:
    """Writes the model and its samples, and returns its entry in the index."""
    with torch.no_grad():
        recipe = source.load(source.repository)
    example = recipe.samples[0]
    torch.onnx.export(
        FlatModule(recipe).eval(),
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=recipe.output_names,
        external_data=False,
        **({} if source.exporter == "dynamo" else {"dynamo": False, "opset_version": 17}),
    )
    sample_paths = [path.with_suffix(f".{number}.npz") for number in range(len(recipe.samples))]
    for sample_path, sample in zip(sample_paths, recipe.samples, strict=True):
        np.savez(sample_path, **{name: tensor.numpy() for name, tensor in sample.items()})
    opset = next(entry.version for entry in onnx.load(path).opset_import if not entry.domain)
    return {
        "about": f"{source.repository}; {source.exporter} exporter, opset {opset}",
        "targets": ["qnn-htp", "rknn"],
        "samples": [sample_path.name for sample_path in sample_paths],
        "padding_mask": recipe.padding_mask,
    }


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index_path = folder / "index.json"
    index = json.loads(index_path.read_text()) if index_path.exists() else {}
    for name in names or [name for name in SOURCES if f"{name}.onnx" not in index]:
        index[f"{name}.onnx"] = export(SOURCES[name], folder / f"{name}.onnx")
        index_path.write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
