"""Writes an example to a file."""

from pathlib import Path

from bench.examples.as_graph_json import GraphJsonSpeller
from bench.examples.as_onnx import OnnxSpeller
from bench.examples.as_tflite import TfliteSpeller
from bench.examples.notation import Speller, UnspeltError
from core.change import FormatName
from core.passes.rule import Example

CAN_BE_QUANTIZED = ("onnx", "tflite")


def content_of(example: Example, format_name: FormatName, is_quantized: bool = False) -> bytes | None:
    """None if the format cannot spell it. For OpenVINO IR, this is the ONNX model that is to be converted."""
    speller: Speller = OnnxSpeller(example.opset, is_quantized)
    if format_name == "tflite":
        speller = TfliteSpeller(is_quantized)
    elif format_name == "graph-json":
        speller = GraphJsonSpeller()
    try:
        return speller.spell(example.text)
    except UnspeltError:
        return None


def write(example: Example, format_name: FormatName, is_quantized: bool, folder: Path) -> Path | None:
    if (content := content_of(example, format_name, is_quantized)) is None:
        return None
    if format_name != "openvino":
        (path := folder / "example").write_bytes(content)
        return path
    from core.formats.openvino.run import import_openvino

    openvino = import_openvino()
    openvino.serialize(openvino.Core().read_model(content), path := folder / "example.xml")
    return path
