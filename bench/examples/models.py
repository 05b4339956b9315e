"""Writes an example to a file."""

from pathlib import Path

import onnx
from lxml import etree

from bench.examples.as_graph_json import GraphJsonSpeller
from bench.examples.as_onnx import OnnxSpeller
from bench.examples.as_tflite import TfliteSpeller
from bench.examples.notation import Speller, UnspeltError
from core.base.change import FormatName
from core.engine.rule import Example
from core.formats.openvino.run import import_openvino

CAN_BE_QUANTIZED = ("onnx", "tflite")


def content_of(example: Example, format_name: FormatName, is_quantized: bool = False) -> bytes | None:
    """None if the format cannot spell it. For OpenVINO IR, this is the ONNX model that is to be converted."""
    if format_name not in (example.formats or [format_name]):
        return None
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
    return _converted_to_ir(onnx.load_from_string(content), folder / "example.xml")


def _converted_to_ir(model: onnx.ModelProto, path: Path) -> Path:
    # The converter drops what nobody reads, so that is an output until the file is written.
    read = {name for node in model.graph.node for name in node.input} | {model.graph.output[0].name}
    model.graph.output.extend(info for info in model.graph.value_info if info.name not in read)
    openvino = import_openvino()
    converted = openvino.Core().read_model(model.SerializeToString())
    openvino.serialize(converted, path)
    tree = etree.parse(path)
    for result in converted.get_results()[1:]:
        (layer,) = tree.iterfind(f"layers/layer[@name='{result.get_friendly_name()}']")
        tree.findall("edges")[0].remove(*tree.iterfind(f"edges/edge[@to-layer='{layer.get('id')}']"))
        tree.findall("layers")[0].remove(layer)
    tree.write(path)
    return path
