"""It changes no node, so the format carries it out, along with the edits of the interface."""

from core.engine.rule import Rule

strip_metadata = Rule(
    "strip-metadata",
    "Removes exporters' stack traces and debug names. Keeps the model's own metadata, and the names of its inputs and "
    "outputs.",
    propose=None,
    formats=("onnx", "tflite", "openvino"),
)
