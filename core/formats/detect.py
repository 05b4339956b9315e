"""Tells a file's format by its content, and reads it."""

import re
from pkgutil import resolve_name

from core.base.errors import InvalidModelError, UnsupportedFormatError
from core.base.files import ModelFiles
from core.base.stages import Stages
from core.graph.model import Model
from core.graph.operands import check_broadcasts

_HEAD_BYTES = 4096
_TEXT_START = rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\0\s]*"
_TAKEN = "ONNX, TFLite, OpenVINO IR (the `.xml`) or graph JSON"
_EXPORT = "Export the model to ONNX first"

# In order: the first whose pattern matches the file's start. A format's code is imported only when it is needed.
_NOT_MODELS = (
    (rb"\Z", "is empty. Copy or export it again"),
    (rb"version https://git-lfs", "is a Git LFS pointer, not the model. Run `git lfs pull` to fetch the model"),
    (rb"PK\x03\x04.*data\.pkl|\x80[\x02-\x05]", "is a PyTorch checkpoint or another pickle. Use `torch.onnx.export`"),
    (rb"PK\x03\x04", "is a zip archive. Unpack it, and give the model file itself"),
    (rb"\x1f\x8b\x08", "is compressed with gzip. Unpack it, and give the model file itself"),
    (rb"\x89HDF", f"is a Keras HDF5 file. {_EXPORT}"),
    (rb"GGUF", f"is a GGUF file, which holds weights and no graph. {_EXPORT}"),
    (rb'....\0\0\0\0\{"', f"is a safetensors file, which holds weights and no graph. {_EXPORT}"),
    (rb"....ORTM", "is in onnxruntime's own format. Give the `.onnx` file that it was made from"),
    (rb"(\s*#[^\n]*\n)*\s*<\s*ir_version|ir_version:", "is ONNX as text. Save it in binary, with `onnx.save`"),
    (_TEXT_START + rb"(```|//|/\*|#)", "starts with a comment or a Markdown fence. JSON has neither: remove it"),
    (rb"(?i)\s*<(!doctype html|html)", "is a web page. Download the file itself, not the page that shows it"),
)
READERS = (
    (rb"....TFL3", "core.formats.tflite.model:TfliteModel"),
    (_TEXT_START + rb"<", "core.formats.openvino.model:OpenVinoModel"),
    (_TEXT_START + rb"[{\[]", "core.formats.graph_json.model:GraphJsonModel"),
    # Every protobuf writer starts with the lowest field that is set: `ir_version`, or failing that one of the next.
    (rb"[\x08\x12\x1a\x22\x28\x32\x3a\x42]", "core.formats.onnx.model:OnnxModel"),
)


def read_model(files: ModelFiles) -> Model:
    with files.path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for pattern, what in _NOT_MODELS:
        if re.match(pattern, head, re.DOTALL):
            raise (UnsupportedFormatError if head else InvalidModelError)(f"{files.name} {what}.")
    for pattern, reader in READERS:
        if re.match(pattern, head, re.DOTALL):
            model: Model = resolve_name(reader)(files)
            return model
    raise UnsupportedFormatError(f"{files.name} is in no format that Shapewright reads. Give it {_TAKEN}.")


def read_and_infer(files: ModelFiles, stages: Stages, *, will_be_checked: bool = False) -> Model:
    with stages("read"):
        model = read_model(files)
        if will_be_checked:
            model.expect_check()
    with stages("infer"):
        model.infer_shapes()
        check_broadcasts(model)
    return model
