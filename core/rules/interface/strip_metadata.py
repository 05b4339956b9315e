"""It changes no node, so `core/search/rewrite.py` has the format carry it out."""

from core.engine.rule import Rule

strip_metadata = Rule(
    "strip-metadata",
    "Removes exporters' stack traces and debug names. Keeps the model's own metadata, and the names of its inputs and "
    "outputs.",
    propose=None,
    formats=("onnx", "tflite", "openvino"),
)
