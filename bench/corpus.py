"""The models that measurements run on. Public ones are never part of the repository."""

import json
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
SHARED_MODELS = ROOT.parent / "shared" / "models"
ON_THE_HUB = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def download(name: str) -> Path:
    return Path(hf_hub_download(*ON_THE_HUB[name]))


def manifest() -> dict[str, Any]:
    """What is in the optional folder `shared/models` beside the checkout."""
    path = SHARED_MODELS / "manifest.json"
    return json.loads(path.read_text()) if path.exists() else {}


def models(format_name: str, scratch: Path) -> dict[str, Path]:
    """The cases and shared models of one format, by name."""
    found = {path.stem: path for path in sorted(CASES.glob(f"*.{format_name}"))}
    for text in sorted(CASES.glob(f"*.{format_name}txt")):
        found[text.stem] = scratch / f"{text.stem}.onnx"
        onnx.save(onnx.parser.parse_model(text.read_text()), found[text.stem])
    return found | {Path(name).stem: SHARED_MODELS / name for name in manifest() if name.startswith(f"{format_name}/")}
