"""`python bench/unseen/from_torch.py FOLDER`, with torch, timm, transformers and onnxscript. Weights are seeded."""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

_IMAGES: dict[str, dict[str, Any]] = {
    "regnety_002": {},
    "ghostnet_050": {},
    "lcnet_035": {},
    "skresnet18": {"channels": (16, 32, 64, 128)},
    "mobilevit_xxs": {},
    "edgenext_xx_small": {},
    "efficientvit_b0": {},
    "poolformer_s12": {},
    "pvt_v2_b0": {"depths": (1, 1, 1, 1)},
    "xcit_nano_12_p16_224": {"depth": 2},
    "gmlp_ti16_224": {"img_size": 64},
    "deit_tiny_distilled_patch16_224": {"depth": 2, "img_size": 64},
}
_SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
_WORDS = {**_SMALL, "vocab_size": 500}
_TOKENS, _PIXELS = (1, 16), (1, 3, 64, 64)
_TRANSFORMERS: dict[str, tuple[str, dict[str, Any], tuple[int, ...]]] = {
    "Albert": ("AlbertModel", {**_WORDS, "embedding_size": 32}, _TOKENS),
    "DebertaV2": ("DebertaV2Model", _WORDS, _TOKENS),
    "MPNet": ("MPNetModel", _WORDS, _TOKENS),
    "GPT2": ("GPT2Model", {"n_embd": 64, "n_layer": 2, "n_head": 4, "vocab_size": 500, "use_cache": False}, _TOKENS),
    "T5": ("T5EncoderModel", {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "vocab_size": 500}, _TOKENS),
    "CLIPVision": ("CLIPVisionModel", {**_SMALL, "image_size": 64, "patch_size": 16}, _PIXELS),
    "Yolos": ("YolosForObjectDetection", {**_SMALL, "image_size": [64, 64], "num_detection_tokens": 8}, _PIXELS),
    "AST": ("ASTModel", {**_SMALL, "max_length": 64, "num_mel_bins": 32}, (1, 64, 32)),
}


class _FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Any) -> Any:
        return self.inner(x)[0]


def _build(name: str) -> tuple[Any, Any]:
    torch.manual_seed(0)
    if name in _IMAGES:
        return timm.create_model(name, num_classes=10, **_IMAGES[name]), torch.randn(_PIXELS)
    kind, sizes, shape = _TRANSFORMERS[name]
    model = getattr(transformers, kind)(getattr(transformers, f"{name}Config")(**sizes))
    return _FirstOutput(model), torch.randint(1, 400, shape) if shape == _TOKENS else torch.randn(shape)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for number, name in enumerate([*_IMAGES, *_TRANSFORMERS]):
        model, example = _build(name)
        is_dynamo = number % 2 == 1  # The two exporters take turns.
        file_name = f"{name.lower()}_{'dy' if is_dynamo else 'ts'}.onnx"
        details = {"opset_version": 18, "external_data": False} if is_dynamo else {"opset_version": 17}
        if not (path := folder / file_name).exists():
            torch.onnx.export(model.eval(), (example,), path, input_names=["x"], dynamo=is_dynamo, **details)
        index[file_name] = {"targets": ["qnn-htp", "rknn"], "input_shapes": {"x": list(example.shape)}}
    (folder / "index.json").write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
